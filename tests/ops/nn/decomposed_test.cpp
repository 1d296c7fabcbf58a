// The decomposed ops on plain tensors: values worked out by hand, and refusals.

#include <numbers>

#include "tests/ops/math/support.hpp"

namespace shardsim::testing {
namespace {

using std::numbers::ln2;

const Value kNone;

TEST(DecomposedActivations, FollowTheirPieces) {
  const Tensor x = vector_of({-4, -1.5, 0, 3});
  const Tensor grad = vector_of({2, 2, 2, 2});
  EXPECT_TRUE(holds(run("hardswish", {x}), {0, -0.375, 0, 3}));
  EXPECT_TRUE(holds(run("hardswish_backward", {grad, x}), {0, 0, 1, 2}));
  EXPECT_TRUE(holds(run("hardtanh_backward", {grad, x, -2, 3}), {0, 2, 2, 0}));
  EXPECT_TRUE(holds(run("leaky_relu_backward", {grad, x, 0.25, false}), {0.5, 0.5, 0.5, 2}));
  EXPECT_TRUE(holds(run("elu_backward", {grad, 5, 1, 1, true, x}), {2, 7, 10, 2}));
  EXPECT_TRUE(holds(run("softplus_backward", {grad, x, 100, 20}), {0, 0, 1, 2}));
  EXPECT_TRUE(holds(run("glu", {vector_of({6, 8, 0, kInf})}), {3, 8}));
  EXPECT_EQ(run("square", {x.to(DType::boolean)}).dtype(), DType::int64);
  EXPECT_TRUE(holds(run("softmax", {grad.to(DType::int64), 0, DType::float64}), {0.25, 0.25, 0.25, 0.25}));
}

TEST(DecomposedLosses, ReduceAsAsked) {
  const Tensor x = vector_of({1, 5});
  const Tensor target = vector_of({0, 1});
  EXPECT_TRUE(holds(run("mse_loss", {x, target}), {8.5}));
  EXPECT_TRUE(holds(run("mse_loss_backward", {Tensor::of({}, {3}), x, target, 1}), {3, 12}));
  EXPECT_TRUE(holds(run("l1_loss", {x, target, 2}), {5}));
  EXPECT_TRUE(holds(run("huber_loss", {x, target, 0, 2.0}), {0.5, 6}));
  EXPECT_TRUE(holds(run("smooth_l1_loss", {x, target, 0, 2.0}), {0.25, 3}));
  EXPECT_TRUE(holds(run("soft_margin_loss", {vector_of({0, 100}), target, 0}), {ln2, 0}));
  EXPECT_TRUE(holds(run("binary_cross_entropy", {vector_of({0.5, 0}), target, kNone, 0}), {ln2, 100}));
  EXPECT_TRUE(holds(run("binary_cross_entropy_with_logits", {vector_of({200, 0}), target, kNone, vector_of({3}), 0}),
                    {200, 3 * ln2}));
}

TEST(DecomposedLosses, HalfTypesSumInFloat32) {
  const Tensor x = Tensor::full({100}, 100, DType::float16);
  const Tensor loss = run("mse_loss", {x, Tensor::zeros({100}, DType::float16)});
  EXPECT_EQ(loss.dtype(), DType::float16);
  EXPECT_TRUE(holds(loss, {10000})) << "the sum alone is past the largest float16";
}

TEST(CrossEntropy, TakesLabelsOrProbabilities) {
  // The probabilities are 1/2, 1/4 and 1/4.
  const Tensor logits = Tensor::of({1, 3}, {ln2, 0, 0});
  const Tensor first = Tensor::of_integers({1}, {0});
  EXPECT_TRUE(holds(run("cross_entropy_loss", {logits, first}), {ln2}));
  EXPECT_TRUE(holds(run("cross_entropy_loss", {logits, first, kNone, 1, -100, 0.75}), {1.5 * ln2}));
  EXPECT_TRUE(holds(run("cross_entropy_loss", {logits, Tensor::of({1, 3}, {0.5, 0.25, 0.25})}), {1.5 * ln2}));
  const Tensor pixels = logits.unsqueeze(2).expand({1, 3, 2});
  EXPECT_TRUE(holds(run("cross_entropy_loss", {pixels, Tensor::of_integers({1, 2}, {2, 0}), vector_of({1, 1, 5}), 0}),
                    {10 * ln2, ln2}));
}

TEST(DecomposedStatistics, ReduceAndNormalise) {
  const Tensor x = Tensor::of({2, 2}, {3, 4, 0, -2});
  EXPECT_TRUE(holds(run_all("aminmax", {x, {"dim", 0}})[1], {3, 4}));
  EXPECT_TRUE(holds(run("count_nonzero", {x, 1}), {2, 1}));
  EXPECT_TRUE(holds(run("std_mean", {x, Shape{1}, false}), {0.5, 1}));
  EXPECT_TRUE(holds(run("trace", {Tensor::of({2, 3}, {1, kNan, kInf, 9, 4, 9})}), {5}));
  EXPECT_TRUE(holds(run("cosine_similarity", {x, vector_of({0, 1})}), {0.8, -1}));
  EXPECT_TRUE(holds(run("rms_norm", {vector_of({1, 7}), Shape{2}, vector_of({10, 1})}), {2, 1.4}));
  EXPECT_TRUE(holds(run("layer_norm", {x, Shape{2}}), {-1, 1, 1, -1}, 1e-4));
}

TEST(DecomposedProducts, BroadcastAndScale) {
  const Tensor matrix = Tensor::of({2, 2}, {1, 2, 3, 4});
  const Tensor vector = vector_of({1, 10});
  const Tensor batch = Tensor::of({2, 1, 2}, {1, 0, 0, 1});
  EXPECT_TRUE(holds(run("matmul", {vector, vector}), {101}));
  EXPECT_TRUE(holds(run("matmul", {vector, matrix}), {31, 42}));
  EXPECT_TRUE(holds(run("mv", {matrix, vector}), {21, 43}));
  EXPECT_EQ(describe(run("matmul", {batch, matrix})), "float32[2, 1, 2]");
  EXPECT_TRUE(holds(run("linear", {batch, matrix, vector}), {2, 13, 3, 14}));
  EXPECT_TRUE(holds(run("addmv", {vector, matrix, vector, {"beta", 2}, {"alpha", -1}}), {-19, -23}));
  EXPECT_TRUE(holds(run("addr", {vector_of({kNan}), vector, vector, {"beta", 0}}), {1, 10, 10, 100}));
  EXPECT_TRUE(holds(run("outer", {vector, vector_of({2, 3})}), {2, 3, 20, 30}));
}

TEST(Attention, MasksAndSharesHeads) {
  // Equal scores make each result the mean of the values that it may see.
  const Tensor keys = Tensor::zeros({2, 2, 1}, DType::float32);
  const Tensor values = Tensor::of({2, 2, 1}, {2, 4, 10, 30});
  const char* op = "scaled_dot_product_attention";
  EXPECT_TRUE(holds(run(op, {keys, keys, values, {"is_causal", true}}), {2, 3, 10, 20}));
  EXPECT_TRUE(holds(run(op, {keys, keys, values, Tensor::of({2, 2}, {0, 1, 0, 0}, DType::boolean)}), {4, 0, 30, 0}));
  EXPECT_TRUE(
      holds(run(op, {Tensor::zeros({4, 1, 1}, DType::float32), keys, values, {"enable_gqa", true}}), {3, 3, 20, 20}));
}

TEST(DecomposedRefusals, NameTheOpAndTheValue) {
  const Tensor x = Tensor::full({2, 3}, 2, DType::float32);
  EXPECT_TRUE(refused("matmul", {x, x}, "[2, 3] and [2, 3]"));
  EXPECT_TRUE(refused("linear", {x, x.to(DType::float64)}, "float64"));
  EXPECT_TRUE(refused("glu", {x}, "size 3"));
  EXPECT_TRUE(refused("trace", {vector_of({1})}, "float32[1]"));
  EXPECT_TRUE(refused("huber_loss", {x, x, 1, -1.0}, "delta is -1"));
  EXPECT_TRUE(refused("binary_cross_entropy", {x, x}, "self holds 2"));
  EXPECT_TRUE(refused("cross_entropy_loss", {x, Tensor::of_integers({2}, {0, -1})}, "target -1"));
  EXPECT_TRUE(refused("scaled_dot_product_attention", {x, x, x, x, 0.0, true}, "attn_mask"));
}

}  // namespace
}  // namespace shardsim::testing
