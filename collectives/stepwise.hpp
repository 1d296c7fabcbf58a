#pragma once

#include <vector>

#include "collectives/plan.hpp"

namespace shardsim {

/// The cheapest path of standard collectives and local steps, each on one mesh axis.
std::vector<PlanStep> plan_stepwise(const TensorSpec& source, const Placements& target);

}  // namespace shardsim
