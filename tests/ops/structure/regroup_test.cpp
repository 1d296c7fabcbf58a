#include "ops/structure/regroup.hpp"

#include <gtest/gtest.h>

#include "propagator/propagator.hpp"
#include "tests/ops/structure/support.hpp"

namespace shardsim::testing {
namespace {

using ops::structure::regroup;
using ops::structure::regrouping_strategies;

std::string regrouped(const Shape& from, const Shape& to, const std::vector<int>& mesh, const char* placements) {
  const std::optional<Placements> result = regroup(from, to, Mesh::of(mesh), parse_placements(placements));
  return result ? to_string(*result) : "none";
}

/// The row-major positions that each rank holds.
std::vector<Shape> holdings(const Shape& shape, const Mesh& mesh, const Placements& placements) {
  std::vector<Shape> held;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    held.push_back(take_piece(Tensor::iota(shape), layout_of(shape, mesh, placements, rank)).to_integers());
  }
  return held;
}

Query view_query(const Shape& from, const Shape& to, const Mesh& mesh, const Placements& placements) {
  return {make_call("view", {Tensor::meta(from, DType::float32), to}), mesh, {placements}};
}

/// The same factors grouped in two ways, now and then in another order.
std::pair<Shape, Shape> random_shapes(Random& random) {
  Shape factors(static_cast<size_t>(random.integer(1, 4)));
  for (int64_t& factor : factors) factor = random.integer(1, 5);
  const auto group = [&] {
    Shape shape = {1};
    for (const int64_t factor : factors) {
      if (shape.back() > 1 && random.chance(0.6)) shape.push_back(1);
      shape.back() *= factor;
    }
    if (random.chance(0.2)) std::swap(factors.front(), factors.back());
    if (random.chance(0.2)) shape.insert(shape.begin() + random.integer(0, std::ssize(shape)), 1);
    return shape;
  };
  return {group(), group()};
}

Placement random_shard(Random& random, const Shape& shape) {
  const auto dim = static_cast<int>(random.integer(0, std::ssize(shape) - 1));
  return Placement::shard(dim, random.chance(0.7) ? 1 : random.integer(2, 4));
}

TEST(Regroup, MergesAndSplitsDims) {
  EXPECT_EQ(regrouped({4, 6}, {24}, {2}, "S(0)"), "[S(0)]");
  EXPECT_EQ(regrouped({4, 6}, {24}, {2}, "S(1)"), "[_S(0, 4)]");
  EXPECT_EQ(regrouped({24}, {4, 6}, {2}, "_S(0, 4)"), "[S(1)]");
  EXPECT_EQ(regrouped({4, 8, 16}, {4, 8, 4, 4}, {2, 4}, "S(0), S(2)"), "[S(0), S(2)]");
  EXPECT_EQ(regrouped({5, 5}, {25}, {3}, "S(1)"), "[_S(0, 5)]");
}

TEST(Regroup, TakesSeveralAxesThroughOneGroupAndBack) {
  EXPECT_EQ(regrouped({4, 6, 8}, {24, 8}, {2, 3}, "S(0), S(1)"), "[S(0), _S(0, 2)]");
  EXPECT_EQ(regrouped({24, 8}, {4, 6, 8}, {2, 3}, "S(0), _S(0, 2)"), "[S(0), S(1)]");
  EXPECT_EQ(regrouped({4, 6, 8}, {24, 8}, {3, 2}, "S(1), S(0)"), "[_S(0, 4), S(0)]");
}

TEST(Regroup, KeepsShardsOfDimsThatStay) {
  EXPECT_EQ(regrouped({1, 1, 5}, {1, 1, 5}, {2, 2}, "S(1), S(2)"), "[S(1), S(2)]");
  EXPECT_EQ(regrouped({7, 4}, {7, 2, 2}, {3}, "_S(0, 2)"), "[_S(0, 2)]");
  EXPECT_EQ(regrouped({4, 8}, {1, 4, 2, 4}, {1, 1}, "S(0), S(1)"), "[S(1), S(2)]");
  EXPECT_EQ(regrouped({0, 4}, {0, 2, 2}, {2, 2}, "S(0), P(max)"), "[S(0), P(max)]");
}

TEST(Regroup, FindsNothingWhereACutFallsInsideARow) {
  EXPECT_EQ(regrouped({15}, {5, 3}, {2}, "S(0)"), "none");
  EXPECT_EQ(regrouped({6, 2}, {12}, {4}, "S(0)"), "none");
  EXPECT_EQ(regrouped({12, 8}, {16, 6}, {4}, "S(1)"), "none");
}

TEST(Regroup, EveryStrategyLeavesEachRankItsOwnElements) {
  Random random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const auto [from, to] = random_shapes(random);
    const Mesh mesh = Mesh::of(random.pick<std::vector<int>>({{2}, {3}, {4}, {2, 2}, {3, 2}, {1, 3}, {2, 2, 2}}));
    Placements placements;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      placements.push_back(random.chance(0.8) ? random_shard(random, from) : Placement::replicate());
    }
    const std::vector<Strategy> strategies = regrouping_strategies(view_query(from, to, mesh, placements), to);
    ASSERT_FALSE(strategies.empty());
    for (const Strategy& strategy : strategies) {
      ASSERT_EQ(holdings(from, mesh, strategy.inputs[0]), holdings(to, mesh, strategy.outputs[0]))
          << to_string(from) << to_string(strategy.inputs[0]) << " to " << to_string(to)
          << to_string(strategy.outputs[0]) << " on " << to_string(mesh);
    }
  }
}

TEST(Regroup, MissesNoLayoutThatASearchOfAllFinds) {
  Random random(2);
  int missing = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const auto [from, to] = random_shapes(random);
    const Mesh mesh = Mesh::of({static_cast<int>(random.integer(2, 4))});
    const Placements placements = {random_shard(random, from)};
    if (regroup(from, to, mesh, placements)) continue;
    ++missing;
    const std::vector<Shape> held = holdings(from, mesh, placements);
    for (int dim = 0; dim < std::ssize(to); ++dim) {
      for (int64_t factor = 1; factor <= to[dim]; ++factor) {
        const Placements other = {Placement::shard(dim, factor)};
        ASSERT_NE(held, holdings(to, mesh, other)) << to_string(from) << to_string(placements) << " is "
                                                   << to_string(to) << to_string(other) << " on " << to_string(mesh);
      }
    }
  }
  EXPECT_GT(missing, 40);
}

TEST(Regroup, MovesToAnotherShardWhereThatIsCheaperThanGathering) {
  Propagator propagator(builtin_ops());
  const auto decision = propagator.propagate(view_query({12, 8}, {16, 6}, Mesh::of({4}), parse_placements("S(1)")));
  EXPECT_EQ(to_string(decision->inputs[0]), "[S(0)]");
  EXPECT_EQ(to_string(decision->outputs[0].placements), "[S(0)]");
  EXPECT_EQ(decision->cost.traffic, 12 * 8 * 4 * 3 / 4);
}

TEST(Regroup, OffersFewStrategiesOnAMeshOfManyAxes) {
  const Shape to = {64, 64, 64, 64 * 63};
  const Query query = view_query({64 * 63, 64, 64, 64}, to, Mesh::of({4, 4, 4, 4, 4, 4}),
                                 parse_placements("S(1), S(0), S(1), S(2), S(3), S(0)"));
  const size_t count = regrouping_strategies(query, to).size();
  EXPECT_GT(count, 1U);
  EXPECT_LT(count, 400U);
}

}  // namespace
}  // namespace shardsim::testing
