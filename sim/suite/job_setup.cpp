#include "sim/suite/job_setup.hpp"

#include <malloc.h>

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "collectives/together.hpp"
#include "sim/monitor/host.hpp"
#include "sim/report/terminal.hpp"
#include "tensor/error.hpp"
#include "tensor/parallel.hpp"
#include "tensor/random.hpp"

extern "C" {
char* openblas_get_corename();
void openblas_set_num_threads(int threads);
// Only an OpenBLAS with threads has this.
[[gnu::weak]] int blas_thread_shutdown_();
// Only an OpenBLAS that was built for several CPUs has these.
[[gnu::weak]] void gotoblas_dynamic_quit();
[[gnu::weak]] void gotoblas_dynamic_init();
}

namespace shardsim {
namespace {

/// Each needs the instructions of those before it.
constexpr std::string_view kKernelLadder[] = {"Prescott", "Nehalem", "Sandybridge", "Haswell", "SkylakeX"};

size_t rung_of(std::string_view kernel) {
  if (kernel == "Zen") kernel = "Haswell";
  if (kernel == "Cooperlake" || kernel == "SapphireRapids") kernel = "SkylakeX";
  const auto* const found = std::find(std::begin(kKernelLadder), std::end(kKernelLadder), kernel);
  return found == std::end(kKernelLadder) ? 0 : found - std::begin(kKernelLadder);
}

void switch_kernel(const std::string& kernel) {
  if (gotoblas_dynamic_quit == nullptr || gotoblas_dynamic_init == nullptr) return;
  setenv("OPENBLAS_CORETYPE", kernel.c_str(), 1);
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
}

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
  size_t lowest = std::size(kKernelLadder) - 1;
  for (const std::string& kernel : kernels) lowest = std::min(lowest, rung_of(kernel));
  return std::string(kKernelLadder[lowest]);
}

void tune_process() {
  // They are started when the library is loaded, and spin for work that never comes.
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
  // Each line frees tensors of the sizes that the next one needs; fresh pages would each cost a fault.
  constexpr int kLargestFromHeap = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_TRIM_THRESHOLD, 8 * kLargestFromHeap);
}

std::string agree_on_kernels(Transport& job) {
  if (job.processes() == 1) return "";
  const std::string kernel = common_kernel(share_with_all(job, openblas_get_corename()));
  if (kernel != openblas_get_corename()) switch_kernel(kernel);
  if (job.all_equal(mix(hash_text(openblas_get_corename()), has_fused_multiply_add() ? 1 : 0))) return "";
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
