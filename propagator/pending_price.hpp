#pragma once

#include <cstddef>
#include <vector>

#include "propagator/propagator.hpp"

namespace shardsim {

bool leaves_pending(const Decision& decision);

/// The position of the candidate that costs least once its pending results are completed. The first one stands unless
/// another halves its total, since a pending value may also pass through later calls and shrink on the way.
size_t cheapest_in_use(const std::vector<Decision>& candidates, Planner planner);

}  // namespace shardsim
