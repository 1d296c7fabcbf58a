#include "sim/runtime/minority.hpp"

#include <algorithm>

namespace shardsim {

size_t majority_group(const std::vector<std::vector<int>>& groups) {
  const auto outranks = [](const std::vector<int>& a, const std::vector<int>& b) {
    return a.size() != b.size() ? a.size() > b.size() : a.front() < b.front();
  };
  return static_cast<size_t>(std::min_element(groups.begin(), groups.end(), outranks) - groups.begin());
}

std::vector<int> minority_ranks(const std::vector<std::vector<int>>& groups) {
  const std::vector<int>& majority = groups[majority_group(groups)];
  const bool tie = std::count_if(groups.begin(), groups.end(),
                                 [&](const auto& group) { return group.size() == majority.size(); }) > 1;
  std::vector<int> ranks;
  for (const std::vector<int>& group : groups) {
    if (tie || &group != &majority) ranks.insert(ranks.end(), group.begin(), group.end());
  }
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

}  // namespace shardsim
