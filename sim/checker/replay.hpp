#pragma once

#include <string>

#include "sim/checker/check.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// A scenario of one line that makes the counterexample's call on its pieces.
Scenario replay_of(const Counterexample& counterexample, const std::string& name);

}  // namespace shardsim
