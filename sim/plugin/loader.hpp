#pragma once

#include <string>

#include "propagator/registry.hpp"

namespace shardsim {

/// Lets the shared library at `path` register its ops, then derives their variants. The library stays
/// loaded. Rejects one that is missing, is no plugin, was built for another version, or throws.
void load_plugin(const std::string& path, Registry& registry);

}  // namespace shardsim
