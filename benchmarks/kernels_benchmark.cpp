// Math kernels on one thread, wide and tiny, beside a copy and the C library's exp of the same elements.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

Tensor square(int64_t side) {
  Tensor tensor = Tensor::empty({side, side}, DType::float32);
  Random random(1);
  std::generate_n(tensor.data<float>(), tensor.numel(), [&] { return static_cast<float>(random.real(0.1, 4)); });
  return tensor;
}

void measure(benchmark::State& state, FunctionRef<Tensor(const Tensor&)> compute) {
  set_thread_count(1);
  const Tensor x = square(state.range(0));
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(compute(x));
  state.SetItemsProcessed(state.iterations() * x.numel());
}

void copy(benchmark::State& state) {
  measure(state, [](const Tensor& x) { return x.clone(); });
}

void library_exp(benchmark::State& state) {
  measure(state, [](const Tensor& x) {
    Tensor out = Tensor::empty(x.shape(), x.dtype());
    std::transform(x.data<float>(), x.data<float>() + x.numel(), out.data<float>(),
                   [](float v) { return std::exp(v); });
    return out;
  });
}

// What the arguments of a measured op may name.
constexpr TensorRef kMatrix{0};
constexpr TensorRef kTransposed{1};
constexpr TensorRef kRow{2};
constexpr TensorRef kColumn{3};
constexpr TensorRef kMask{4};

void op(benchmark::State& state, const char* name, const Values& arguments) {
  const Tensor x = square(state.range(0));
  const Tensors named = {x, x.transpose(0, 1), x.select(0, 0), x.narrow(1, 0, 1), x.to(DType::boolean)};
  Binding binding = builtin_ops().bind(name, arguments);
  Tensors tensors;
  for (const TensorRef ref : assign_slots(binding.arguments)) tensors.push_back(named[static_cast<size_t>(ref.id)]);
  const Call call(*binding.op, binding.arguments, tensors);
  measure(state, [&](const Tensor& /*unused*/) { return evaluate(builtin_ops(), call)[0]; });
}

void sides(benchmark::internal::Benchmark* measured) { measured->Arg(4)->Arg(512); }

BENCHMARK(copy)->Apply(sides);
BENCHMARK(library_exp)->Apply(sides);
BENCHMARK_CAPTURE(op, exp, "exp", {kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, tanh, "tanh", {kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, gelu, "gelu", {kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, silu_backward, "silu_backward", {kMatrix, kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, rsqrt, "rsqrt", {kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, square, "pow", {kMatrix, 2})->Apply(sides);
BENCHMARK_CAPTURE(op, add, "add", {kMatrix, kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, add_transposed, "add", {kMatrix, kTransposed})->Apply(sides);
BENCHMARK_CAPTURE(op, mul_row, "mul", {kMatrix, kRow})->Apply(sides);
BENCHMARK_CAPTURE(op, mul_column, "mul", {kMatrix, kColumn})->Apply(sides);
BENCHMARK_CAPTURE(op, masked_fill, "masked_fill", {kMatrix, kMask, 0})->Apply(sides);
BENCHMARK_CAPTURE(op, sum_rows, "sum", {kMatrix, Shape{1}})->Apply(sides);
BENCHMARK_CAPTURE(op, sum_columns, "sum", {kMatrix, Shape{0}})->Apply(sides);
BENCHMARK_CAPTURE(op, amax_rows, "amax", {kMatrix, Shape{1}})->Apply(sides);
BENCHMARK_CAPTURE(op, softmax, "_softmax", {kMatrix, 1, false})->Apply(sides);
BENCHMARK_CAPTURE(op, log_softmax, "_log_softmax", {kMatrix, 1, false})->Apply(sides);
BENCHMARK_CAPTURE(op, softmax_backward, "_softmax_backward_data", {kMatrix, kMatrix, 1, DType::float32})->Apply(sides);
BENCHMARK_CAPTURE(op, log_softmax_backward, "_log_softmax_backward_data", {kMatrix, kMatrix, 1, DType::float32})
    ->Apply(sides);
BENCHMARK_CAPTURE(op, mm, "mm", {kMatrix, kMatrix})->Apply(sides);
BENCHMARK_CAPTURE(op, mm_transposed, "mm", {kMatrix, kTransposed})->Apply(sides);

}  // namespace
}  // namespace shardsim

BENCHMARK_MAIN();
