#pragma once

#include <vector>

#include "propagator/registry.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Rejects an op that stands for more calls than the limit, as a few dozen ops do that each call the last
/// one twice. `registry` holds the ops.
void check_call_counts(const std::vector<OwnOp>& ops, const Registry& registry);

}  // namespace shardsim
