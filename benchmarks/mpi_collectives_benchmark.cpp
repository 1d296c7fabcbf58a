// Sets each redistribution beside the MPI collective with the same packing and allocation:
//
//     mpirun -np 2 build/benchmarks/mpi_collectives_benchmark
//
// The two take turns, and the counters give their median times. Sizes are those of the whole tensor.

#include <benchmark/benchmark.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "collectives/communicator.hpp"
#include "tensor/layout.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

constexpr int kProcesses = 2;
constexpr int64_t kRows = 16;

int count_of(const Tensor& tensor) { return static_cast<int>(tensor.numel()); }

Tensor all_gather(const Tensor& piece) {
  Tensor result = Tensor::empty({kRows, piece.size(1)}, DType::float32);
  MPI_Allgather(piece.data(), count_of(piece), MPI_FLOAT, result.data(), count_of(piece), MPI_FLOAT, MPI_COMM_WORLD);
  return result;
}

Tensor all_reduce(const Tensor& piece) {
  Tensor result = Tensor::empty(piece.shape(), DType::float32);
  MPI_Allreduce(piece.data(), result.data(), count_of(piece), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  return result;
}

Tensor reduce_scatter(const Tensor& piece) {
  Tensor result = Tensor::empty({kRows / kProcesses, piece.size(1)}, DType::float32);
  MPI_Reduce_scatter_block(piece.data(), result.data(), count_of(result), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  return result;
}

Tensor all_to_all(const Tensor& piece) {
  const int64_t rows = piece.size(0);
  const int64_t width = piece.size(1) / kProcesses;
  const Tensor packed = Tensor::empty({kRows, width}, DType::float32);
  for (int64_t row = 0; row < kRows; ++row) {
    const float* from = piece.data<float>() + (row % rows * kProcesses + row / rows) * width;
    std::memcpy(packed.data<float>() + row * width, from, width * sizeof(float));
  }
  Tensor result = Tensor::empty(packed.shape(), DType::float32);
  const int count = count_of(packed) / kProcesses;
  MPI_Alltoall(packed.data(), count, MPI_FLOAT, result.data(), count, MPI_FLOAT, MPI_COMM_WORLD);
  return result;
}

struct Pairing {
  const char* name;
  const char* from;
  const char* to;
  Tensor (*mpi)(const Tensor&);
};

constexpr Pairing kPairings[] = {{"all-gather", "S(0)", "R", all_gather},
                                 {"all-reduce", "P(sum)", "R", all_reduce},
                                 {"reduce-scatter", "P(sum)", "S(0)", reduce_scatter},
                                 {"all-to-all", "S(0)", "S(1)", all_to_all}};

double microseconds_of(FunctionRef<Tensor()> collective) {
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = std::chrono::steady_clock::now();
  benchmark::DoNotOptimize(collective());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void compare(benchmark::State& state, Transport* job, const Pairing& pairing) {
  const Shape shape{kRows, state.range(0) / kRows / item_size(DType::float32)};
  const TensorSpec source{Tensor::meta(shape, DType::float32), Mesh::of({kProcesses}), parse_placements(pairing.from)};
  const Placements target = parse_placements(pairing.to);
  const std::array ranks{job->process()};
  const Tensor piece = Tensor::iota(local_shape(shape, source.mesh, source.placements, ranks[0])).to(DType::float32);

  Communicator communicator(*job, {kProcesses, kProcesses});
  const auto ours = [&] { return communicator.redistribute(plan_redistribution(source, target), ranks, {piece})[0]; };
  const auto theirs = [&] { return pairing.mpi(piece); };
  const Tensor got = ours();
  if (!identical(got, theirs())) MPI_Abort(MPI_COMM_WORLD, 1);

  std::vector<double> our_times;
  std::vector<double> their_times;
  for ([[maybe_unused]] auto iteration : state) {
    our_times.push_back(microseconds_of(ours));
    their_times.push_back(microseconds_of(theirs));
  }
  state.counters["shardsim_us"] = median(our_times);
  state.counters["mpi_us"] = median(their_times);
  state.counters["ratio"] = median(our_times) / median(their_times);
}

class SilentReporter final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>&) override {}
};

}  // namespace
}  // namespace shardsim

int main(int argc, char** argv) {
  using namespace shardsim;
  const std::unique_ptr<Transport> job = job_transport();
  if (job->processes() != kProcesses) {
    std::fputs("run this benchmark under mpirun -np 2\n", stderr);
    return 2;
  }
  set_thread_count(1);
  for (const Pairing& pairing : kPairings) {
    for (int64_t bytes = 1 << 10; bytes <= 64 << 20; bytes *= 4) {
      // Both processes must make the same number of calls.
      benchmark::RegisterBenchmark(pairing.name, compare, job.get(), pairing)
          ->Arg(bytes)
          ->Iterations(std::clamp<int64_t>((256 << 20) / bytes, 11, 2001));
    }
  }
  benchmark::Initialize(&argc, argv);
  SilentReporter silent;
  benchmark::RunSpecifiedBenchmarks(job->process() == 0 ? nullptr : &silent);
  return 0;
}
