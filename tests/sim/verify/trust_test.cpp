// Wrong programs that scale, size or precision would hide, and right ones that look wrong.

#include <algorithm>

#include "tests/sim/verify/support.hpp"

namespace shardsim {
namespace {

/// One tensor `x`, one line, and one given rule if `op` is not empty.
ScenarioResult run_rule(int ranks, const std::string& x, const std::string& program, const std::string& op = "",
                        const std::string& rule = "", uint64_t seed = 0) {
  return run_text(fmt::format("mesh: {}\ntensors: {{x: {{{}}}}}\nprogram: '{}'\n{}", ranks, x, program,
                              op.empty() ? "" : fmt::format("rules: {{{}: ['{}']}}", op, rule)),
                  {.seed = seed});
}

bool is_wrong(const ScenarioResult& result) { return outcome(result, false) == "wrong-result at 1"; }

bool blames_a_rule(const ScenarioResult& result) {
  const auto& details = result.failure.value().details;
  return std::any_of(details.begin(), details.end(), [](const auto& detail) { return detail.first == "rule"; });
}

std::vector<std::string> unchecked(const ScenarioResult& result) {
  EXPECT_TRUE(passes(result));
  std::vector<std::string> entries;
  for (const auto& [subject, reason] : result.unchecked) entries.push_back(subject + ": " + reason);
  return entries;
}

using Texts = std::vector<std::string>;

TEST(Trust, AnAverageOfUnequalShardsIsCaughtInBfloat16) {
  const auto mean_of = [](int rows) {
    return run_rule(2, fmt::format("shape: [{}, 8], dtype: bfloat16, range: [1, 2], placements: S(0)", rows),
                    "y = mean(x, [0])", "aten.mean.dim", "S(0) -> P(avg)");
  };
  EXPECT_TRUE(is_wrong(mean_of(9)));
  EXPECT_TRUE(is_wrong(mean_of(1001)));
  EXPECT_TRUE(passes(mean_of(10)));
}

TEST(Trust, ShardsThatLookAlikeHideNoWrongReduction) {
  for (const std::string dtype : {"bfloat16", "int32", "bool"}) {
    const std::string x = "shape: [8, 2048], placements: S(1), dtype: " + dtype;
    EXPECT_TRUE(is_wrong(run_rule(4, x, "y = max(x)", "aten.max.default", "S(1) -> P(min)"))) << dtype;
    EXPECT_TRUE(is_wrong(run_rule(4, x, "y = amin(clone(x), [1])", "aten.amin.default", "S(1) -> P(max)"))) << dtype;
    EXPECT_TRUE(passes(run_rule(4, x, "y = max(x)", "aten.max.default", "S(1) -> P(max)"))) << dtype;
  }
}

TEST(Trust, ARuleIsTriedOnlyOnWhatTheScenarioLeavesOpen) {
  EXPECT_TRUE(passes(run_rule(2, "shape: [4], placements: S(0), values: [1, 3, 3, 2]", "y = max(x)", "aten.max.default",
                              "S(0) -> P(min)")));
  EXPECT_TRUE(passes(run_rule(2, "shape: [1], dtype: float16, placements: P(sum), locals: [[1], [2]]", "y = relu(x)",
                              "aten.relu.default", "P(sum) -> P(sum)")));
  EXPECT_TRUE(passes(
      run_rule(2, "shape: [64], placements: S(0), range: [1, 2]", "y = any(x)", "aten.any.default", "S(0) -> P(min)")));
}

TEST(Trust, ManyRanksWidenNoTolerance) {
  for (const std::string dtype : {"bfloat16", "float16"}) {
    const std::string x = "shape: [2], placements: P(sum), values: [0.5, -300], dtype: " + dtype;
    EXPECT_TRUE(is_wrong(run_rule(2048, x, "y = neg(x)", "aten.neg.default", "P(sum) -> P(avg)"))) << dtype;
    EXPECT_EQ(unchecked(run_rule(2048, x, "y = redistribute(mul(x, 0.3), [R])")), Texts()) << dtype;
    EXPECT_TRUE(
        is_wrong(run_text(fmt::format("{{mesh: 2048, tensors: {{x: {{{}}}}}, program: y = neg(x), "
                                      "faults: [{{kind: corrupt, rank: 9, line: 1}}]}}",
                                      x))))
        << dtype;
  }
}

TEST(Trust, ManyRanksHideNoWrongExtremeAndRaiseNoAlarmInFloat64) {
  for (const std::string dtype : {"bfloat16", "int32", "bool"}) {
    EXPECT_TRUE(is_wrong(run_text(fmt::format(R"yaml(
mesh: 2048
tensors: {{a: {{shape: [16], dtype: {0}, placements: P(min)}}, b: {{shape: [16], dtype: {0}, placements: P(min)}}}}
rules: {{aten.maximum.default: ["P(min), P(min) -> P(min)"]}}
program: y = maximum(a, b)
)yaml",
                                              dtype))))
        << dtype;
  }
  EXPECT_TRUE(
      passes(run_rule(2048, "shape: [20], dtype: float64, placements: P(avg)", "y = redistribute(mul(x, 0.3), [R])")));
}

TEST(Trust, TheSplitOverflowsNothingByItself) {
  EXPECT_TRUE(passes(
      run_rule(4, "shape: [3], dtype: float16, placements: P(sum), values: [0, 0.002, -0.001]", "y = mul(x, 32000)")));
  for (const std::string placement : {"P(sum)", "P(avg)", "P(max)"}) {
    EXPECT_TRUE(passes(run_rule(2, "shape: [2], dtype: float16, values: [65504, -60000], placements: " + placement,
                                "y = redistribute(x, [R])")));
  }
}

TEST(Trust, AnOverflowThatOnlyTheSplitCausesFailsNothing) {
  for (const std::string placement : {"P(sum)", "P(avg)"}) {
    const std::string x = "shape: [8], dtype: float16, range: [30, 32], placements: " + placement;
    const ScenarioResult result = run_rule(2, x, "y = mul(x, 2000)");
    EXPECT_EQ(unchecked(result).size(), 1) << placement;
    EXPECT_EQ(run_rule(2, x, "y = mul(x, 200)").unchecked.size(), 0) << placement;
    EXPECT_TRUE(is_wrong(run_rule(2, x, "y = mul(x, 2000)", "aten.mul.Scalar", placement + " -> P(max)"))) << placement;
  }
}

TEST(Trust, APieceThatOverflowsBlamesNoRule) {
  for (const std::string rules : {"", "rules: {aten.mm.default: ['S(1), S(0) -> P(sum)']}"}) {
    const ScenarioResult result = run_text(R"yaml(
mesh: 2
tensors:
  x: {shape: [1, 2], dtype: float16, values: [400, 250], placements: S(1)}
  w: {shape: [2, 1], dtype: float16, values: [200, -200], placements: S(0)}
program: y = mm(x, w)
)yaml" + rules);
    ASSERT_TRUE(is_wrong(result));
    EXPECT_EQ(result.failure->cause, FailureCause::overflow);
    EXPECT_NE(result.failure->message.find("overflow float16"), std::string::npos);
    EXPECT_FALSE(blames_a_rule(result));
  }
  const ScenarioResult wrong = run_rule(2, "shape: [2], dtype: float16, values: [0.5, 20], placements: P(avg)",
                                        "y = exp(x)", "aten.exp.default", "P(avg) -> P(avg)");
  EXPECT_TRUE(blames_a_rule(wrong));
}

TEST(Trust, ABodyThatCancelsItsOwnTermsIsNoAlarm) {
  for (const std::string dtype : {"bfloat16", "float32", "float64"}) {
    const auto run = [&](const std::string& returned, const std::string& rule, uint64_t seed) {
      return run_text(fmt::format(R"yaml(
mesh: 3
ops:
  - schema: "my::rest(Tensor a) -> Tensor"
    body: return {}
    rules: ["{}"]
tensors: {{x: {{shape: [40, 7], dtype: {}, placements: P(sum)}}}}
program: y = my.rest(x)
)yaml",
                                  returned, rule, dtype),
                      {.seed = seed});
    };
    for (uint64_t seed = 0; seed < 3; ++seed) {
      EXPECT_TRUE(passes(run("sum(sub(a, mean(a, [1], True)), [1])", "P(sum) -> P(sum)", seed))) << dtype;
      EXPECT_TRUE(passes(run("sub(div(mul(a, 3), 3), a)", "P(sum) -> P(sum)", seed))) << dtype;
    }
    EXPECT_TRUE(is_wrong(run("sub(a, mean(a, [1], True))", "P(sum) -> P(avg)", 0))) << dtype;
  }
}

TEST(Unchecked, ListsResultsThatAreAllNaN) {
  const auto run = [](const std::string& range) {
    return unchecked(run_rule(4, "shape: [4, 8], placements: S(0), range: " + range, "y = cumsum(sqrt(x), 1)"));
  };
  EXPECT_EQ(run("[-2, -1]"), Texts{"line 1: the result is all NaN"});
  EXPECT_EQ(run("[-1, 9]"), Texts());
}

TEST(Unchecked, ListsAToleranceAsLargeAsTheValue) {
  EXPECT_EQ(unchecked(run_rule(2, "shape: [1], dtype: bfloat16, placements: P(sum), locals: [[255], [-254]]",
                               "y = mul(x, 0.7)")),
            Texts{"line 1: rounding in bfloat16 may be as large as the result"});
}

TEST(Unchecked, ListsTheGivenRulesThatNoLineUsed) {
  for (const int processes : {1, 3}) {
    const ScenarioResult result = run_text(R"yaml(
mesh: 3
ops:
  - {schema: "my::twice(Tensor a) -> Tensor", body: "return neg(neg(a))"}
  - {schema: "my::idle(Tensor a) -> Tensor", body: "return abs(a)", rules: ["S(0) -> S(0)"]}
rules:
  aten.cumsum.default: ["S(2) -> S(2)", "S(-2) -> S(-2)", "R -> R"]
  aten.neg.default: ["S(0) -> S(0)"]
  aten.clone.default: ["S(0) -> S(0)"]
tensors: {x: {shape: [4, 8], placements: S(0)}}
program: |
  y = my.twice(cumsum(x, 1))
  if rank == 2: z = clone(y)
  else: z = mul(y, 1)
)yaml",
                                           {}, processes);
    EXPECT_EQ(unchecked(result), (Texts{"rule 'S(0) -> S(0)' of my.idle.default: no line used it",
                                        "rule 'S(2) -> S(2)' of aten.cumsum.default: no line used it"}));
  }
}

/// Four ranks, on as many processes as the parameter says.
class Branches : public testing::TestWithParam<int> {
 protected:
  static std::string run(const std::string& dtype, const std::string& program, uint64_t seed = 0) {
    return outcome(run_text(fmt::format(R"yaml(
mesh: 4
ops: [{{schema: "my::cut(Tensor a, Tensor b) -> Tensor", body: "return floor(mm(a, b))"}}]
tensors:
  w: {{shape: [16, 12], dtype: {0}, placements: S(0)}}
  g: {{shape: [16, 12], dtype: {0}, placements: S(0)}}
  p: {{shape: [16, 12], dtype: {0}, placements: P(sum)}}
  a: {{shape: [24, 64], dtype: {0}, placements: S(1)}}
  b: {{shape: [64, 24], dtype: {0}, placements: S(0)}}
program: [{1}]
)yaml",
                                        dtype, program),
                            {.seed = seed}, GetParam()));
  }
};

TEST_P(Branches, ARankThatMissesASmallStepIsCaught) {
  EXPECT_EQ(run("float32", "'if rank != 2: add_(w, g, alpha=-1e-6)'"), "wrong-result at 1 on rank 2");
  EXPECT_EQ(run("bfloat16", "'if rank != 0: add_(w, g, alpha=-0.001)'"), "wrong-result at 1 on rank 0");
  EXPECT_EQ(run("float32", "'if rank == 1: add_(t(w), t(g), alpha=1e-6)'"), "wrong-result at 1 on rank 1");
  EXPECT_EQ(run("float32", "'if rank == 3: sub_(w, mul(g, 1e-4))', 'else: sub_(w, mul(g, 2e-4))'"),
            "wrong-result at 1 on rank 3");
}

TEST_P(Branches, HonestRoundingIsNoAlarm) {
  for (const std::string dtype : {"bfloat16", "float32"}) {
    for (const char* program :
         {"'if rank == 0: y = floor(mm(a, b))', 'else: y = floor(matmul(a, b))'",
          "'if rank < 2: y = argmax(mm(a, b), 1)', 'else: y = argmax(mm(a, b), 1)'",
          "'if rank == 3: y = my.cut(a, b)', 'else: y = floor(mm(a, b))'",
          "'if rank == 3: y = floor(mm(a, b))', 'else: y = my.cut(a, b)'",
          "'if rank == 1: y = gt(mul(p, 0.3), 0.1)', 'else: y = gt(mul(p, 0.3), 0.1)'",
          "'if rank == 1: y = mul(add(w, g), 0.3)', 'else: y = add(mul(w, 0.3), mul(g, 0.3))'",
          "'if rank == 1: n = _local_scalar_dense(sum(w))', 'else: n = _local_scalar_dense(sum(w))'"}) {
      EXPECT_EQ(run(dtype, program), "pass") << dtype << program;
    }
  }
  EXPECT_EQ(run("bfloat16", "'if rank == 0: y = floor(mm(a, b))', 'else: y = floor(mm(neg(a), b))'").substr(0, 12),
            "wrong-result");
}

TEST_P(Branches, ViewsOfATensorThatNoNameHoldsStayLinked) {
  EXPECT_EQ(run("float32",
                "'if rank == 0: u, v = split(neg(w), 6, 1)', 'else: u, v = split(mul(w, -1), 6, 1)', "
                "'add_(u, 1)', 'y = add(u, v)'"),
            "pass");
  // The ranks run `std` as several calls, the last of them a view.
  EXPECT_EQ(run("float32", "'if rank == 0: y = std(w)', 'else: y = std(w)', 'add_(y, 1)'"), "pass");
}

INSTANTIATE_TEST_SUITE_P(Processes, Branches, testing::Values(1, 3));

}  // namespace
}  // namespace shardsim
