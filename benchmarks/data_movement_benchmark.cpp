// The data-moving kernels of a transformer step beside a plain copy, and the choice of a view's placements.

#include <benchmark/benchmark.h>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"
#include "propagator/propagator.hpp"

namespace shardsim {
namespace {

constexpr int64_t kTokens = 2048;
constexpr int64_t kHeads = 8;
constexpr int64_t kHeadSize = 64;
constexpr int64_t kWidth = kHeads * kHeadSize;

constexpr TensorRef kFirst{0};
constexpr TensorRef kSecond{1};

Tensor ones(const Shape& shape) { return Tensor::full(shape, 1, DType::float32); }

Tensor shuffled_tokens() { return Tensor::of_integers({kTokens}, Random(1).permutation(kTokens)); }

Call call_of(const char* op, const Values& arguments, const Tensors& tensors) {
  const Binding binding = builtin_ops().bind(op, arguments);
  return {*binding.op, binding.arguments, tensors};
}

/// Every case writes as many bytes, so their times compare directly.
void kernel(benchmark::State& state, const Call& call) {
  for (auto _ : state) benchmark::DoNotOptimize(evaluate(builtin_ops(), call));
  state.SetBytesProcessed(state.iterations() * kTokens * kWidth * item_size(DType::float32));
}

BENCHMARK_CAPTURE(kernel, plain_copy, call_of("clone", {kFirst}, {ones({kTokens, kWidth})}));
BENCHMARK_CAPTURE(kernel, clone_of_swapped_heads,
                  call_of("clone", {kFirst}, {ones({kHeads, kTokens, kHeadSize}).transpose(0, 1)}));
BENCHMARK_CAPTURE(kernel, clone_of_transposed_heads,
                  call_of("clone", {kFirst}, {ones({kHeads, kHeadSize, kTokens}).transpose(1, 2)}));
BENCHMARK_CAPTURE(kernel, cat_of_half_heads,
                  call_of("cat", {Value::list({kFirst, kSecond}), -1},
                          {ones({kHeads, kTokens, kHeadSize / 2}), ones({kHeads, kTokens, kHeadSize / 2})}));
BENCHMARK_CAPTURE(kernel, slice_backward,
                  call_of("slice_backward", {kFirst, Shape{kHeads, kTokens, kHeadSize}, 2, 0, kHeadSize / 2, 1},
                          {ones({kHeads, kTokens, kHeadSize / 2})}));
BENCHMARK_CAPTURE(kernel, embedding,
                  call_of("embedding", {kFirst, kSecond}, {ones({kTokens, kWidth}), shuffled_tokens()}));
BENCHMARK_CAPTURE(kernel, embedding_backward,
                  call_of("embedding_dense_backward", {kFirst, kSecond, kTokens, -1, false},
                          {ones({kTokens, kWidth}), shuffled_tokens()}));

void view_uncached(benchmark::State& state, const Shape& to, const std::vector<int>& mesh, const char* placements) {
  const Call call = call_of("view", {kFirst, to}, {Tensor::meta({24, 40, 64}, DType::float32)});
  const Query query{call, Mesh::of(mesh), {parse_placements(placements)}};
  Propagator propagator(builtin_ops());
  for (auto _ : state) benchmark::DoNotOptimize(propagator.propagate_uncached(query));
}

BENCHMARK_CAPTURE(view_uncached, staying_2d, Shape{960, 8, 8}, {2, 4}, "S(0), S(1)");
BENCHMARK_CAPTURE(view_uncached, moving_2d, Shape{64, 40, 24}, {2, 4}, "S(1), S(2)");
BENCHMARK_CAPTURE(view_uncached, moving_6d, Shape{64, 40, 24}, {2, 2, 2, 2, 2, 2}, "S(1), S(2), S(0), S(1), S(2), R");

}  // namespace
}  // namespace shardsim

BENCHMARK_MAIN();
