// The nn ops on plain tensors: values worked out by hand, gradients against finite differences, and refusals.

#include <functional>

#include "tests/ops/math/support.hpp"

namespace shardsim::testing {
namespace {

const Value kNone;
const Value kAllGradients = Value::list({true, true, true});

Tensor labels(const Shape& values) { return Tensor::of_integers({std::ssize(values)}, values); }
Tensor random_doubles(const Shape& shape, uint64_t seed) { return random_tensor(shape, seed).to(DType::float64); }

/// Whether `gradient` is that of `sum(forward(x) * grad)`, by central differences.
::testing::AssertionResult is_gradient(const Tensor& gradient, const std::function<Tensor(const Tensor&)>& forward,
                                       const Tensor& x, const Tensor& grad) {
  constexpr double kStep = 1e-6;
  const auto loss = [&](int64_t position, double shift) {
    const Tensor moved = x.clone();
    moved.set(position, x.at(position).to_double() + shift);
    return run("sum", {run("mul", {forward(moved), grad})}).at(0).to_double();
  };
  std::vector<double> slopes;
  for (int64_t i = 0; i < x.numel(); ++i) slopes.push_back((loss(i, kStep) - loss(i, -kStep)) / (2 * kStep));
  return holds(gradient, slopes, 1e-5);
}

TEST(Softmax, NormalisesAlongAnyDimWithoutOverflow) {
  const Tensor x = Tensor::of({2, 2}, {1000, 0, 1000 + std::log(3), 0}, DType::float64);
  EXPECT_TRUE(holds(run("_softmax", {x, 0, false}), {0.25, 0.5, 0.75, 0.5}));
  EXPECT_TRUE(holds(run("_log_softmax", {x.to(DType::float32), -1, false}), {0, -1000, 0, -1001.0986}));
  EXPECT_TRUE(holds(run("_softmax", {Tensor::of({}, {7}), 0, false}), {1}));
}

TEST(Softmax, OnlyTheSafeFormSurvivesAMaskedRow) {
  const Tensor x = Tensor::of({3, 2}, {-kInf, -kInf, 2, -kInf, kNan, -kInf});
  EXPECT_TRUE(holds(run("_softmax", {x, 1, false}), {kNan, kNan, 1, 0, kNan, kNan}));
  EXPECT_TRUE(holds(run("_safe_softmax", {x, 1}), {0, 0, 1, 0, kNan, kNan}));
}

TEST(Softmax, AWideRowIsAccurateAndTheSameAtAnyAlignment) {
  const Tensor shifted = random_tensor({1031}, 1, 20).narrow(0, 3, 1027);
  for (const char* op : {"_softmax", "_log_softmax"}) {
    const Tensor got = run(op, {shifted, 0, false});
    EXPECT_TRUE(identical(got, run(op, {shifted.clone(), 0, false})));
    EXPECT_TRUE(holds(got, run(op, {shifted.to(DType::float64), 0, false}).to_doubles()));
  }
}

TEST(Softmax, BackwardIsTheGradient) {
  const Tensor x = random_doubles({3, 2}, 1);
  const Tensor grad = random_doubles({3, 2}, 2);
  for (const std::string op : {"_softmax", "_log_softmax"}) {
    const auto forward = [&](const Tensor& input) { return run(op, {input, 0, false}); };
    const Tensor gradient = run(op + "_backward_data", {grad, forward(x), 0, DType::float64});
    EXPECT_TRUE(is_gradient(gradient, forward, x, grad)) << op;
    EXPECT_FALSE(is_gradient(grad, forward, x, grad)) << op;
  }
}

TEST(NllLoss, WeighsAndIgnoresLabels) {
  const Tensor x = Tensor::of({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor target = labels({1, -100, 0});
  const Tensor weight = vector_of({1, 3});
  EXPECT_TRUE(holds(run("nll_loss_forward", {x, target, weight, 0, -100}), {-6, 0, -5}));
  const Tensors mean = run_all("nll_loss_forward", {x, target, weight, 1, -100});
  EXPECT_TRUE(holds(mean[0], {-2.75}));
  EXPECT_TRUE(holds(mean[1], {4}));
  EXPECT_TRUE(holds(run("nll_loss_backward", {Tensor::of({}, {2}), x, target, weight, 1, -100, mean[1]}),
                    {0, -1.5, 0, 0, -0.5, 0}));
  EXPECT_TRUE(holds(run("nll_loss_forward", {x, labels({1, 1, 1}), kNone, 1, 1}), {kNan}));
}

TEST(Norms, StandardiseRowsGroupsAndChannels) {
  const Tensor x = Tensor::of({2, 2}, {1, 3, 5, 13});
  const Tensor weight = vector_of({2, 3});
  const Tensors layer = run_all("native_layer_norm", {x, Shape{2}, weight, vector_of({0, 10}), 0.0});
  EXPECT_TRUE(holds(layer[0], {-2, 13, -2, 13}));
  EXPECT_TRUE(holds(layer[1], {2, 9}));
  EXPECT_TRUE(holds(layer[2], {1, 0.25}));
  EXPECT_TRUE(holds(run("native_group_norm", {x.reshape({1, 2, 2}), weight, kNone, 1, 2, 2, 2, 0.0}), {-2, 2, -3, 3}));

  const Tensors batch =
      run_all("native_batch_norm", {x, weight, kNone, vector_of({1, 0}), vector_of({0, 2}), true, 0.5, 0.0});
  EXPECT_TRUE(holds(batch[0], {-2, -3, 2, 3}));
  EXPECT_TRUE(holds(batch[3], {2, 4}));
  EXPECT_TRUE(holds(batch[4], {4, 26})) << "the running variance is unbiased";
}

TEST(Norms, KeepFloat32StatisticsBesideAHalfInput) {
  const Tensor x = random_tensor({2, 3}, 1).to(DType::bfloat16);
  const Tensors outputs = run_all("native_layer_norm", {x, Shape{3}, vector_of({1, 1, 1}), kNone, 1e-5});
  EXPECT_EQ(describe(outputs[0]), "bfloat16[2, 3]");
  EXPECT_EQ(describe(outputs[1]), "float32[2, 1]");
}

TEST(Norms, BackwardIsTheGradient) {
  const Tensor x = random_doubles({4, 3}, 1);
  const Tensor grad = random_doubles({4, 3}, 2);
  const Tensor weight = random_doubles({3}, 3);
  const auto layer = [](const Tensor& input, const Tensor& scale) {
    return run_all("native_layer_norm", {input, Shape{3}, scale, kNone, 0.1});
  };
  const auto batch = [](const Tensor& input, const Tensor& scale) {
    return run_all("native_batch_norm", {input, scale, kNone, kNone, kNone, true, 0.1, 0.1});
  };
  const auto expect_gradients = [&](const auto& forward, const Tensors& gradients) {
    const auto of_input = [&](const Tensor& moved) { return forward(moved, weight)[0]; };
    const auto of_weight = [&](const Tensor& moved) { return forward(x, moved)[0]; };
    EXPECT_TRUE(is_gradient(gradients[0], of_input, x, grad));
    EXPECT_TRUE(is_gradient(gradients[1], of_weight, weight, grad));
    EXPECT_TRUE(holds(gradients[2], run("sum", {grad, Shape{0}}).to_doubles()));
  };
  Tensors saved = layer(x, weight);
  expect_gradients(layer, run_all("native_layer_norm_backward",
                                  {grad, x, Shape{3}, saved[1], saved[2], weight, weight, kAllGradients}));
  saved = batch(x, weight);
  expect_gradients(batch, run_all("native_batch_norm_backward",
                                  {grad, x, weight, kNone, kNone, saved[1], saved[2], true, 0.1, kAllGradients}));
}

TEST(Convolution, StridesPadsDilatesAndTransposes) {
  const Tensor x = Tensor::of({1, 1, 4}, {1, 2, 3, 4});
  const Tensor weight = Tensor::of({1, 1, 2}, {1, 10});
  const auto convolve = [&](int64_t stride, int64_t padding, int64_t dilation, bool transposed) {
    return run("convolution",
               {x, weight, vector_of({0.5}), Shape{stride}, Shape{padding}, Shape{dilation}, transposed, Shape{0}, 1});
  };
  EXPECT_TRUE(holds(convolve(2, 1, 1, false), {10.5, 32.5, 4.5}));
  EXPECT_TRUE(holds(convolve(1, 0, 2, false), {31.5, 42.5}));
  EXPECT_TRUE(holds(convolve(1, 0, 1, true), {1.5, 12.5, 23.5, 34.5, 40.5}));
}

TEST(Convolution, BackwardIsTheGradient) {
  const Shape stride = {2, 1};
  const Shape padding = {1, 0};
  const Shape dilation = {1, 2};
  for (const bool transposed : {false, true}) {
    const Tensor x = random_doubles({2, 4, 2, 3}, 1);
    const Tensor weight = random_doubles({4, 2, 2, 2}, 2);
    const auto forward = [&](const Tensor& input, const Tensor& filters) {
      return run("convolution", {input, filters, kNone, stride, padding, dilation, transposed, Shape{0}, 2});
    };
    const Tensor grad = random_doubles(forward(x, weight).shape(), 3);
    const Tensors gradients = run_all("convolution_backward", {grad, x, weight, kNone, stride, padding, dilation,
                                                               transposed, Shape{0}, 2, kAllGradients});
    const auto of_input = [&](const Tensor& moved) { return forward(moved, weight); };
    const auto of_weight = [&](const Tensor& moved) { return forward(x, moved); };
    EXPECT_TRUE(is_gradient(gradients[0], of_input, x, grad));
    EXPECT_TRUE(is_gradient(gradients[1], of_weight, weight, grad));
    EXPECT_TRUE(holds(gradients[2], run("sum", {grad, Shape{0, 2, 3}}).to_doubles()));
  }
}

TEST(Pooling, AveragesWithOrWithoutThePadding) {
  const Tensor x = Tensor::of({1, 1, 3}, {2, 4, 9});
  const Shape window = {1, 2};
  EXPECT_TRUE(holds(run("avg_pool2d", {x, window, window, Shape{0, 1}}), {1, 6.5}));
  EXPECT_TRUE(holds(run("avg_pool2d", {x, window, window, Shape{0, 1}, false, false}), {2, 6.5}));
  EXPECT_TRUE(holds(run("avg_pool2d", {x.to(DType::int64), window, window, Shape{0}, true, true, -4}), {-1, -2}));
  EXPECT_TRUE(holds(
      run("avg_pool2d_backward", {Tensor::of({1, 1, 2}, {2, 8}), x, window, Shape{1}, Shape{0}, false, true, kNone}),
      {1, 5, 4}));
}

TEST(Pooling, TheFirstMaximumWinsUnlessThereIsNan) {
  const Tensor x = Tensor::of({1, 1, 4}, {5, 5, kNan, 7});
  const Shape window = {1, 2};
  const Tensors pooled = run_all("max_pool2d_with_indices", {x, window, Shape{1}});
  EXPECT_TRUE(holds(pooled[0], {5, kNan, kNan}));
  EXPECT_TRUE(holds(pooled[1], {0, 2, 2}));
  const Tensor grad = Tensor::of({1, 1, 3}, {1, 2, 4});
  EXPECT_TRUE(
      holds(run("max_pool2d_with_indices_backward", {grad, x, window, Shape{1}, Shape{0}, Shape{1}, false, pooled[1]}),
            {1, 0, 6, 0}));
}

TEST(Pooling, KeepsChannelsLast) {
  const Tensor image = Tensor::meta({2, 3, 4, 4}, {48, 1, 12, 3}, DType::float32);
  EXPECT_EQ(infer_outputs(builtin_ops(), call_of("avg_pool2d", {image, Shape{2}}))[0].strides(), (Shape{12, 1, 6, 3}));
}

TEST(RandomOps, DrawFromTheirDistributions) {
  const Tensor x = Tensor::full({4000}, 1, DType::float32);
  const auto has_moments = [](const Tensor& drawn, double variance, double mean) {
    return holds(run("var", {drawn}), {variance}, 0.05) && holds(run("mean", {drawn}), {mean}, 0.05);
  };
  EXPECT_TRUE(has_moments(run("uniform_", {x, 2.0, 8.0}), 3, 5));
  EXPECT_TRUE(has_moments(run("normal_", {x, -3.0, 2.0}), 4, -3));
  EXPECT_TRUE(has_moments(run("bernoulli_", {x, 0.25}), 0.1875, 0.25));
  EXPECT_TRUE(has_moments(run("native_dropout", {x, 0.2, true}), 0.25, 1));
  EXPECT_TRUE(identical(run("native_dropout", {x, 0.2, false}), x));
  EXPECT_LT(run("max", {run("rand_like", {x.to(DType::bfloat16)})}).at(0).to_double(), 1);
}

TEST(RandomOps, DependOnTheKeyAlone) {
  const auto drawn = [](uint64_t key) {
    return evaluate(builtin_ops(), call_of("randn", {Shape{8}}).with_random_key(key))[0];
  };
  EXPECT_TRUE(identical(drawn(1), drawn(1)));
  EXPECT_FALSE(identical(drawn(1), drawn(2)));
}

TEST(NnRefusals, NameTheOpAndTheValue) {
  const Tensor x = random_tensor({2, 3}, 1);
  EXPECT_TRUE(refused("_softmax", {x, 2, false}, "2"));
  EXPECT_TRUE(refused("_log_softmax", {x.to(DType::int64), 1, false}, "int64"));
  EXPECT_TRUE(refused("_softmax_backward_data", {x, x.transpose(0, 1), 1, DType::float32}, "[3, 2]"));
  EXPECT_TRUE(refused("nll_loss_forward", {x, labels({0, 3}), kNone, 1, -100}, "target 3"));
  EXPECT_TRUE(refused("nll_loss_forward", {x, labels({0}), kNone, 1, -100}, "target has shape [1]"));
  EXPECT_TRUE(refused("nll_loss_forward", {x, labels({0, 1}), kNone, 5, -100}, "reduction is 5"));
  EXPECT_TRUE(refused("native_layer_norm", {x, Shape{2}, kNone, kNone, 1e-5}, "normalized_shape is [2]"));
  EXPECT_TRUE(refused("native_batch_norm", {x, kNone, kNone, kNone, kNone, false, 0.1, 1e-5}, "running_mean"));
  EXPECT_TRUE(refused("native_group_norm", {x, kNone, kNone, 2, 3, 1, 0, 1e-5}, "group is 0"));
  EXPECT_TRUE(refused("native_group_norm", {x, kNone, kNone, 2, 3, 9, 1, 1e-5}, "[2, 3, 9]"));
  EXPECT_TRUE(refused("uniform_", {x, 2.0, 1.0}, "from is 2"));
  EXPECT_TRUE(refused("normal_", {x, 0.0, -1.0}, "std is -1"));
  EXPECT_TRUE(refused("native_dropout", {x, 1.5, true}, "p is 1.5"));
}

TEST(NnRefusals, WindowsMustFit) {
  const Tensor image = random_tensor({1, 2, 3}, 1);
  const auto refuses = [&](const Shape& weight, int64_t stride, int64_t dilation, const char* text) {
    return refused(
        "convolution",
        {image, random_tensor(weight, 2), kNone, Shape{stride}, Shape{0}, Shape{dilation}, false, Shape{0}, 1}, text);
  };
  EXPECT_TRUE(refuses({1, 3, 1}, 1, 1, "input has 2 channels"));
  EXPECT_TRUE(refuses({1, 2, 4}, 1, 1, "spans 4"));
  EXPECT_TRUE(refuses({1, 2, 1}, 0, 1, "stride is [0]"));
  EXPECT_TRUE(refuses({1, 2, 3}, 1, int64_t{1} << 62, "dilation is"));
  EXPECT_TRUE(refused("avg_pool2d", {image, Shape{3}}, "kernel_size [3, 3]"));
  EXPECT_TRUE(refused("avg_pool2d", {image, Shape{1}, Shape{1}, Shape{0}, false, true, 0}, "divisor_override"));
  EXPECT_TRUE(refused("max_pool2d_with_indices", {image, Shape{2}, Shape{1}, Shape{2}}, "padding is [2, 2]"));
  const Shape one = {1};
  EXPECT_TRUE(refused("max_pool2d_with_indices_backward",
                      {image, image, one, one, Shape{0}, one, false, Tensor::full({1, 2, 3}, 6, DType::int64)},
                      "index 6"));
}

}  // namespace
}  // namespace shardsim::testing
