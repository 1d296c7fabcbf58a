#pragma once

#include <vector>

#include "propagator/selection.hpp"

namespace shardsim {

/// The candidates of the op's strategy function that can be reached and hold together, in its order.
/// If there is none, the op runs replicated.
std::vector<Choice> ask_strategy_function(const Selection& selection);

/// Follows the suggestions of the op's propagation rule until it accepts. Refuses a cycle.
Choice ask_propagation_rule(const Selection& selection);

}  // namespace shardsim
