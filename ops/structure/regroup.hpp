#pragma once

#include <optional>
#include <vector>

#include "propagator/rule.hpp"

namespace shardsim::ops::structure {

/// The placements under which every rank's piece of a tensor of shape `from` is also its piece of the
/// same elements in shape `to`; nothing if there are none. For example, [4, 6] under `S(1)` is [24]
/// under `_S(0, 4)`.
std::optional<Placements> regroup(const Shape& from, const Shape& to, const Mesh& mesh, const Placements& placements);

/// The strategies for viewing the query's tensor in shape `to`: the one that moves nothing if there
/// is one, and otherwise those that move it to placements which regroup.
std::vector<Strategy> regrouping_strategies(const Query& query, const Shape& to);

}  // namespace shardsim::ops::structure
