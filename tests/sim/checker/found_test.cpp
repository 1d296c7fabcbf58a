// Programs that the fuzzer once found wrong.

#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

void expect_passes(const std::string& text) {
  const ScenarioResult result = ScenarioRunner(builtin_ops(), {}).run(parse_scenario(text, builtin_ops()));
  EXPECT_EQ(result.status, Status::pass) << (result.failure ? result.failure->message : result.error);
}

TEST(Found, ArithmeticOnAPaddedExtremeDoesNotOverflow) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [4], dtype: int64, placements: [S(0)], values: [2, 1, -2, 0]}
  written: {shape: [4], dtype: int64, placements: [P(max)]}
program: |
  y = redistribute(x, [P(min)])
  add(view(y, [2, 2]), 1)
  add_(y, 1)
  abs(x, out=written)
  neg(written)
expect: {tensors: {y: {placements: [P(min)], values: [3, 2, -1, 1]}}}
)");
}

TEST(Found, AnOutTensorMayLoseTheDimThatItIsCutOn) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [1], values: [5]}
  y: {shape: [1], placements: [S(0)]}
program: _unsafe_view(x, [], out=y)
expect: {tensors: {y: {shape: [], values: [5]}}}
)");
}

}  // namespace
}  // namespace shardsim
