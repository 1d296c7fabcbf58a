#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

/// Runs and verifies `program`, whose input `x` and result `y` are described by YAML fields.
::testing::AssertionResult passes(const char* mesh, const char* x, const char* program, const char* y,
                                  int64_t max_traffic = 0) {
  const std::string text = fmt::format(
      "name: case\nmesh: {}\ntensors: {{x: {{{}}}}}\nprogram: |\n  {}\nexpect: {{tensors: {{y: {{{}}}}}, max_traffic: "
      "{}}}\n",
      mesh, x, program, y, max_traffic);
  const ScenarioResult result = ScenarioRunner(builtin_ops(), {}).run(parse_scenario(text, builtin_ops()));
  if (result.status == Status::pass) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << (result.failure ? result.failure->message : result.error);
}

constexpr int64_t kAnyTraffic = 1 << 20;

TEST(PendingValues, SumsPassThroughLinearOps) {
  const char* x = "shape: [3, 3], placements: [P(sum)]";
  for (const char* program :
       {"y = div(neg(mul(x, 3)), 7)", "y = sub(x, x, alpha=2)", "y = cumsum(x, 0)", "y = lerp(x, x, 0.25)",
        "y = masked_fill(x, gt(eye(3), 0), 0)", "y = addmm(ones([3]), x, eye(3))", "y = tanh_backward(x, eye(3))"}) {
    EXPECT_TRUE(passes("3", x, program, "placements: [P(sum)]")) << program;
  }
}

TEST(PendingValues, AConstantCountsOnce) {
  const char* x = "shape: [2], placements: [P(sum)], locals: [[1, 3], [2, -1]]";
  EXPECT_TRUE(passes("2", x, "y = rsub(add(x, 1), 10)", "values: [6, 7]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = where(gt(arange(2), 0), x, 5)", "values: [5, 2]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = mul(x, inf)", "values: [inf, inf]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = div(x, 0)", "values: [inf, inf]", kAnyTraffic));
  EXPECT_TRUE(passes("2", "shape: [4], placements: [P(avg)]", "y = add(x, 1)", "placements: [P(avg)]"));
}

TEST(PendingValues, ExtremesFollowTheSlope) {
  const char* x = "shape: [6], placements: [P(max)]";
  for (const char* program : {"y = exp(mul(x, 2))", "y = clamp(sub(x, 1), -2, 2)", "y = threshold(x, 1, 0)"}) {
    EXPECT_TRUE(passes("3", x, program, "placements: [P(max)]")) << program;
  }
  for (const char* program : {"y = div(x, -2)", "y = add(ones([6]), x, alpha=-1)", "y = erfc(x)"}) {
    EXPECT_TRUE(passes("3", x, program, "placements: [P(min)]")) << program;
  }
}

TEST(PendingValues, ExtremesAreCompletedWhereALosingPieceCouldWin) {
  const char* x = "shape: [1], placements: [P(max)], locals: [[4], [-9]]";
  EXPECT_TRUE(passes("2", x, "y = sqrt(x)", "values: [2]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = threshold(x, 0, 7)", "values: [4]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = leaky_relu(x, -1)", "values: [4]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = linalg_vector_norm(x, inf)", "values: [4]", kAnyTraffic));
  EXPECT_TRUE(passes("2", "shape: [1], dtype: int8, placements: [P(max)], locals: [[4], [-128]]", "y = sub(x, 1)",
                     "values: [3]", kAnyTraffic));
}

TEST(PendingValues, AreCompletedBeforeOpsThatPassOverNan) {
  const char* x = "shape: [1], placements: [P(max)], locals: [[nan], [5]]";
  EXPECT_TRUE(passes("2", x, "y = fmax(x, ones([1]))", "values: [1]", kAnyTraffic));
  EXPECT_TRUE(passes("2", x, "y = nan_to_num(x)", "values: [0]", kAnyTraffic));
  EXPECT_TRUE(passes("2", "shape: [1], placements: [P(sum)], locals: [[nan], [5]]", "y = nansum(x)", "values: [0]",
                     kAnyTraffic));
}

TEST(ShardedReductions, NeedNoTrafficEvenWithEmptyShards) {
  const char* x = "shape: [5], placements: [S(0)], values: [-1, -2, -4, -8, -5]";
  EXPECT_TRUE(passes("4", x, "y = mean(x)", "values: [-4]"));
  EXPECT_TRUE(passes("4", x, "y = amax(x)", "values: [-1], placements: [P(max)]"));
  EXPECT_TRUE(passes("4", x, "y = prod(x)", "values: [-320], placements: [P(product)]"));
  EXPECT_TRUE(passes("4", x, "y = all(x)", "values: [True]"));
  EXPECT_TRUE(passes("4", x, "y = linalg_vector_norm(x, 0)", "values: [5]"));
  EXPECT_TRUE(passes("4", x, "y = linalg_vector_norm(x, -inf)", "values: [1]"));
  EXPECT_TRUE(passes("4", x, "y = linalg_vector_norm(x, -1)", "values: [0.481928], placements: [_NormP(-1)]"));
  EXPECT_TRUE(
      passes("4", "shape: [2], dtype: int8, placements: [S(0)], values: [-3, -7]", "y = max(x)", "values: [-3]"));
}

TEST(ShardedReductions, AnEmptyShardsInt64DoesNotOverflowLater) {
  EXPECT_TRUE(passes("4", "shape: [2], dtype: int64, placements: [S(0)], values: [3, 7]", "y = sub(max(x), 1)",
                     "values: [6]", kAnyTraffic));
}

TEST(ShardedReductions, AMeanIsAnAverageOnlyOverEqualShards) {
  EXPECT_TRUE(passes("2", "shape: [4], placements: [S(0)]", "y = mean(x)", "placements: [P(avg)]"));
  EXPECT_TRUE(
      passes("[2, 2]", "shape: [4, 3], placements: [S(0), S(1)]", "y = mean(x)", "placements: [P(avg), P(sum)]"));
  EXPECT_TRUE(passes("2", "shape: [3], dtype: float16, placements: [S(0)], values: [60000, 60000, 60000]",
                     "y = mean(x)", "values: [60000]"));
}

TEST(ShardedReductions, ArgmaxSharesOneValueAndTiesGoToTheLowestIndex) {
  constexpr int64_t kOneAllReduce = 8;
  EXPECT_TRUE(passes("2", "shape: [2, 4], placements: [S(1)], values: [0, 0, 0, 5, 5, 0, 5, 0]", "y = argmax(x)",
                     "values: [3]", kOneAllReduce));
  EXPECT_TRUE(passes("2", "shape: [8], placements: [_S(0, 2)], values: [9, 9, 9, 1, 1, 9, 9, 9]", "v, y = min(x, 0)",
                     "values: [3]", kOneAllReduce));
  EXPECT_TRUE(passes("2", "shape: [8], placements: [S(0)], values: [9, 9, 9, 9, 1, nan, nan, 9]", "y = argmax(x, 0)",
                     "values: [5]", kOneAllReduce));
}

TEST(ShardedReductions, SpreadsAndLogsumexpDoNotGatherTheirInput) {
  const char* x = "shape: [1001], dtype: bfloat16, placements: [S(0)], range: [90, 110]";
  for (const char* program : {"y = std(x)", "y, m = var_mean(x)", "y = logsumexp(x, [0])"}) {
    EXPECT_TRUE(passes("4", x, program, "shape: [], dtype: bfloat16", 200)) << program;
  }
}

TEST(PropagationRules, KeepShards) {
  EXPECT_TRUE(passes("2", "shape: [5], placements: [S(0)]", "y = isfinite(x)", "placements: [S(0)]"));
  EXPECT_TRUE(passes("2", "shape: [5], placements: [S(0)]", "y = vdot(x, ones([5]))", "placements: [P(sum)]"));
}

}  // namespace
}  // namespace shardsim
