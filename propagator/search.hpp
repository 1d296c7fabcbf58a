#pragma once

#include <cstddef>
#include <vector>

#include "propagator/selection.hpp"

namespace shardsim {

/// The best `limit` ways to take one of `rules`, or all-`R`, on each mesh axis; the best comes first.
/// There is always one. `rules` must fit the call.
///
/// It is a branch-and-bound search over the axes, and exact unless it runs out of its fixed allowance
/// of steps. Then it improves the best so far, one axis at a time.
std::vector<Choice> search_strategies(const Selection& selection, Rules rules, size_t limit);

}  // namespace shardsim
