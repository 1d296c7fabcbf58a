#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/spmd/spmd.hpp"

namespace shardsim {
namespace {

/// The parameter is the number of processes.
class JudgedLaunch : public testing::TestWithParam<int> {
 protected:
  JudgedLaunch() { wrong_.give_rules("aten.relu.default", {parse_rule("P(sum) -> P(sum)")}); }

  LaunchResult run(FunctionRef<void(Rank&)> function, bool judge_values = true) {
    std::vector<LaunchResult> results(static_cast<size_t>(GetParam()));
    run_on_threads(GetParam(), [&](Transport& job) {
      results[job.process()] =
          launch(job, Mesh({{"dp", 2}, {"tp", 2}}), function, {.registry = &wrong_, .judge_values = judge_values});
    });
    for (const LaunchResult& result : results) EXPECT_EQ(to_string(result), to_string(results[0]));
    return results[0];
  }

  /// Pending over `tp`. Only in the second copy of that axis do the pieces differ in sign.
  static DTensor pending(Rank& rank) {
    const double piece = rank.index() == 3 ? -1 : 2;
    return rank.from_local(Tensor::of({2}, {piece, piece}), rank.mesh().sub_mesh({"tp"}), {Placement::partial()});
  }

  Registry wrong_{&builtin_ops()};
};

TEST_P(JudgedLaunch, RightCallsPassAndMoveNoMoreBytes) {
  const auto step = [](Rank& rank) {
    std::vector<double> values;
    for (int i = 0; i < 35; ++i) values.push_back(i * 0.37 - 6);
    const Tensor whole = Tensor::of({5, 7}, values, DType::bfloat16);
    const DTensor x = rank.distribute(whole, rank.mesh(), parse_placements("S(0), S(1)"));
    const DTensor y = rank.call("floor", {rank.call("mm", {x, rank.call("t", {x})})});
    rank.call("add_", {rank.call("select", {y, 0, 1}), 1});
    rank.call("_foreach_mul_", {Value::list({x, y}), 0.5});
    rank.call_many("native_dropout", {y, 0.5, true});
    rank.call("bernoulli_", {x, 0.5});
    rank.call_number("_local_scalar_dense", {rank.call("sum", {y})});
    rank.call("neg", {pending(rank)}).full();
  };
  EXPECT_EQ(to_string(run(step)), to_string(run(step, false)));
  EXPECT_FALSE(run(step).failure);
}

TEST_P(JudgedLaunch, AWrongRuleIsFoundOnItsCopyOfTheMeshAndAtItsLine) {
  const auto step = [](Rank& rank) {
    const DTensor y = rank.call("relu", {pending(rank)}, {}, {"model.cpp", 7});
    rank.call("relu", {rank.call("neg", {y})});
  };
  EXPECT_FALSE(run(step, false).failure);
  const Failure failure = run(step).failure.value();
  EXPECT_EQ(failure.kind, FailureKind::wrong_result);
  EXPECT_EQ(failure.line, 7);
  EXPECT_EQ(failure.ranks, (std::vector{2, 3}));
}

TEST_P(JudgedLaunch, ACallThatOnlySomeRanksMakeIsUnchecked) {
  const LaunchResult result = run([](Rank& rank) {
    const DTensor x = pending(rank);
    if (rank.index() == 3) rank.call("relu", {x}, {}, {"model.cpp", 7});
  });
  EXPECT_FALSE(result.failure);
  EXPECT_EQ(
      result.unchecked,
      (std::vector<Unchecked>{{"aten.relu.default at model.cpp:7", "not all ranks of its mesh made that call alike"}}));
}

INSTANTIATE_TEST_SUITE_P(Processes, JudgedLaunch, testing::Values(1, 3, 4));

}  // namespace
}  // namespace shardsim
