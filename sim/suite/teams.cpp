#include "sim/suite/teams.hpp"

#include <algorithm>
#include <limits>

namespace shardsim {

TeamRange TeamPlanner::assign(int ranks, int64_t work) {
  const int processes = static_cast<int>(busy_until_.size());
  TeamRange best{0, std::min(ranks, processes)};
  double earliest = std::numeric_limits<double>::infinity();
  for (int start = 0; start < processes; start += best.count) {
    const int first = std::min(start, processes - best.count);
    const double free_at = *std::max_element(busy_until_.begin() + first, busy_until_.begin() + first + best.count);
    if (free_at >= earliest) continue;
    earliest = free_at;
    best.first = first;
  }
  std::fill_n(busy_until_.begin() + best.first, best.count, earliest + static_cast<double>(work));
  return best;
}

int64_t input_elements(const Scenario& scenario) {
  int64_t elements = 0;
  for (const TensorInput& input : scenario.tensors) {
    if (__builtin_add_overflow(elements, input.spec.meta.numel(), &elements))
      return std::numeric_limits<int64_t>::max();
  }
  return elements;
}

int64_t estimate_work(const Scenario& scenario) {
  // A line costs about as much as this many elements, however small its tensors are.
  constexpr int64_t kLineOverhead = 10'000;
  constexpr int64_t kLargestCounted = int64_t{1} << 36;
  const int64_t typical = input_elements(scenario) / std::max<int64_t>(std::ssize(scenario.tensors), 1);
  return (std::ssize(scenario.program) + 1) * (kLineOverhead + std::min(typical, kLargestCounted));
}

}  // namespace shardsim
