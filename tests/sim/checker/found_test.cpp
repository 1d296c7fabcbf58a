// Programs that the fuzzer or the checker once found wrong.

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/checker/fuzz.hpp"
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

TEST(Found, AWriteMayNotGiveOneElementOfTheBaseTwoValues) {
  constexpr const char* kOverlapping = R"(
mesh: 2
tensors:
  x: {shape: [1, 2], values: [1, 2]}
  mask: {shape: [4], dtype: bool, values: [1, 0, 0, 0]}
program: |
  twice = view(expand(x, [2, 2]), [4])
)";
  expect_passes(
      fmt::format("{}  add_(twice, add(mask, 1))\nexpect: {{failure: {{kind: refused, line: 2}}}}", kOverlapping));
  expect_passes(fmt::format("{}  add_(twice, 1)\nexpect: {{tensors: {{x: {{values: [2, 3]}}}}}}", kOverlapping));
}

TEST(Found, AWriteReachesAPendingBaseThroughAViewThatRepeatsIt) {
  for (const char* pending : {"P(sum)", "P(avg)", "P(max)", "P(min)", "P(product)"}) {
    for (const char* other : {"R", "S(0)", pending}) {
      for (const char* written : {"repeats", "slice(repeats, 0, 3, 50)"}) {
        SCOPED_TRACE(fmt::format("{} of [{}, {}]", written, pending, other));
        expect_passes(fmt::format(R"yaml(
mesh: [2, 2]
tensors:
  x: {{shape: [8], placements: [{}, {}], values: [1, -2, 4, -8, -1, 2, -4, 8]}}
program: |
  repeats = view(expand(x, [7, 8]), [-1])
  abs_({})
expect: {{tensors: {{x: {{values: [1, 2, 4, 8, 1, 2, 4, 8]}}}}}}
)yaml",
                                  pending, other, written));
      }
    }
  }
}

TEST(Found, ADrawnProgramKnowsWhatItsRandomOpsWillGive) {
  const Registry& ops = builtin_ops();
  const ProgramGenerator generator(ops, {ops.find("rand_like"), ops.find("bernoulli_"), ops.find("native_dropout"),
                                         ops.find("shardsim.probability"), ops.find("remainder.Tensor")});
  for (int index = 0; index < 1500; ++index) {
    const Outcome outcome = fuzz_one(ops, generator, {.seed = 3}, index);
    EXPECT_EQ(outcome.row.status, Row::Status::pass) << outcome.text;
  }
}

TEST(Found, RoundingMayTakeAValuePastWhatAnOpAccepts) {
  ScenarioRunner runner(builtin_ops(), {});
  const auto blames_rounding = [&](const char* shift) {
    const Scenario scenario = parse_scenario(fmt::format(R"yaml(
mesh: 3
tensors:
  zeros: {{shape: [64], dtype: float64, placements: [P(sum)], values: [{}]}}
program: |
  p = add(div(zeros, 2.125), {})
  binary_cross_entropy(p, p)
)yaml",
                                                         fmt::join(std::vector<int>(64), ", "), shift),
                                             builtin_ops());
    const ScenarioResult result = runner.run(scenario);
    EXPECT_TRUE(result.failure && result.failure->kind == FailureKind::refused) << shift;
    return result.failure && is_refused_for_rounding(scenario, *result.failure, runner);
  };
  EXPECT_TRUE(blames_rounding("0"));
  EXPECT_FALSE(blames_rounding("2"));
}

TEST(Found, APendingNormMayLieFarFromOne) {
  for (const char* order : {"3", "40", "-40"}) {
    for (const char* range : {"[1e-9, 1e-8]", "[1e9, 1e10]"}) {
      expect_passes(fmt::format(R"yaml(
mesh: 3
tensors:
  x: {{shape: [64], dtype: float64, placements: [_NormP({})], range: {}}}
program: redistribute(x, [S(0)])
)yaml",
                                order, range));
    }
  }
}

TEST(Found, ALongFloat64SumOfEqualTermsRoundsOneWay) {
  expect_passes(R"(
mesh: 2
tensors:
  spike: {shape: [1], dtype: float64, values: [1]}
program: |
  x = redistribute(view(constant_pad_nd(spike, [5, 174]), [5, 6, 2, 3]), [S(2)])
  native_layer_norm(x, [5, 6, 2, 3], None, None, 1e-5)
)");
}

TEST(Found, AFloatResultOfIntegersMayComeFromCancellation) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [6], dtype: int64, placements: [S(0)], values: [-10, -2, -3, -1, -1, -3]}
program: logsumexp(x, [0], True)
)");
}

TEST(Found, EachStepOfADecompositionRounds) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [1, 4], placements: [S(1)], values: [-10.5, -28.5, -5.25, 0]}
program: logsumexp(x, [], True)
)");
}

TEST(Found, AWriteToAnAliasOutdatesWhatAPendingTensorWasReducedTo) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [6, 4], dtype: float64, placements: [P(sum)], range: [0, 4]}
program: |
  y = flatten(x, end_dim=-2)
  z = conj(y)
  floor_divide.out(y, -1, out=z)
  var_mean(y, [1, 0], correction=0, keepdim=True)
)");
}

TEST(Found, ALinearKernelMayCancelAtAnyScale) {
  expect_passes(R"(
mesh: 2
tensors:
  grad: {shape: [1, 1, 1, 1], placements: [P(avg)], locals: [[2], [-1.9999771]]}
  query: {shape: [1, 1, 1, 1], values: [0.0043945312]}
  key: {shape: [1, 1, 3, 1], values: [-0.109375, 0.0703125, 0.0390625]}
  value: {shape: [1, 1, 3, 1], values: [0, 0, 0]}
  out: {shape: [1, 1, 1, 1], values: [-3.4480096e32]}
  sums: {shape: [1, 1, 1], values: [0]}
program: |
  _scaled_dot_product_flash_attention_for_cpu_backward(grad, query, key, value, out, sums, 0.0, False, scale=0.70710678)
)");
}

TEST(Found, AKernelMayCancelWhateverItsInputsAre) {
  expect_passes(R"(
mesh: 2
tensors:
  grad: {shape: [1], dtype: float64, placements: [P(avg)], locals: [[1], [2]]}
  x: {shape: [1], dtype: float64, values: [1]}
  zero: {shape: [1], dtype: float64, values: [0]}
  rstd: {shape: [1], dtype: float64, values: [0.001]}
  weight: {shape: [1], dtype: float64, values: [3.7e20]}
program: native_layer_norm_backward(grad, x, [1], zero, rstd, weight, zero, [True, False, False])
)");
}

TEST(Found, AResizedOutTensorHasNoRepeatsAndNoGaps) {
  for (const char* source : {"expand(x, [2, 4, 3])", "unfold(x, 1, 2, 1)", "slice(x, 1, 0, 2)"}) {
    expect_passes(fmt::format(R"yaml(
mesh: 2
tensors:
  x: {{shape: [4, 3]}}
  out: {{shape: [0]}}
program: |
  fill.Scalar_out({}, 2.5, out=out)
  neg_(out)
  neg_(reshape(out, [-1]))
  total = amin(out)
expect: {{tensors: {{total: {{values: [2.5]}}}}}}
)yaml",
                              source));
  }
}

TEST(Found, AKernelsResultDoesNotRepeatElementsAsItsInputDoes) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [4, 3]}
  source: {shape: [4, 2, 2]}
program: cos_(slice_scatter(unfold(x, 1, 2, 1), source, start=0, end=4))
)");
}

TEST(Found, AResultKeepsTheRepeatsThatItsCallAsksFor) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [4, 3]}
program: neg_(new_empty_strided(x, [2, 3], [0, 1]))
expect: {failure: {kind: refused}}
)");
}

TEST(Found, AWriteReachesAPendingTensorThroughViewsThatRepeatItsElements) {
  constexpr std::pair<const char*, const char*> kWrites[] = {
      {"P(sum), P(sum)", "clamp_(view(unfold(y0, 0, 2, 1), [-1]), -1, 2)"},
      {"P(sum), S(0)", "fill_(unfold(expand(unsqueeze(y0, -1), [-1, -1, 3]), 0, 2, 1), 5)"},
      {"S(1), P(max)", "mul_(diagonal(unfold(reshape(unfold(y0, 0, 2, 1), [-1, 2]), 0, 2, 1)), 3)"}};
  for (const auto& [placements, line] : kWrites) {
    expect_passes(
        fmt::format("mesh: [2, 3]\ntensors: {{y0: {{shape: [4, 6], dtype: int64, placements: '{}'}}}}\nprogram: {}",
                    placements, line));
  }
}

TEST(Found, AnIntegerProductWrapsBeforeItIsCast) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [2], dtype: int64, placements: [S(0)], values: [4294967296, 4294967296]}
program: y = _to_copy(prod(x), dtype=torch.float64)
expect: {tensors: {y: {values: [0]}}}
)");
}

TEST(Found, AFactorOfAPendingProductMayUnderflow) {
  expect_passes(R"(
mesh: 2
tensors:
  x: {shape: [4], dtype: float16, placements: [S(0)], values: [0.0002, 0.0002, 100, 100]}
program: prod(x)
)");
}

}  // namespace
}  // namespace shardsim
