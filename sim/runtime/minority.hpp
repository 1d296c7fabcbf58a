#pragma once

#include <cstddef>
#include <vector>

namespace shardsim {

/// Of groups of ranks that disagree, the position of the largest; on a tie, of the one with the lowest rank.
/// Each group is in ascending order.
size_t majority_group(const std::vector<std::vector<int>>& groups);

/// The ranks to blame: those outside the largest group, or all if no group is the largest.
std::vector<int> minority_ranks(const std::vector<std::vector<int>>& groups);

}  // namespace shardsim
