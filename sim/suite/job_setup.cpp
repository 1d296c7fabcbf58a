#include "sim/suite/job_setup.hpp"

#include <malloc.h>

#include <sched.h>

#include <algorithm>

#include "collectives/together.hpp"
#include "ops/math/blas_kernel.hpp"
#include "sim/monitor/host.hpp"
#include "sim/report/terminal.hpp"
#include "tensor/error.hpp"
#include "tensor/parallel.hpp"
#include "tensor/random.hpp"

extern "C" {
void openblas_set_num_threads(int threads);
// Only an OpenBLAS with threads has this.
[[gnu::weak]] int blas_thread_shutdown_();
}

namespace shardsim {
namespace {

/// The C library picks its `exp` and the like by this when it is loaded, and they round differently.
bool has_fused_multiply_add() {
#ifdef __x86_64__
  return __builtin_cpu_supports("fma") && __builtin_cpu_supports("avx2");
#else
  return true;
#endif
}

}  // namespace

std::string common_kernel(const std::vector<std::string>& kernels) {
  if (std::equal(kernels.begin() + 1, kernels.end(), kernels.begin())) return kernels.front();
  auto lowest = ops::math::InstructionSet::avx512;
  for (const std::string& kernel : kernels) lowest = std::min(lowest, ops::math::instruction_set_of(kernel));
  return std::string(ops::math::kernel_for(lowest));
}

void tune_process() {
  // A shared OpenBLAS starts threads when it is loaded, which spin for work that never comes.
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
  // Each line frees tensors of the sizes that the next one needs; fresh pages would each cost a fault.
  constexpr int kLargestFromHeap = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, 8 * kLargestFromHeap);
}

std::string agree_on_kernels(Transport& job) {
  if (job.processes() == 1) return "";
  ops::math::switch_kernel(common_kernel(share_with_all(job, ops::math::current_kernel())));
  if (job.all_equal(mix(hash_text(ops::math::current_kernel()), has_fused_multiply_add() ? 1 : 0))) return "";
  return "the hosts' CPUs round differently, so replicas may differ in their last bits; use hosts of one kind";
}

void share_cores(Transport& job, std::optional<int> threads) {
  if (job.processes() == 1) return;
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const Bytes own = monitor::machine_identity().append(reinterpret_cast<const char*>(&cores), sizeof cores);
  const std::vector<Bytes> all = share_with_all(job, own);
  const auto sharers = static_cast<int>(std::count(all.begin(), all.end(), own));
  set_thread_count(threads.value_or(std::max(thread_count() / sharers, 1)));
}

void prepare_job(Transport& job, std::optional<int> threads) {
  const std::string warning = agree_on_kernels(job);
  if (!warning.empty() && job.process() == 0) print_error(fmt::format("shardsim: {}\n", warning));
  share_cores(job, threads);
}

}  // namespace shardsim
