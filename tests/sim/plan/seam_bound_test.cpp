#include "sim/plan/seam_bound.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "tensor/random.hpp"

namespace shardsim::planning {
namespace {

constexpr int kLayers = 10;
constexpr int kLayouts = 3;

/// A training step in small: layer `i` has node `2i` in the forward pass, which holds memory, and `2i + 1` in the
/// backward pass. A node's row is its layout, of which the first is replicated.
class Ladder {
 public:
  explicit Ladder(Random& random) {
    const double gather = random.real(2, 12);
    const double exchange = random.real(0, gather);
    layouts_.placements = {{Placement::replicate()}, {Placement::shard(0)}, {Placement::shard(1)}};
    layouts_.bytes = {4, 1, 2};
    layouts_.from = {0, 0, 0, gather, 0, exchange, gather, exchange, 0};
    layouts_.to = {0, gather, gather, 0, 0, exchange, 0, exchange, 0};
    const auto draw_table = [&](double most_if_replicated) {
      const std::vector costs = {random.real(0, most_if_replicated), random.real(1, 4), random.real(1, 4)};
      return &tables_.emplace_back(Table{{{&layouts_, {0, 1, 2}}}, costs, {}, static_cast<int>(tables_.size())});
    };
    const std::array repeated = {draw_table(0.5), draw_table(0.5)};
    const bool holds_alike = random.integer(0, 2) > 0;
    model.steps = 1;
    for (int node = 0; node < 2 * kLayers; ++node) {
      const bool is_end = node < 2 || node >= 2 * kLayers - 2;
      const double share = node % 2 == 1 ? 0 : holds_alike ? 1 : static_cast<double>(random.integer(1, 2));
      model.network.nodes.push_back({is_end ? draw_table(8) : repeated[node % 2], 1, {share}});
      model.charges.push_back({.port = {node, 0}, .share = share});
      folding.node_of.push_back(node % 2);
    }
    folding.network.nodes = {{repeated[0], kLayers, {kLayers}}, {repeated[1], kLayers, {0}}};
    folding.network.edges = {
        {{0}, {1}, false, kLayers}, {{0}, {0}, false, kLayers - 1}, {{1}, {1}, false, kLayers - 1}};
    const auto link = [&](int from, int to, int folded) {
      model.network.edges.push_back({{from}, {to}});
      folding.edge_of.push_back(folded);
    };
    for (int node = 0; node < 2 * kLayers; node += 2) {
      link(node, node + 1, 0);
      if (node > 0) link(node - 2, node, 1);
      if (node > 0) link(node + 1, node - 1, 2);
    }
  }

  /// The least cost for each amount of memory, by dynamic programming.
  std::map<double, double> least_costs() const {
    // By the layouts of the latest layer, and the memory so far.
    using States = std::map<std::tuple<int, int, double>, double>;
    States states = {{{-1, -1, 0}, 0}};
    for (int node = 0; node < 2 * kLayers; node += 2) {
      States next;
      for (const auto& [state, before] : states) {
        const auto [last_forward, last_backward, held] = state;
        for (int both = 0; both < kLayouts * kLayouts; ++both) {
          const auto [forward, backward] = std::div(both, kLayouts);
          double cost = before + model.network.nodes[node].table->cost[forward] +
                        model.network.nodes[node + 1].table->cost[backward] + layouts_.price(forward, backward);
          if (node > 0) cost += layouts_.price(last_forward, forward) + layouts_.price(backward, last_backward);
          keep_least(next, std::tuple(forward, backward, held + model.charges[node].share * layouts_.bytes[forward]),
                     cost);
        }
      }
      states = std::move(next);
    }
    std::map<double, double> least;
    for (const auto& [state, cost] : states) keep_least(least, std::get<2>(state), cost);
    return least;
  }

  Model model;
  Folding folding;

 private:
  static void keep_least(auto& costs, const auto& key, double cost) {
    double& known = costs.try_emplace(key, cost).first->second;
    known = std::min(known, cost);
  }

  Layouts layouts_;
  std::deque<Table> tables_;
};

/// The best bound that any one price of memory gives.
double by_prices_alone(const std::map<double, double>& least_costs, double limit) {
  double least = kImpossible;
  for (const auto& [small, small_cost] : least_costs) {
    for (const auto& [large, large_cost] : least_costs) {
      if (small <= limit && large > limit)
        least = std::min({least, small_cost, std::lerp(small_cost, large_cost, (limit - small) / (large - small))});
    }
  }
  return least;
}

TEST(SeamBound, NeverPassesTheOptimumAndOftenPassesWhatPricesProve) {
  constexpr int kTrials = 60;
  const Mesh mesh = Mesh::of({4});
  Random random(11);
  int stronger = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Ladder ladder(random);
    const Candidate wide(ladder.model, Labels(ladder.model.network.nodes.size(), 0));
    const Candidate narrow(ladder.model, Labels(ladder.model.network.nodes.size(), 1));
    const Solver folded(ladder.folding.network, 0);
    const std::map<double, double> least_costs = ladder.least_costs();
    for (const double share : {0.05, 0.3, 0.6, 0.95}) {
      const double limit = std::lerp(narrow.peak, wide.peak, share);
      double optimum = kImpossible;
      for (const auto& [held, cost] : least_costs) optimum = held <= limit ? std::min(optimum, cost) : optimum;
      // It stops just short of the best known cost, so that must be well above the optimum.
      const Tie tie{ladder.model, mesh, ladder.folding, folded, narrow, wide, limit, limit, 1.1 * optimum};
      const auto [bound, plans] = bound_with_seam(tie, Deadline(kImpossible));
      for (const Candidate& plan : plans) EXPECT_LE(plan.peak, limit);
      EXPECT_LE(bound, optimum * (1 + 1e-9)) << "trial " << trial << " at " << share;
      stronger += bound > by_prices_alone(least_costs, limit) * 1.001 ? 1 : 0;
    }
  }
  EXPECT_GT(stronger, kTrials / 2);
}

}  // namespace
}  // namespace shardsim::planning
