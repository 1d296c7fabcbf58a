// Wrong rules that ordinary values, small tensors or few ranks would hide, and right rules that they would refute.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "sim/checker/discover.hpp"
#include "sim/checker/inputs.hpp"
#include "tests/sim/checker/support.hpp"

namespace shardsim {
namespace {

Verdict verdict_on(const std::string& text, const std::string& rule, uint64_t seed) {
  const RuleFile file = rule_file(text);
  const CheckOptions options{.seed = seed, .meshes = file.meshes, .shrink = false};
  return check_rules(*file.registry, file.examples(seed, 1), {parse_rule(rule)}, options)[0].verdict;
}

struct BodyClaim {
  const char* body;
  const char* dtype;
  const char* rule;
};

void expect_all(const std::vector<BodyClaim>& claims, Verdict expected) {
  for (const BodyClaim& claim : claims) {
    const std::string text = fmt::format(
        "ops:\n"
        "  - {{schema: 'my::cap(Tensor a) -> Tensor', body: 'return clamp(a, None, 57344)'}}\n"
        "  - {{schema: 'my::f(Tensor a) -> Tensor', body: 'return {}'}}\n"
        "tensors: {{a: {{shape: [6, 6], dtype: {}}}}}\ncall: my.f(a)",
        claim.body, claim.dtype);
    EXPECT_EQ(to_string(verdict_on(text, claim.rule, 1)), to_string(expected))
        << claim.body << " in " << claim.dtype << ": " << claim.rule;
  }
}

TEST(Magnitudes, ConstantsOfAnySizeRefuteWrongRules) {
  expect_all({{"clamp(a, -3e30, 3e30)", "float32", "P(sum) -> P(sum)"},
              {"clamp(a, -1e200, 1e200)", "float64", "P(sum) -> P(sum)"},
              {"clamp(a, -30000, 30000)", "float16", "P(avg) -> P(avg)"},
              {"hardtanh(mul(a, 1e-5), -240, 240)", "bfloat16", "P(sum) -> P(sum)"},
              {"neg(my.cap(a))", "float32", "P(sum) -> P(sum)"},
              {"where(gt(abs(a), 1e-7), a, zeros_like(a))", "float32", "P(sum) -> P(sum)"},
              {"masked_fill(a, eq(a, 50256), 0)", "int64", "P(max) -> P(max)"},
              {"masked_fill(a, eq(add(a, 7), 32000), 0)", "int32", "P(max) -> P(max)"},
              {"remainder(add(a, 4294967296), 8589934592)", "int64", "P(max) -> P(max)"},
              {"add(a, triu(full_like(a, -inf), 1))", "float32", "S(1) -> S(1)"},
              {"log(tril(ones_like(a)))", "float32", "S(0) -> S(0)"},
              {"mul(relu(a), 1e-20)", "float32", "P(sum) -> P(sum)"},
              {"eq(a, amax(a, [1], True))", "float64", "S(1) -> S(1)"}},
             Verdict::refuted);
}

TEST(Magnitudes, ATinyThresholdIsFoundUnderEverySeed) {
  const std::string text =
      "ops: [{schema: 'my::f(Tensor a) -> Tensor', body: 'return where(gt(abs(a), 1e-7), a, zeros_like(a))'}]\n"
      "tensors: {a: {shape: [6, 6]}}\ncall: my.f(a)";
  for (uint64_t seed = 0; seed < 50; ++seed)
    EXPECT_EQ(to_string(verdict_on(text, "P(sum) -> P(sum)", seed)), "refuted") << "seed " << seed;
}

TEST(Magnitudes, UnderflowOnManyRanksRefutesNothing) {
  const std::string text =
      "mesh: [1024]\ntensors: {a: &t {shape: [4, 1], dtype: float16, range: [-0.001, 0.001]}, b: *t}\ncall: mul(a, b)";
  for (const uint64_t seed : {29, 39, 79}) EXPECT_EQ(to_string(verdict_on(text, "P(sum), R -> P(sum)", seed)), "holds");
  EXPECT_EQ(to_string(verdict_on(text, "P(sum), P(sum) -> P(sum)", 0)), "refuted");
}

TEST(Magnitudes, RoundingOverflowAndCancellationRefuteNothing) {
  expect_all({{"mul(a, 1e30)", "float32", "P(sum) -> P(sum)"},
              {"mul(a, 1e300)", "float64", "P(sum) -> P(sum)"},
              {"div(mul(a, 60000), 60000)", "float16", "P(sum) -> P(sum)"},
              {"mul(a, 1000000007)", "int64", "P(max) -> P(max)"},
              {"exp(a)", "float32", "P(max) -> P(max)"},
              {"_to_copy(a, dtype=torch.int64)", "float32", "P(min) -> P(min)"},
              {"mul(_to_copy(a, dtype=torch.int32), 1.0)", "float32", "P(max) -> P(max)"},
              {"_to_copy(_to_copy(a, dtype=torch.bfloat16), dtype=torch.float32)", "float32", "P(sum) -> P(sum)"},
              {"sub(mul(a, 0.3), add(mul(a, 0.1), mul(a, 0.2)))", "float64", "P(sum) -> P(sum)"},
              {"mul(sum(sub(a, mean(a, [0], True)), [0]), 1e9)", "float32", "P(avg) -> P(avg)"},
              {"sub(sum(div(a, 3)), div(sum(a), 3))", "bfloat16", "S(0) -> P(sum)"},
              {"sub(add(a, 1e6), 1e6)", "float32", "P(avg) -> P(avg)"},
              {"masked_fill(a, gt(triu(ones_like(a), 1), 0), -inf)", "float32", "P(sum) -> P(sum)"},
              {"log(a)", "float32", "S(0) -> S(0)"}},
             Verdict::holds);
}

TEST(Magnitudes, AMeshIsAddedWhereAllOthersDivideASize) {
  const std::string text = "tensors: {a: {shape: [60, 2]}}\ncall: mean(a)";
  EXPECT_EQ(verdict_on(text, "S(0) -> P(avg) if nonempty", 0), Verdict::refuted);
  EXPECT_EQ(verdict_on(text, "S(0) -> P(avg) if even", 0), Verdict::holds);
}

TEST(Magnitudes, PiecesThatDoNotFitRefuteARuleOnTinyValuesToo) {
  const char* text = "mesh: [4]\ntensors: {a: &t {shape: [12, 3], range: [-1e-5, 1e-5]}, b: *t}\ncall: maximum(a, b)";
  EXPECT_EQ(verdict_on(text, "R, S(0) -> P(min)", 0), Verdict::refuted);
}

TEST(Magnitudes, AZeroIsReallySplitOnManyRanksInLowPrecision) {
  const Tensor zero = Tensor::zeros({}, DType::bfloat16);
  for (uint64_t key = 0; key < 20; ++key) {
    double sum = 0;
    double size = 0;
    for (const Tensor& term : draw_terms(zero, Mesh::of({4096}), {Placement::partial()}, {-1e38, 1e38}, key)) {
      sum += term.at(0).to_double();
      size += std::abs(term.at(0).to_double());
    }
    EXPECT_EQ(sum, 0);
    EXPECT_GT(size, 0);
  }
}

TEST(Magnitudes, APieceThatOverflowsOnOrdinaryValuesRefutesNothing) {
  const char* text =
      "tensors: {g: &t {shape: [1, 2, 3, 2]}, q: *t, k: *t, v: *t, out: *t, sums: {shape: [1, 2, 3]}}\n"
      "call: _scaled_dot_product_flash_attention_for_cpu_backward(g, q, k, v, out, sums, 0.0, False)";
  for (uint64_t seed = 0; seed < 6; ++seed)
    EXPECT_EQ(verdict_on(text, "P(sum), R, R, R, R, R -> P(sum), P(sum), P(sum)", seed), Verdict::holds);
}

TEST(Magnitudes, ComplexValuesAndBitsAreSplitToo) {
  const auto verdict = [](const char* dtype, const char* call, const char* rule) {
    const char* ops = "ops: [{schema: 'my::same(Tensor a) -> Tensor', body: return a}]";
    return verdict_on(fmt::format("{}\ntensors: {{a: {{shape: [4], dtype: {}}}}}\ncall: {}", ops, dtype, call), rule,
                      0);
  };
  EXPECT_EQ(verdict("complex64", "my.same(a)", "P(sum) -> P(sum)"), Verdict::holds);
  EXPECT_EQ(verdict("complex64", "my.same(a)", "P(sum) -> P(avg)"), Verdict::refuted);
  EXPECT_EQ(verdict("int32", "bitwise_not(a)", "P(band) -> P(bor)"), Verdict::holds);
  EXPECT_EQ(verdict("int32", "bitwise_not(a)", "P(bxor) -> P(bxor)"), Verdict::refuted);
  EXPECT_EQ(verdict("uint8", "clone(a)", "P(bor) -> P(max)"), Verdict::refuted);
}

TEST(Discover, ListsNothingAsMissingThatAStrongerRuleImplies) {
  const RuleFile file = rule_file(
      "ops: [{schema: 'my::f(Tensor a) -> Tensor', body: 'return mul(a, 0)', rules: ['S(0) -> S(0)']}]\n"
      "tensors: {a: {shape: [4]}}\ncall: my.f(a)");
  const Discovery found = discover(*file.registry, file.examples(0, 1), {});
  const auto lists = [](const Rules& rules, const char* rule) {
    return std::count(rules.begin(), rules.end(), parse_rule(rule)) == 1;
  };
  EXPECT_TRUE(lists(found.rules, "P(sum) -> P(max)"));
  EXPECT_FALSE(lists(found.missing, "P(sum) -> P(max)"));
  EXPECT_TRUE(lists(found.missing, "P(sum) -> R"));
}

/// A call with a right rule, and a rule that is wrong for every size, range and number of ranks drawn below.
struct Twins {
  const char* call;
  const char* right;
  const char* wrong;
};

constexpr Twins kTwins[] = {
    {"sum(a)", "S(0) -> P(sum)", "S(0) -> P(avg)"},
    {"sum(a, [0])", "P(sum) -> P(sum)", "P(max) -> P(max)"},
    {"mean(a)", "P(avg) -> P(avg)", "S(0) -> P(sum)"},
    {"amax(a, [0, 1])", "S(0) -> P(max)", "S(0) -> P(min)"},
    {"amin(a, [0])", "P(min) -> P(min)", "S(0) -> P(avg)"},
    {"neg(a)", "P(max) -> P(min)", "P(max) -> P(max)"},
    {"neg(a)", "P(sum) -> P(sum)", "P(sum) -> P(avg)"},
    {"relu(a)", "P(max) -> P(max)", "P(sum) -> P(sum)"},
    {"abs(a)", "S(0) -> S(0)", "P(avg) -> P(avg)"},
    {"add(a, b)", "P(avg), R -> P(avg)", "P(sum), R -> P(sum)"},
    {"mul(a, b)", "P(sum), R -> P(sum)", "P(sum), P(sum) -> P(sum)"},
    {"cumsum(a, 0)", "P(sum) -> P(sum)", "S(0) -> S(0)"},
    {"any(a)", "S(0) -> P(max)", "P(sum) -> P(max)"},
    {"linalg_vector_norm(a)", "S(0) -> _NormP(2)", "S(0) -> P(sum)"},
};

TEST(Mutation, NoDtypeMagnitudeSizeOrMeshHidesAWrongRule) {
  const char* asked = std::getenv("SHARDSIM_MUTANTS");
  const int mutants = asked != nullptr ? std::atoi(asked) : 12;
  Random random(2);
  int counts[3] = {};
  for (int made = 0; made < mutants; ++made) {
    const Twins& twins = kTwins[made % std::size(kTwins)];
    const std::string dtype = random.pick<const char*>({"float16", "bfloat16", "float32", "float64"});
    const int64_t ranks = random.pick<int64_t>({2, 3, 8, 64, 1024, asked != nullptr ? 4096 : 5});
    const int64_t rows = ranks * (ranks <= 8 ? random.pick<int64_t>({1, 16, 512}) : 1);
    const int64_t columns = ranks <= 64 ? 3 : 1;
    const double reach = random.pick<double>({0, 1e-3, 1, 300, dtype == "float16" ? 8 : 1e12});
    const std::string range = reach == 0 ? "" : fmt::format(", range: [-{0}, {0}]", reach);
    const auto file_for = [&](const char* rule) {
      // Where no rule cuts it, every rank holds the whole tensor.
      const int64_t length = rule[0] == 'S' || ranks <= 64 ? rows : 4;
      return fmt::format("mesh: [{}]\ntensors: {{a: &t {{shape: [{}, {}], dtype: {}{}}}, b: *t}}\ncall: {}", ranks,
                         length, columns, dtype, range, twins.call);
    };
    const Verdict verdict = verdict_on(file_for(twins.wrong), twins.wrong, random.bits());
    ++counts[static_cast<int>(verdict)];
    EXPECT_NE(verdict, Verdict::holds) << file_for(twins.wrong) << "\n" << twins.wrong;
    EXPECT_NE(verdict_on(file_for(twins.right), twins.right, random.bits()), Verdict::refuted)
        << file_for(twins.right) << "\n"
        << twins.right;
  }
  std::printf("%d mutants: %d refuted, %d missed, %d untested\n", mutants, counts[1], counts[0], counts[2]);
}

}  // namespace
}  // namespace shardsim
