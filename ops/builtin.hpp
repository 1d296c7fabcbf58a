#pragma once

#include "propagator/registry.hpp"

namespace shardsim {

/// The ATen ops that shardsim ships. Make it the parent of a registry to add your own.
const Registry& builtin_ops();

}  // namespace shardsim
