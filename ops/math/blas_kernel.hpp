#pragma once

// Which of OpenBLAS's kernels multiplies matrices. The choice is made when the library is loaded.

#include <cstdint>
#include <string>
#include <string_view>

namespace shardsim::ops::math {

/// Each includes those before it.
enum class InstructionSet : uint8_t { baseline, sse4_2, avx, avx2, avx512 };

/// The widest that the processor and the operating system both support; `baseline` on other processors than x86-64.
InstructionSet host_instruction_set();
/// `baseline` for a kernel that is not known to use more.
InstructionSet instruction_set_of(std::string_view kernel);
std::string_view kernel_for(InstructionSet instructions);

/// The kernel that OpenBLAS `picked`, unless that leaves some of the host's instructions unused and the user has
/// `requested` none. OpenBLAS goes by model number, and gives a model that it does not know its oldest kernel.
std::string_view choose_kernel(std::string_view picked, InstructionSet host, std::string_view requested);

std::string current_kernel();
/// Does nothing if OpenBLAS was built for one processor. No other thread may be computing.
void switch_kernel(std::string_view kernel);

}  // namespace shardsim::ops::math
