#pragma once

#include <vector>

namespace shardsim::planning {

/// A plan that the search has met, as the pricing of memory sees it.
struct Offer {
  double cost = 0;
  /// By step: the bytes that it holds above the limit.
  std::vector<double> excess;
};

struct MemoryPrices {
  /// What a byte costs at each step.
  std::vector<double> by_step;
  /// What the cheapest blend of the offers costs, with its excess paid for.
  double blend_cost = 0;
  /// Whether even the best blend is above the limit, at prices that add up to the most allowed.
  bool is_capped = false;
};

/// The prices under which the cheapest offer is dearest: the master problem of Dantzig and Wolfe. They add up to at
/// most `cap`.
MemoryPrices price_memory(const std::vector<Offer>& offers, double cap);

}  // namespace shardsim::planning
