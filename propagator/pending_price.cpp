#include "propagator/pending_price.hpp"

#include <algorithm>

namespace shardsim {
namespace {

/// The cheapest way to complete a value is a reduce-scatter, and the longest dim takes that most evenly.
Cost completion_cost(const TensorSpec& spec, Planner planner) {
  if (!spec.meta.defined() || !has_partial(spec.placements)) return {};
  const Shape& shape = spec.meta.shape();
  const auto longest = static_cast<int>(std::max_element(shape.begin(), shape.end()) - shape.begin());
  Placements completed = spec.placements;
  for (Placement& placement : completed) {
    if (placement.is_partial()) placement = shape.empty() ? Placement::replicate() : Placement::shard(longest);
  }
  return redistribution_cost(spec, completed, planner);
}

double price_in_use(const Decision& decision, Planner planner) {
  Cost total = decision.cost;
  for (const TensorSpec& output : decision.outputs) total += completion_cost(output, planner);
  return total.seconds > 0 ? total.seconds : static_cast<double>(total.traffic);
}

}  // namespace

bool leaves_pending(const Decision& decision) {
  return std::any_of(decision.outputs.begin(), decision.outputs.end(),
                     [](const TensorSpec& output) { return has_partial(output.placements); });
}

size_t cheapest_in_use(const std::vector<Decision>& candidates, Planner planner) {
  size_t best = 0;
  double to_beat = price_in_use(candidates.front(), planner) / 2;
  for (size_t index = 1; index < candidates.size(); ++index) {
    const double price = price_in_use(candidates[index], planner);
    if (price >= to_beat) continue;
    best = index;
    to_beat = price;
  }
  return best;
}

}  // namespace shardsim
