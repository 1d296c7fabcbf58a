// How planning and running a redistribution in one process grow with the number of ranks.

#include <benchmark/benchmark.h>

#include <numeric>

#include "collectives/communicator.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// The arguments are the sizes of the mesh's two axes.
TensorSpec source_for(const benchmark::State& state, const Shape& shape, const char* placements) {
  const Mesh mesh = Mesh::of({static_cast<int>(state.range(0)), static_cast<int>(state.range(1))});
  return {Tensor::meta(shape, DType::float32), mesh, parse_placements(placements)};
}

/// Each iteration starts a new communicator, so that it pays for its schedule.
void run(benchmark::State& state, const char* from, const char* to) {
  const int64_t count = state.range(0) * state.range(1);
  const bool pending = has_partial(parse_placements(from));
  const TensorSpec source = source_for(state, {pending ? 16 : count, 4}, from);
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  Tensors pieces;
  for (const int rank : ranks) {
    pieces.push_back(
        Tensor::full(local_shape(source.meta.shape(), source.mesh, source.placements, rank), rank, DType::float32));
  }
  const Placements target = parse_placements(to);
  const auto transport = single_process_transport();
  for ([[maybe_unused]] auto iteration : state) {
    Communicator communicator(*transport, {source.mesh.size(), 1});
    benchmark::DoNotOptimize(communicator.redistribute(plan_redistribution(source, target), ranks, pieces));
  }
  state.counters["per_rank"] = {static_cast<double>(count),
                                benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

void cost(benchmark::State& state, int64_t size, const char* from, const char* to) {
  const TensorSpec source = source_for(state, {size, size}, from);
  const Placements target = parse_placements(to);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(redistribution_cost(source, target));
}

void lines_and_squares(benchmark::internal::Benchmark* benchmark) {
  for (const int side : {2, 8, 32, 128}) benchmark->Args({1, side * side})->Args({side, side});
}

void squares(benchmark::internal::Benchmark* benchmark) {
  for (const int side : {2, 8, 128}) benchmark->Args({side, side});
}

BENCHMARK_CAPTURE(run, all_gather, "S(0) S(0)", "R R")->Apply(lines_and_squares);
BENCHMARK_CAPTURE(run, all_reduce, "S(1) P", "S(1) R")->Apply(lines_and_squares);
BENCHMARK_CAPTURE(run, reduce_scatter, "P P", "S(0) S(0)")->Apply(lines_and_squares);
BENCHMARK_CAPTURE(run, all_to_all, "S(0) S(0)", "S(1) S(1)")->Apply(lines_and_squares);

BENCHMARK_CAPTURE(cost, all_reduce, 1 << 14, "R P", "R R")->Apply(squares);
BENCHMARK_CAPTURE(cost, all_to_all, 1 << 14, "R S(0)", "R S(1)")->Apply(squares);
BENCHMARK_CAPTURE(cost, outer_gather, 1 << 14, "S(0) S(0)", "R S(0)")->Apply(squares);
BENCHMARK_CAPTURE(cost, outer_cut, 1 << 14, "R S(0)", "S(0) S(0)")->Apply(squares);
BENCHMARK_CAPTURE(cost, swap, 1 << 14, "S(0) S(1)", "S(1) S(0)")->Apply(squares);
BENCHMARK_CAPTURE(cost, uneven_strided, 50257, "_S(0, 3) S(0)", "S(0) S(1)")->Apply(squares);

}  // namespace
}  // namespace shardsim

BENCHMARK_MAIN();
