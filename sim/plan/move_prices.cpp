// What it costs to go from one layout of a tensor to another, by the cheapest chain of redistributions.

#include <algorithm>

#include "propagator/selection.hpp"
#include "sim/plan/choices.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::planning {
namespace {

/// As shares of the largest price: far too little to outweigh a real cost, and far more than rounding.
constexpr double kLineShare = 1e-11;
constexpr double kTrafficShare = 1e-6;

/// Only sums and averages are made pending on purpose: other reductions pad with extremes, or overflow.
bool may_move(const Placement& from, const Placement& to) {
  if (!to.is_partial() || from == to) return true;
  if (to.masked) return false;
  return to.reduction == Reduction::sum || (to.reduction == Reduction::avg && !from.is_shard());
}

/// Whether a strided shard takes part in a move along several axes, other than a free cut or a plain gather.
bool is_far_fetched(const Placements& from, const Placements& to) {
  int changed = 0;
  bool is_strided = false;
  bool exchanges = false;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    is_strided |= from[axis].factor > 1 || to[axis].factor > 1;
    if (from[axis] == to[axis]) continue;
    ++changed;
    exchanges |= from[axis].is_shard() && to[axis].is_shard();
  }
  return is_strided && exchanges && changed > 1;
}

std::optional<Cost> direct_cost(const Choices& choices, const Layouts& layouts, size_t source, size_t target) {
  const Placements& from = layouts.placements[source];
  const Placements& to = layouts.placements[target];
  if (!std::equal(from.begin(), from.end(), to.begin(), may_move)) return std::nullopt;
  if (lies_alike(from, to)) return Cost();
  if (layouts.is_large() && is_far_fetched(from, to)) return std::nullopt;
  return redistribution_cost({layouts.meta, choices.mesh, from}, to, choices.planner);
}

/// Floyd and Warshall's shortest paths.
void allow_chains(std::vector<double>& prices, size_t size) {
  for (size_t via = 0; via < size; ++via) {
    const double* onward = &prices[via * size];
    for (size_t source = 0; source < size; ++source) {
      double* row = &prices[source * size];
      const double first = row[via];
      if (source == via || first == kImpossible) continue;
#pragma omp simd
      for (size_t target = 0; target < size; ++target) {
        const double chained = first + onward[target];
        row[target] = chained < row[target] ? chained : row[target];
      }
    }
  }
}

double largest_finite(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = value == kImpossible ? largest : std::max(largest, value);
  return largest;
}

}  // namespace

bool price_moves(Choices& choices, const Deadline& deadline) {
  constexpr int64_t kWorkOfOneCost = 1000;
  double largest_price = 0;
  double largest_traffic = 1;
  for (const Table& table : choices.tables) largest_price = std::max(largest_price, largest_finite(table.cost));
  for (Layouts& layouts : choices.layouts) {
    if (deadline.has_passed()) return false;
    const size_t size = layouts.size();
    // Until the end, `to` holds the traffic.
    layouts.from.assign(size * size, kImpossible);
    layouts.to.assign(size * size, 0);
    parallel_for(static_cast<int64_t>(size), static_cast<int64_t>(size * size) * kWorkOfOneCost, [&](int64_t row) {
      const auto source = static_cast<size_t>(row);
      for (size_t target = 0; target < size; ++target) {
        const std::optional<Cost> cost = direct_cost(choices, layouts, source, target);
        if (!cost) continue;
        layouts.from[source * size + target] = choices.objective.price(*cost);
        layouts.to[source * size + target] = static_cast<double>(cost->traffic);
      }
    });
    largest_price = std::max(largest_price, largest_finite(layouts.from));
    largest_traffic = std::max(largest_traffic, largest_finite(layouts.to));
  }
  if (largest_price == 0) largest_price = 1;
  choices.line_price = kLineShare * largest_price;
  if (choices.objective.is_time && !choices.mesh.timed())
    choices.byte_price = kTrafficShare * largest_price / largest_traffic;

  for (Layouts& layouts : choices.layouts) {
    if (deadline.has_passed()) return false;
    const size_t size = layouts.size();
    // A chain has at most one link for each axis, there and back.
    layouts.most_for_ties =
        2 * choices.mesh.ndim() * choices.line_price + choices.byte_price * largest_finite(layouts.to);
    for (size_t index = 0; index < size * size; ++index) {
      if (index / size != index % size)
        layouts.from[index] += choices.line_price + choices.byte_price * layouts.to[index];
    }
    allow_chains(layouts.from, size);
    for (size_t index = 0; index < size * size; ++index)
      layouts.to[index % size * size + index / size] = layouts.from[index];
  }
  return true;
}

std::vector<int> Choices::chain(const Layouts& among, int source, int target) const {
  std::vector<int> passed;
  const auto price_via = [&](int next) {
    const std::optional<Cost> cost = direct_cost(*this, among, static_cast<size_t>(source), static_cast<size_t>(next));
    if (!cost || next == source) return kImpossible;
    return objective.price(*cost) + line_price + byte_price * static_cast<double>(cost->traffic) +
           among.price(next, target);
  };
  while (source != target) {
    const double enough = among.price(source, target) + line_price / 2;
    int next = target;
    for (int other = 0; std::cmp_less(other, among.size()) && price_via(next) > enough; ++other) next = other;
    passed.push_back(next);
    source = next;
  }
  return passed;
}

}  // namespace shardsim::planning
