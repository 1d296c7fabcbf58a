#include "ops/math/blas_kernel.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

namespace shardsim::ops::math {
namespace {

using enum InstructionSet;

TEST(BlasKernel, AnUnknownProcessorGetsThatOfItsInstructions) {
  EXPECT_EQ(choose_kernel("Prescott", avx512, ""), "SkylakeX");
  EXPECT_EQ(choose_kernel("Prescott", avx2, ""), "Haswell");
  EXPECT_EQ(choose_kernel("Prescott", avx, ""), "Sandybridge");
  EXPECT_EQ(choose_kernel("Prescott", sse4_2, ""), "Nehalem");
  EXPECT_EQ(choose_kernel("Zen", avx512, ""), "SkylakeX");
}

TEST(BlasKernel, OneThatUsesAllInstructionsStays) {
  EXPECT_EQ(choose_kernel("Zen", avx2, ""), "Zen");
  EXPECT_EQ(choose_kernel("Cooperlake", avx512, ""), "Cooperlake");
  EXPECT_EQ(choose_kernel("Core2", baseline, ""), "Core2");
  EXPECT_EQ(choose_kernel("neoversen1", baseline, ""), "neoversen1");
}

TEST(BlasKernel, TheUsersRequestStands) { EXPECT_EQ(choose_kernel("Nehalem", avx512, "nehalem"), "Nehalem"); }

TEST(BlasKernel, IsChosenAtLoadAndSwitchedWithoutATraceInTheEnvironment) {
  if (std::getenv("OPENBLAS_CORETYPE") != nullptr || host_instruction_set() == baseline) GTEST_SKIP();
  const std::string chosen = current_kernel();
  EXPECT_EQ(instruction_set_of(chosen), host_instruction_set());
  switch_kernel("Nehalem");
  EXPECT_EQ(current_kernel(), "Nehalem");
  EXPECT_EQ(std::getenv("OPENBLAS_CORETYPE"), nullptr);
  switch_kernel(chosen);
}

}  // namespace
}  // namespace shardsim::ops::math
