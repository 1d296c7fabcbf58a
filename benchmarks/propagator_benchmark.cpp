#include <benchmark/benchmark.h>

#include <algorithm>
#include <vector>

#include "ops/builtin.hpp"
#include "propagator/propagator.hpp"

namespace shardsim {
namespace {

Query query_of(std::string_view op, const Values& arguments, Tensors tensors, const Mesh& mesh,
               std::vector<Placements> placements) {
  Binding binding = builtin_ops().bind(op, arguments);
  return {Call(*binding.op, std::move(binding.arguments), std::move(tensors)), mesh, std::move(placements)};
}

/// The placement list with this number, when all lists of `R`, `S(0)` and `S(1)` are counted in order.
Placements numbered_placements(int64_t number, int axes) {
  Placements placements(static_cast<size_t>(axes));
  for (auto placement = placements.rbegin(); placement != placements.rend(); ++placement, number /= 3) {
    if (number % 3 > 0) *placement = Placement::shard(static_cast<int>(number % 3) - 1);
  }
  return placements;
}

/// `mm` of two 512 by 512 matrices on a mesh of 2s, under up to 81 pairs of placements.
///
/// Evenly spread pairs are the cases that DTensor is timed on. From four axes on they leave the second
/// matrix almost replicated, so `scattered` ones, in which both matrices vary, are harder.
std::vector<Query> matrix_products(int64_t mesh_axes, bool scattered = false) {
  constexpr int64_t kMaxPairs = 81;
  constexpr int64_t kLargePrime = 1'000'003;
  const auto axes = static_cast<int>(mesh_axes);
  const Mesh mesh = Mesh::of(std::vector(static_cast<size_t>(axes), 2));
  const Tensor matrix = Tensor::meta({512, 512}, DType::float32);
  int64_t lists = 1;
  for (int axis = 0; axis < axes; ++axis) lists *= 3;
  const int64_t pairs = lists * lists;
  const int64_t step = scattered ? kLargePrime : std::max<int64_t>(1, pairs / kMaxPairs);
  std::vector<Query> queries;
  for (int64_t index = 0; index < std::min(pairs, kMaxPairs); ++index) {
    const int64_t pair = index * step % pairs;
    queries.push_back(query_of("aten.mm.default", {TensorRef{0}, TensorRef{1}}, {matrix, matrix}, mesh,
                               {numbered_placements(pair / lists, axes), numbered_placements(pair % lists, axes)}));
  }
  return queries;
}

void uncached_mm(benchmark::State& state, bool scattered) {
  const std::vector<Query> queries = matrix_products(state.range(0), scattered);
  Propagator propagator(builtin_ops());
  while (state.KeepRunningBatch(std::ssize(queries))) {
    for (const Query& query : queries) benchmark::DoNotOptimize(propagator.propagate_uncached(query));
  }
}
BENCHMARK_CAPTURE(uncached_mm, spread, false)->ArgName("axes")->DenseRange(1, 4)->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(uncached_mm, scattered, true)->ArgName("axes")->Arg(4)->Arg(6)->Unit(benchmark::kMicrosecond);

void cached_mm(benchmark::State& state) {
  const std::vector<Query> queries = matrix_products(state.range(0));
  Propagator propagator(builtin_ops());
  for (const Query& query : queries) propagator.propagate(query);
  while (state.KeepRunningBatch(std::ssize(queries))) {
    for (const Query& query : queries) benchmark::DoNotOptimize(propagator.propagate(query));
  }
}
BENCHMARK(cached_mm)->ArgName("axes")->DenseRange(1, 4)->Unit(benchmark::kNanosecond);

/// The tensors differ in length and in placements, so no two neighbours share their costs.
void uncached_cat(benchmark::State& state) {
  const auto axes = static_cast<int>(state.range(1));
  Values list;
  Tensors tensors;
  std::vector<Placements> placements;
  for (int index = 0; index < state.range(0); ++index) {
    list.emplace_back(TensorRef{index});
    tensors.push_back(Tensor::meta({8 + index, 64, 64}, DType::float32));
    placements.push_back(numbered_placements(index, axes));
  }
  const Query query = query_of("aten.cat.default", {Value::list(list)}, tensors,
                               Mesh::of(std::vector(static_cast<size_t>(axes), 2)), placements);
  Propagator propagator(builtin_ops());
  while (state.KeepRunning()) benchmark::DoNotOptimize(propagator.propagate_uncached(query));
}
BENCHMARK(uncached_cat)
    ->ArgNames({"tensors", "axes"})
    ->ArgsProduct({{100, 1000}, {2, 6}})
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace shardsim

BENCHMARK_MAIN();
