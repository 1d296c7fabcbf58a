#include <algorithm>

#include "support.hpp"

namespace shardsim::testing {
namespace {

using enum DType;

TEST(Elementwise, BroadcastsAndScalesByAlpha) {
  const Tensor sum = run("add", {Tensor::of({2, 1}, {10, 20}), vector_of({1, 2, 3}), {"alpha", 2}});
  EXPECT_EQ(sum.shape(), (Shape{2, 3}));
  EXPECT_TRUE(holds(sum, {12, 14, 16, 22, 24, 26}));
  EXPECT_TRUE(holds(run("rsub", {vector_of({1, 2}), 10, 3}), {7, 4}));
  EXPECT_EQ(run("mul", {Tensor::zeros({0, 1}, float32), vector_of({1, 2})}).shape(), (Shape{0, 2}));
}

TEST(Elementwise, PromotesAsATenDoes) {
  const Tensor small = vector_of({1, 2}, int8);
  EXPECT_EQ(run("add", {small, 1}).dtype(), int8);
  EXPECT_EQ(run("add", {small, 0.5}).dtype(), float32);
  EXPECT_EQ(run("add", {small, Tensor::of({}, {1}, int64)}).dtype(), int8);
  EXPECT_EQ(run("add", {small, vector_of({1, 2}, int32)}).dtype(), int32);
  EXPECT_EQ(run("div", {small, small}).dtype(), float32);
  EXPECT_EQ(run("sin", {small}).dtype(), float32);
  EXPECT_EQ(run("lt", {small, 1.5}).dtype(), boolean);
  EXPECT_EQ(run("masked_fill", {small, vector_of({1, 0}, boolean), 2.5}).dtype(), int8);
}

TEST(Elementwise, ComparesInThePromotedDtype) {
  EXPECT_TRUE(holds(run("eq", {vector_of({0.1}, float16), 0.1}), {1}));
  EXPECT_TRUE(holds(run("eq", {vector_of({200, 1}, uint8), 456}), {1, 0}));
  EXPECT_TRUE(holds(run("gt", {Tensor::of_integers({1}, {(int64_t{1} << 60) + 1}), int64_t{1} << 60}), {1}));
}

TEST(Elementwise, AFactorBeyondAHalfTypeStillScalesIt) {
  EXPECT_TRUE(holds(run("mul", {vector_of({0, 0.125}, float16), 80000.0}), {0, 10000}));
}

TEST(Elementwise, ResultsFollowTheStridesOfTheInputs) {
  const auto strides = [](const Arguments& arguments) {
    return infer_outputs(builtin_ops(), call_of("add", arguments))[0].strides();
  };
  const Tensor transposed = Tensor::meta({2, 3}, float32).transpose(0, 1);
  const Tensor plain = Tensor::meta({3, 2}, float32);
  EXPECT_EQ(strides({transposed, plain}), (Shape{1, 3}));
  EXPECT_EQ(strides({plain, transposed}), (Shape{2, 1}));
  EXPECT_EQ(strides({Tensor::meta({2}, float32), transposed}), (Shape{1, 3}));
}

TEST(Elementwise, IntegersWrap) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Tensor lowest = Tensor::of_integers({1}, {kLowest});
  EXPECT_TRUE(holds(run("add", {vector_of({127}, int8), 1}), {-128}));
  EXPECT_TRUE(holds(run("pow", {vector_of({3}, uint8), 6}), {729 % 256}));
  for (const char* op : {"neg", "abs"}) EXPECT_TRUE(identical(run(op, {lowest}), lowest));
  EXPECT_TRUE(identical(run("floor_divide", {lowest, -1}), lowest));
  EXPECT_TRUE(holds(run("remainder", {lowest, -1}), {0}));
}

TEST(Elementwise, TheLargestInt64IsAValidParameter) {
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(run("clamp_min", {vector_of({1}, int64), kHighest}).to_integers()[0], kHighest);
}

TEST(Elementwise, DivisionsRoundEachInItsOwnWay) {
  for (const DType dtype : {int32, float32}) {
    const Tensor a = vector_of({7, -7, 7, -7}, dtype);
    const Tensor b = vector_of({2, 2, -2, -2}, dtype);
    EXPECT_TRUE(holds(run("div", {a, b, {"rounding_mode", "trunc"}}), {3, -3, -3, 3}));
    EXPECT_TRUE(holds(run("div", {a, b, {"rounding_mode", "floor"}}), {3, -4, -4, 3}));
    EXPECT_TRUE(holds(run("fmod", {a, b}), {1, -1, 1, -1}));
    EXPECT_TRUE(holds(run("remainder", {a, b}), {1, 1, -1, -1}));
  }
  EXPECT_TRUE(holds(run("floor_divide", {vector_of({1}, float64), 0.1}), {9}));
  EXPECT_TRUE(holds(run("pow", {vector_of({2, 1, -1}, int64), vector_of({-1, -2, -3}, int64)}), {0, 1, -1}));
}

TEST(Elementwise, TreatsNanAndInfinityAsATenDoes) {
  const Tensor odd = vector_of({kNan, -kInf, kInf});
  EXPECT_TRUE(holds(run("maximum", {odd, vector_of({1})}), {kNan, 1, kInf}));
  EXPECT_TRUE(holds(run("fmax", {odd, vector_of({1})}), {1, 1, kInf}));
  EXPECT_TRUE(holds(run("clamp", {odd, -1, 1}), {kNan, -1, 1}));
  EXPECT_TRUE(holds(run("relu", {odd}), {kNan, 0, kInf}));
  EXPECT_TRUE(holds(run("exp", {odd}), {kNan, 0, kInf}));
  EXPECT_TRUE(holds(run("tanh", {odd}), {kNan, -1, 1}));
  EXPECT_TRUE(holds(run("sigmoid", {odd}), {kNan, 0, 1}));
  EXPECT_TRUE(holds(run("logaddexp", {odd, odd}), {kNan, -kInf, kInf}));
  EXPECT_TRUE(holds(run("isfinite", {odd}), {0, 0, 0}));
  EXPECT_TRUE(holds(run("nan_to_num", {odd.to(float16), 5.0}), {5, -65504, 65504}));
  EXPECT_TRUE(holds(run("xlogy", {vector_of({0, 0}), vector_of({0, kNan})}), {0, kNan}));
}

TEST(Elementwise, RoundsHalvesToEven) {
  EXPECT_TRUE(holds(run("round", {vector_of({0.5, 1.5, -2.5})}), {0, 2, -2}));
  EXPECT_TRUE(holds(run("round", {vector_of({0.125, 1250}), {"decimals", 2}}), {0.12, 1250}));
  EXPECT_TRUE(holds(run("round", {vector_of({0.125, 1250}), {"decimals", -2}}), {0, 1200}));
}

TEST(Elementwise, TruthValuesAndBits) {
  const Tensor flags = vector_of({1, 0}, boolean);
  EXPECT_TRUE(holds(run("bitwise_not", {flags}), {0, 1}));
  EXPECT_TRUE(holds(run("bitwise_not", {vector_of({1, 0}, uint8)}), {254, 255}));
  EXPECT_TRUE(holds(run("add", {flags, flags}), {1, 0}));
  EXPECT_TRUE(holds(run("logical_xor", {vector_of({0.5, 2}), flags}), {0, 1}));
  EXPECT_TRUE(holds(run("where", {flags, 3, vector_of({7, 8})}), {3, 8}));
}

TEST(Elementwise, VectorisedExpIsAccurateOverItsWholeRange) {
  const Tensor x = random_tensor({20000}, 1, 105);
  const std::vector<double> inputs = x.to_doubles();
  const std::vector<double> got = run("exp", {x}).to_doubles();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double want = static_cast<float>(std::min(std::exp(inputs[i]), 1e38));
    ASSERT_NEAR(std::min<double>(got[i], 1e38F), want, 2.4e-7 * want + 1.5e-45) << inputs[i];
  }
}

TEST(Elementwise, VectorisedActivationsMatchDoublePrecision) {
  const Tensor x = random_tensor({4000}, 2, 12);
  for (const char* op : {"tanh", "sigmoid", "silu", "gelu"}) {
    EXPECT_TRUE(holds(run(op, {x}), run(op, {x.to(float64)}).to_doubles(), 4e-7)) << op;
  }
  EXPECT_NEAR(run("tanh", {vector_of({1e-20})}).to_doubles()[0], 1e-20, 1e-26);
  EXPECT_TRUE(holds(run("gelu", {vector_of({1})}), {0.8413447}));
  EXPECT_TRUE(holds(run("gelu", {vector_of({1}), {"approximate", "tanh"}}), {0.8411920}));
}

TEST(Elementwise, GradientsMatchFiniteDifferences) {
  const Tensor x = random_tensor({50}, 3).to(float64);
  const Tensor one = vector_of({1}, float64);
  const auto slope = [&](const char* op, Arguments more = {}) {
    const auto at = [&](double shift) {
      Arguments arguments = more;
      arguments.insert(arguments.begin(), run("add", {x, shift}));
      return run(op, arguments);
    };
    return run("div", {run("sub", {at(1e-6), at(-1e-6)}), 2e-6}).to_doubles();
  };
  EXPECT_TRUE(holds(run("silu_backward", {one, x}), slope("silu")));
  EXPECT_TRUE(holds(run("sigmoid_backward", {one, run("sigmoid", {x})}), slope("sigmoid")));
  EXPECT_TRUE(holds(run("tanh_backward", {one, run("tanh", {x})}), slope("tanh")));
  EXPECT_TRUE(holds(run("threshold_backward", {one, x, 0}), slope("relu")));
  for (const char* form : {"none", "tanh"}) {
    EXPECT_TRUE(holds(run("gelu_backward", {one, x, {"approximate", form}}), slope("gelu", {{"approximate", form}})));
  }
}

TEST(Elementwise, AResultDependsOnNeitherPositionNorStrides) {
  // Large enough for several blocks and tiles.
  const Tensor x = random_tensor({131, 1031}, 4);
  const Tensor row = random_tensor({1031}, 5);
  const Tensor whole = run("silu_backward", {row, x});
  const Tensor part = run("silu_backward", {row.narrow(0, 3, 300, 3), x.narrow(1, 3, 300, 3)});
  EXPECT_TRUE(identical(part, whole.narrow(1, 3, 300, 3)));
  EXPECT_TRUE(identical(run("silu_backward", {row.unsqueeze(1), x.transpose(0, 1)}), whole.transpose(0, 1)));
}

TEST(Elementwise, RefusalsNameTheValue) {
  const Tensor whole = vector_of({4, 0}, int8);
  const Tensor real = vector_of({1, 2});
  const Tensor flags = vector_of({1, 0}, boolean);
  EXPECT_TRUE(refused("add", {real, vector_of({1, 2, 3})}, "[3]"));
  EXPECT_TRUE(refused("add", {whole, whole, {"alpha", 1.5}}, "alpha = 1.5"));
  EXPECT_TRUE(refused("sub", {real, flags}, "bool other"));
  for (const char* op : {"floor_divide", "fmod", "remainder"}) EXPECT_TRUE(refused(op, {whole, 0}, "4 by zero"));
  EXPECT_TRUE(refused("div", {real, real, {"rounding_mode", "up"}}, "'up'"));
  EXPECT_TRUE(refused("pow", {whole, -2}, "-2"));
  EXPECT_TRUE(refused("clamp", {whole, 0, 300}, "max = 300"));
  EXPECT_TRUE(refused("clamp", {whole}, "None"));
  EXPECT_TRUE(refused("masked_fill", {real.to(float16), flags, -1e9}, "float16"));
  EXPECT_TRUE(refused("masked_fill", {real, whole, 1}, "int8"));
  EXPECT_TRUE(refused("bitwise_and", {real, real}, "float32"));
  EXPECT_TRUE(refused("gelu", {whole}, "int8"));
  EXPECT_TRUE(refused("gelu", {real, {"approximate", "fast"}}, "'fast'"));
  EXPECT_TRUE(refused("lerp", {real, real.to(float64), 0.5}, "float64"));
}

}  // namespace
}  // namespace shardsim::testing
