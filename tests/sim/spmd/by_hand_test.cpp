#include <gtest/gtest.h>

#include "sim/spmd/spmd.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

const Mesh kMesh({{"dp", 2}, {"tp", 2}});

/// Alone and on three processes, which must agree.
LaunchResult launch_everywhere(FunctionRef<void(Rank&)> function, const LaunchOptions& options = {}) {
  const LaunchResult alone = launch(kMesh, function, options);
  run_on_threads(
      3, [&](Transport& job) { EXPECT_EQ(to_string(launch(job, kMesh, function, options)), to_string(alone)); });
  return alone;
}

TEST(SpmdByHand, ComparesARowParallelLayerWithItsReference) {
  const Tensor x = Tensor::of({2, 2}, {1, 2, 3, 5});
  const Tensor w = Tensor::of({2, 3}, {1, 0, 2, 7, 1, 4});
  const auto layer = [&](ReduceOp op) {
    return launch_everywhere(
        [&](Rank& rank) {
          const Tensor own_x = rank.distribute(x, kMesh, parse_placements("S(0), S(1)")).local();
          const Tensor part = rank.call_local("mm", {own_x, w.narrow(0, rank.coordinate("tp"), 1)});
          rank.compare("part", part);
          const Tensor y = rank.all_reduce(part, op, rank.group({"tp"}));
          rank.compare("y", rank.from_local(y, kMesh, parse_placements("S(0), R")));
        },
        {.reference = {{"part", Tensor::of({2, 3}, {15, 2, 10, 38, 5, 26})},
                       {"y", Tensor::of({2, 3}, {15, 2, 10, 38, 5, 26})},
                       {"forgotten", x}}});
  };
  const LaunchResult right = layer(ReduceOp::sum);
  EXPECT_FALSE(right.failure);
  EXPECT_EQ(right.traffic, 2 * 2 * 12);
  EXPECT_TRUE(holds(to_string(right), "part is the reference under [S(0), P(sum)]"));
  EXPECT_TRUE(holds(to_string(right), "unchecked: forgotten"));
  EXPECT_TRUE(holds(to_string(layer(ReduceOp::avg)), "wrong-result: y "));
}

TEST(SpmdByHand, HasEveryCall) {
  const LaunchResult result = launch_everywhere([](Rank& rank) {
    using Numbers = std::vector<int64_t>;
    const int64_t i = rank.index();
    const Tensor own = Tensor::of_integers({2}, {i, 10 + i});
    const Group tp = rank.group({"tp"});
    const int64_t first = tp.rank(0);
    EXPECT_EQ(rank.all_gather(own.narrow(0, 0, 1), 0, rank.group({"tp", "dp"})).to_integers(), (Numbers{0, 2, 1, 3}));
    EXPECT_EQ(rank.reduce_scatter(own, ReduceOp::max, 0, tp).to_integers(), Numbers{first + 1 + i % 2 * 10});
    EXPECT_EQ(rank.all_to_all(own, 0, 0, tp).at(1).to_int(), first + 1 + i % 2 * 10);
    EXPECT_EQ(rank.broadcast(own, 2).at(0).to_int(), 2);
    EXPECT_EQ(rank.shift(own, 1).at(0).to_int(), (i + 3) % 4);
    if (i == 0) rank.send(rank.call_local("cat", {Tensors{own, own}, 0}), 3);
    if (i == 3) {
      EXPECT_EQ(rank.recv({4}, DType::int64, 0).to_integers(), (Numbers{0, 10, 0, 10}));
    }
    rank.barrier();
  });
  EXPECT_FALSE(result.failure) << to_string(result);
}

TEST(SpmdByHand, NamesADeadlockBetweenItsOwnCallsAndARedistribution) {
  const LaunchResult result = launch_everywhere([](Rank& rank) {
    const DTensor x = rank.distribute(Tensor::iota({4}), kMesh, parse_placements("S(0), R"));
    if (rank.index() == 1) rank.recv({1}, DType::int64, 0);
    x.full();
  });
  EXPECT_TRUE(holds(to_string(result), "deadlock: rank 1 waits for rank 0, which waits for rank 1"));
  EXPECT_TRUE(holds(to_string(result), "by_hand_test.cpp:"));
}

TEST(SpmdByHand, BlamesARefusalAndNotTheWaitForIt) {
  const LaunchResult result =
      launch_everywhere([](Rank& rank) { rank.broadcast(Tensor::iota({1}), rank.index() == 2 ? 4 : 0); });
  EXPECT_TRUE(holds(to_string(result), "refused: rank 2 threw: broadcast: the root 4 is outside"));
}

}  // namespace
}  // namespace shardsim
