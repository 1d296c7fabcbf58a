#include "ops/math/blas_kernel.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

extern "C" {
char* openblas_get_corename();
// Its constructor, which may run after ours, and does its work only once. A shared OpenBLAS may hide it.
[[gnu::weak]] void gotoblas_init();
// Only an OpenBLAS that was built for several CPUs has these.
[[gnu::weak]] void gotoblas_dynamic_quit();
[[gnu::weak]] void gotoblas_dynamic_init();
}

namespace shardsim::ops::math {
namespace {

constexpr const char* kRequestVariable = "OPENBLAS_CORETYPE";

/// By instruction set.
constexpr std::string_view kKernels[] = {"Prescott", "Nehalem", "Sandybridge", "Haswell", "SkylakeX"};

std::optional<std::string> requested_kernel() {
  const char* name = std::getenv(kRequestVariable);
  return name != nullptr ? std::optional<std::string>(name) : std::nullopt;
}

// At load time no thread computes yet, and the command, the C++ API and Python all pass here.
[[gnu::constructor]] void choose_kernel_at_load() {
  if (gotoblas_init != nullptr) gotoblas_init();
  switch_kernel(choose_kernel(current_kernel(), host_instruction_set(), requested_kernel().value_or("")));
}

}  // namespace

InstructionSet host_instruction_set() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2")) return InstructionSet::baseline;
  if (!__builtin_cpu_supports("avx")) return InstructionSet::sse4_2;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return InstructionSet::avx;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("bmi2");
  return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::baseline;
#endif
}

InstructionSet instruction_set_of(std::string_view kernel) {
  if (kernel == "Zen") return InstructionSet::avx2;
  if (kernel == "Cooperlake" || kernel == "SapphireRapids") return InstructionSet::avx512;
  const auto* const found = std::find(std::begin(kKernels), std::end(kKernels), kernel);
  return found == std::end(kKernels) ? InstructionSet::baseline
                                     : static_cast<InstructionSet>(found - std::begin(kKernels));
}

std::string_view kernel_for(InstructionSet instructions) { return kKernels[static_cast<size_t>(instructions)]; }

std::string_view choose_kernel(std::string_view picked, InstructionSet host, std::string_view requested) {
  return requested.empty() && instruction_set_of(picked) < host ? kernel_for(host) : picked;
}

std::string current_kernel() { return openblas_get_corename(); }

void switch_kernel(std::string_view kernel) {
  if (gotoblas_dynamic_quit == nullptr || gotoblas_dynamic_init == nullptr || kernel == current_kernel()) return;
  const std::optional<std::string> requested = requested_kernel();
  setenv(kRequestVariable, std::string(kernel).c_str(), 1);
  gotoblas_dynamic_quit();
  gotoblas_dynamic_init();
  // Left there, it would bind NumPy's OpenBLAS and child processes too.
  if (requested) {
    setenv(kRequestVariable, requested->c_str(), 1);
  } else {
    unsetenv(kRequestVariable);
  }
}

}  // namespace shardsim::ops::math
