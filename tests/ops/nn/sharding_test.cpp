// The nn and decomposed ops on meshes. The runner compares every line with its unsharded result.

#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

/// A mesh and its tensors, as YAML, on which to run programs.
struct Stage {
  std::string mesh;
  std::string tensors;

  ScenarioResult run(const std::string& program, const std::string& rest) const {
    const std::string text =
        fmt::format("name: case\nmesh: {}\ntensors: {{{}}}\nprogram: |\n  {}\n{}\n", mesh, tensors, program, rest);
    return ScenarioRunner(builtin_ops(), {}).run(parse_scenario(text, builtin_ops()));
  }

  /// Whether the program is verified, `y` is as described, and exactly `traffic` bytes move.
  ::testing::AssertionResult gives(const std::string& program, const std::string& y, int64_t traffic = 0) const {
    const ScenarioResult result = run(program, "expect: {tensors: {y: {" + y + "}}}");
    if (result.status != Status::pass) {
      return ::testing::AssertionFailure() << (result.failure ? result.failure->message : result.error);
    }
    return ::testing::AssertionResult(result.traffic == traffic) << "moved " << result.traffic << " bytes";
  }

  ::testing::AssertionResult refuses(const std::string& program, const std::string& text) const {
    const ScenarioResult result = run(program, "");
    if (!result.failure || result.failure->kind != FailureKind::refused) {
      return ::testing::AssertionFailure() << "not refused " << result.error;
    }
    return ::testing::AssertionResult(result.failure->message.find(text) != std::string::npos)
           << result.failure->message;
  }
};

/// The traffic of all-reducing so many bytes among four ranks.
constexpr int64_t all_reduce(int64_t bytes) { return 6 * bytes; }

TEST(ShardedSoftmax, ExchangesOnlyRowStatistics) {
  for (const std::string dtype : {"float32", "bfloat16"}) {
    const Stage stage = {"4", "x: {shape: [2, 101], placements: [S(1)], range: [-30, 30], dtype: " + dtype + "}"};
    EXPECT_TRUE(stage.gives("y = _softmax(x, 1, False)", "placements: [S(1)]", all_reduce(16)));
    EXPECT_TRUE(stage.gives("y = _log_softmax(x, 1, False)", "placements: [S(1)]", all_reduce(16)));
    EXPECT_TRUE(stage.gives("y = _safe_softmax(full_like(x, -inf), 1)", "placements: [S(1)]", all_reduce(16)));
    EXPECT_TRUE(stage.gives("y = _softmax_backward_data(x, x, 1, torch.float32)", "placements: [S(1)]", all_reduce(8)));
    EXPECT_TRUE(stage.gives("y = _softmax(x, 0, False)", "placements: [S(1)]"));
  }
}

TEST(ShardedSoftmax, IsContiguousAsInAten) {
  const Stage stage = {"4", "x: {shape: [100, 2], placements: [S(0)]}"};
  // Only a contiguous result is aliased by `contiguous`, and so sees the write.
  const char* program = "p = _softmax(t(x), 1, False)\n  zero_(contiguous(p))\n  y = sum(p)";
  EXPECT_TRUE(stage.gives(program, "values: [0]", all_reduce(16)));
}

TEST(ShardedLosses, AMeanCountsEachSampleOnce) {
  // The ranks hold 2, 2, 1 and 0 samples.
  const Stage stage = {"4",
                       "x: {shape: [5, 2], placements: [S(0)], values: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]},"
                       "cut: {shape: [5], dtype: int64, placements: [S(0)], values: [0, 0, 1, -100, 1]},"
                       "whole: {shape: [5], dtype: int64, values: [0, 0, 1, -100, 1]},"
                       "w: {shape: [2], values: [1, 3]}"};
  EXPECT_TRUE(stage.gives("y, total = nll_loss_forward(x, cut, w, 1, -100)", "values: [-6.5]", all_reduce(4)));
  EXPECT_TRUE(stage.gives("y, total = nll_loss_forward(x, whole, w, 1, -100)", "values: [-6.5]"));
  EXPECT_TRUE(stage.gives("y = l1_loss(x, zeros_like(x))", "values: [5.5], placements: [P(sum)]"));
  EXPECT_TRUE(stage.gives("y = mse_loss_backward(full([], 5.0), x, zeros_like(x), 1)",
                          "values: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"));
}

TEST(ShardedLosses, ALabelOutsideTheWholeVocabularyIsRefused) {
  const Stage stage = {"4", "x: {shape: [1, 9], placements: [_S(1, 2)], values: [1, 2, 3, 4, 5, 6, 7, 8, 9]}"};
  EXPECT_TRUE(stage.gives("y, total = nll_loss_forward(x, full([1], 6), None, 2, -100)", "values: [-7]"));
  EXPECT_TRUE(stage.refuses("nll_loss_forward(x, full([1], 9), None, 2, -100)", "target 9"));
}

TEST(ShardedNorms, StayAccurateWhereTheMeanDwarfsTheSpread) {
  const Stage stage = {"4", "x: {shape: [2, 202], placements: [S(1)], range: [1000, 1001]}"};
  EXPECT_TRUE(stage.gives("y, mean, rstd = native_layer_norm(x, [202], None, None, 1e-5)", "placements: [S(1)]",
                          all_reduce(32)));
  EXPECT_TRUE(stage.gives("y, mean, invstd = native_batch_norm(t(x), None, None, None, None, True, 0.1, 1e-5)",
                          "placements: [S(0)]", all_reduce(32)));
}

TEST(ShardedNorms, EvaluationWritesNoStatisticsBack) {
  const Stage stage = {"4", "x: {shape: [2, 5], placements: [S(1)]}, stats: {shape: [5], range: [1, 2]}"};
  EXPECT_TRUE(
      stage.gives("y, a, b = native_batch_norm(x, None, None, stats, stats, False, 0.1, 1e-5)", "placements: [S(1)]"));
}

TEST(ShardedGroups, AreNeverCutThrough) {
  const Stage stage = {"4", "x: {shape: [4, 8, 1], placements: [S(1)]}"};
  const auto norm = [](int groups) {
    return fmt::format("y, mean, rstd = native_group_norm(x, None, None, 4, 8, 1, {}, 0.1)", groups);
  };
  const auto convolution = [](int groups) {
    return fmt::format("y = convolution(x, randn([8, {}, 1]), None, [1], [0], [1], False, [0], {})", 8 / groups,
                       groups);
  };
  EXPECT_TRUE(stage.gives(norm(4), "placements: [S(1)]"));
  EXPECT_TRUE(stage.gives(norm(2), "placements: [S(0)]", 96));
  EXPECT_TRUE(stage.gives(convolution(4), "placements: [S(1)]"));
  EXPECT_TRUE(stage.gives(convolution(2), "placements: [S(0)]", 96));
  EXPECT_TRUE(stage.gives(convolution(1), "placements: [P(sum)]"));
}

TEST(ShardedWindows, RunOnEmptyShardsAndAcrossRows) {
  const Stage stage = {"[4, 2]", "x: {shape: [1, 3, 2, 1], placements: [S(1), S(2)], values: [1, 2, 3, 4, 5, 6]}"};
  EXPECT_TRUE(stage.gives("y = convolution(x, ones([1, 3, 1, 1]), ones([1]), [1], [0], [1], False, [0], 1)",
                          "values: [10, 13], placements: [P(sum), S(2)]"));
  EXPECT_TRUE(stage.gives("y = avg_pool2d(x, [2, 1])", "values: [1.5, 3.5, 5.5]", 12));
}

TEST(ShardedWindows, AWrongRuleIsCaught) {
  const Stage stage = {"2", "x: {shape: [1, 1, 4], placements: [S(2)]}"};
  const ScenarioResult result = stage.run("y = convolution(x, ones([1, 1, 3]), None, [1], [1], [1], False, [0], 1)",
                                          "rules: {aten.convolution.default: ['S(2), R -> S(2)']}");
  ASSERT_TRUE(result.failure);
  EXPECT_EQ(result.failure->kind, FailureKind::wrong_result);
}

TEST(ShardedRandomOps, GiveTheUnshardedValues) {
  const Stage stage = {"[2, 3]", "x: {shape: [5, 12], placements: [S(0), _S(1, 2)]}"};
  for (const char* program : {"y = rand_like(x)", "y = randn_like(x)", "y = uniform_(x)", "y = normal_(x)",
                              "y = bernoulli_(x, 0.5)", "y, mask = native_dropout(x, 0.5, True)"}) {
    EXPECT_TRUE(stage.gives(program, "placements: [S(0), _S(1, 2)]")) << program;
  }
  const Stage pending = {"3", "x: {shape: [4], placements: [P(sum)]}"};
  EXPECT_TRUE(pending.gives("y = bernoulli_(x, 1.0)", "values: [1, 1, 1, 1], placements: [P(sum)]"));
  const Stage heads = {"2", "x: {shape: [2, 3, 4], placements: [S(0)]}"};
  EXPECT_TRUE(heads.gives("y = scaled_dot_product_attention(x, x, x, None, 0.5)", "placements: [S(0)]"));
}

TEST(ShardedAdamw, UnscalesAndSkipsSteps) {
  const Stage stage = {"2",
                       "y: {shape: [3], placements: [S(0)], values: [2, 4, 6]}, g: {shape: [3], values: [8, -8, 2]}"};
  const auto step = [](const std::string& options) {
    return "_fused_adamw_([y], [g], [zeros_like(y)], [zeros_like(y)], [], [ones([])], lr=1.0, beta1=0.5, beta2=0.5, "
           "weight_decay=0.5, eps=2.0, amsgrad=False, " +
           options + ")";
  };
  EXPECT_TRUE(stage.gives(step("maximize=False"), "values: [0.2, 2.8, 2.5], placements: [S(0)]"));
  EXPECT_TRUE(stage.gives(step("maximize=True, found_inf=ones([])"), "values: [2, 4, 6]"));
  // The unscaled gradient is written back to its replicas.
  EXPECT_TRUE(stage.gives(step("maximize=True, grad_scale=full([], 4.0)"), "values: [1.5, 1.5, 3.2]", 12));
  EXPECT_TRUE(stage.refuses(step("maximize=True, grad_scale=g"), "grad_scale is float32[3]"));
}

TEST(ShardedProducts, KeepInnerAndUnevenShards) {
  const Stage stage = {"[2, 2]",
                       "x: {shape: [3, 5, 7], dtype: float16, placements: [S(1), S(2)]},"
                       "w: {shape: [4, 7], dtype: float16, placements: [R, S(1)]}, b: {shape: [4], dtype: float16}"};
  for (const char* program : {"y = linear(x, w, b)", "y = matmul(x, t(w))", "y = einsum('bsi,oi->bso', [x, w])"}) {
    EXPECT_TRUE(stage.gives(program, "placements: [S(1), P(sum)], dtype: float16")) << program;
  }
}

TEST(Einsum, ReadsEveryFormOfEquation) {
  const Stage stage = {"2", "x: {shape: [2, 2], values: [1, 2, 3, 4]}"};
  EXPECT_TRUE(stage.gives("y = einsum('ii', [x])", "values: [5]"));
  EXPECT_TRUE(stage.gives("y = einsum('ji', [x])", "values: [1, 3, 2, 4]"));
  EXPECT_TRUE(stage.gives("y = einsum('...i, ...i', [x, x])", "values: [5, 25]"));
  EXPECT_TRUE(stage.gives("y = einsum('ij,jk,kk->i', [x, x, x])", "values: [47, 103]"));
  EXPECT_TRUE(stage.refuses("einsum('ij,j', [x, ones([3])])", "'j' has sizes 2 and 3"));
  EXPECT_TRUE(stage.refuses("einsum('ij->k', [x])", "'k'"));
  EXPECT_TRUE(stage.refuses("einsum('i..j', [x])", "'i..j'"));
  EXPECT_TRUE(stage.refuses("einsum('ijk...', [x])", "shape [2, 2]"));
  EXPECT_TRUE(stage.refuses("einsum('ij,jk', [x])", "2 terms"));
}

TEST(ModelSuites, Pass) {
  ScenarioRunner runner(builtin_ops(), {});
  const std::vector<Record> records = find_records({SHARDSIM_SOURCE_DIR "/scenarios/models"});
  ASSERT_FALSE(records.empty());
  for (const Record& record : records) {
    Document document = record.open(DocumentKind::scenario, "");
    const std::optional<Scenario> scenario = read_scenario(document, builtin_ops());
    ASSERT_TRUE(scenario);
    const ScenarioResult result = runner.run(*scenario);
    EXPECT_EQ(result.status, Status::pass) << result.name << (result.failure ? result.failure->message : result.error);
  }
}

}  // namespace
}  // namespace shardsim
