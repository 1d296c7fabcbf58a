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

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

/// Left there, the setting would bind NumPy's OpenBLAS and child processes too.
void call_with_variable(void (*function)(), const char* name, const std::string& value) {
  const std::optional<std::string> before = variable(name);
  setenv(name, value.c_str(), 1);
  function();
  if (before) {
    setenv(name, before->c_str(), 1);
  } else {
    unsetenv(name);
  }
}

// At load time no thread computes yet, and the command, the C++ API and Python all pass here.
[[gnu::constructor]] void choose_kernel_at_load() {
  // It would start a thread for each core, and we use none of them.
  if (gotoblas_init != nullptr) call_with_variable(gotoblas_init, "OPENBLAS_NUM_THREADS", "1");
  switch_kernel(choose_kernel(current_kernel(), host_instruction_set(), variable(kRequestVariable).value_or("")));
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
  gotoblas_dynamic_quit();
  call_with_variable(gotoblas_dynamic_init, kRequestVariable, std::string(kernel));
}

}  // namespace shardsim::ops::math
