#include "tests/propagator/selection/support.hpp"

namespace shardsim::testing {
namespace {

using RuleFamilies = SelectionTest;
using GivenRules = SelectionTest;

TEST(RuleText, ReadsBackWhatItPrints) {
  for (const char* text : {"S(1), S(0) -> P(sum)", "_S(0, 2) -> P(avg) if even", "S(0) -> P(max), R if nonempty",
                           "S(0) -> S(0) if even and nonempty", "-> R", "S(0), S(0) ->"}) {
    EXPECT_EQ(to_string(parse_rule(text)), text);
  }
  EXPECT_EQ(to_string(parse_rule("Shard(dim=0),Replicate()->Partial()")), "S(0), R -> P(sum)");
}

TEST(RuleText, RejectsBadText) {
  for (const char* text : {"S(0)", "S(0) -> Q", "R -> R if", "R -> R if odd", "R -> R -> R", "R -> R if even or"}) {
    EXPECT_THROW(parse_rule(text), InvalidInput) << text;
  }
}

TEST(Casts, CommuteOnlyWhereNothingWrapsOrTruncates) {
  EXPECT_TRUE(cast_commutes(DType::float32, DType::float64, Reduction::sum));
  EXPECT_TRUE(cast_commutes(DType::int64, DType::float32, Reduction::sum));
  EXPECT_TRUE(cast_commutes(DType::int8, DType::int8, Reduction::sum));
  EXPECT_TRUE(cast_commutes(DType::uint8, DType::int32, Reduction::max));
  EXPECT_FALSE(cast_commutes(DType::float32, DType::int64, Reduction::sum));
  EXPECT_FALSE(cast_commutes(DType::int8, DType::int64, Reduction::sum));
  EXPECT_FALSE(cast_commutes(DType::boolean, DType::float32, Reduction::sum));
  EXPECT_FALSE(cast_commutes(DType::bfloat16, DType::float32, Reduction::sum));
  EXPECT_FALSE(cast_commutes(DType::int8, DType::uint8, Reduction::max));
  EXPECT_FALSE(cast_commutes(DType::float32, DType::boolean, Reduction::max));
  EXPECT_FALSE(cast_commutes(DType::int64, DType::float32, Reduction::avg));
}

TEST_F(RuleFamilies, APatternCutsEachLetter) {
  EXPECT_EQ(rules_of(query("t.mm", {2}, {{{4, 6}, "R"}, {{6, 8}, "R"}})),
            "S(0), R -> S(0); R, S(1) -> S(1); S(1), S(0) -> P(sum); P(sum), R -> P(sum); P(avg), R -> P(avg); "
            "R, P(sum) -> P(sum); R, P(avg) -> P(avg)");
}

TEST_F(RuleFamilies, ShardRulesTakeTheKindsThatInputsShow) {
  EXPECT_EQ(rules_of(query("t.square", {2}, {{{8}, "_S(0, 2)"}})), "S(0) -> S(0); _S(0, 2) -> _S(0, 2)");
  define("t::plain(Tensor a) -> Tensor").rules([](RuleSet& r) {
    r.add({{"a", Placement::shard(-1)}}, {Placement::shard(-1)}).plain_shards();
  });
  EXPECT_EQ(rules_of(query("t.plain", {2}, {{{3, 8}, "_S(1, 2)"}})), "S(1) -> S(1)");
}

TEST_F(RuleFamilies, ABroadcastDimStaysWhole) {
  const std::string rules = rules_of(query("t.add", {2}, {{{4, 1}, "R"}, {{6}, "R"}}));
  EXPECT_TRUE(rules.starts_with("S(0), R -> S(0); R, S(0) -> S(1); ")) << rules;
}

TEST_F(RuleFamilies, AConstantTermStopsSumsButNotAverages) {
  EXPECT_EQ(rules_of(query("t.add", {2}, {{{}, "R"}}, {1.5})), "P(avg) -> P(avg); P(max) -> P(max); P(min) -> P(min)");
  EXPECT_TRUE(contains(rules_of(query("t.add", {2}, {{{}, "R"}}, {0})), "P(sum) -> P(sum)"));
}

TEST_F(RuleFamilies, NarrowIntegersPassOnlyWhatWrapsAlike) {
  EXPECT_EQ(rules_of(query("t.add", {2}, {{{}, "R", DType::int8}, {{}, "R", DType::int8}})),
            "P(sum), P(sum) -> P(sum)");
  EXPECT_FALSE(contains(rules_of(query("t.add", {2}, {{{}, "R", DType::int8}, {{}, "R", DType::int64}})), "P(sum)"));
}

TEST_F(RuleFamilies, MovingKeepsTheReductionsThatKeepTheFill) {
  define("t::pad(Tensor a, Scalar fill) -> Tensor").rules([](RuleSet& r) { r.moves({"a"}, r.call().scalar("fill")); });
  EXPECT_EQ(rules_of(query("t.pad", {2}, {{{4}, "_NormP(2)"}}, {0})),
            "P(sum) -> P(sum); P(avg) -> P(avg); P(max) -> P(max); P(min) -> P(min); P(product) -> P(product); "
            "_NormP(2) -> _NormP(2)");
  EXPECT_EQ(rules_of(query("t.pad", {2}, {{{4}, "_NormP(2)"}}, {3})),
            "P(avg) -> P(avg); P(max) -> P(max); P(min) -> P(min)");
}

TEST_F(RuleFamilies, AReplicaNeverBecomesANorm) {
  define("t::pick(Tensor a, Tensor b) -> Tensor").rules([](RuleSet& r) { r.moves({"a", "b"}); });
  EXPECT_EQ(choose("t.pick", {2}, {{{4}, "_NormP(2)"}, {{4}, "R"}}), "[R] [R] -> [R]");
  EXPECT_EQ(choose("t.pick", {2}, {{{4}, "P(max)"}, {{4}, "R"}}), "[P(max)] [P(max)] -> [P(max)]");
}

TEST_F(GivenRules, AreUsedRightOrWrongAndWinTies) {
  registry.give_rules("t.square.default", {parse_rule("P(sum) -> P(avg)"), parse_rule("R -> P(max)")});
  const Decision decision = decide(query("t.square", {2}, {{{4}, "P(sum)", DType::int64}}));
  EXPECT_EQ(spell(decision), "[P(sum)] -> [P(avg)]");
  EXPECT_TRUE(decision.plain_kernel);
  EXPECT_EQ(choose("t.square", {2}, {{{4}, "R"}}), "[R] -> [P(max)]");
}

TEST_F(GivenRules, ApplyOnlyWhereTheyFit) {
  registry.give_rules("t.square.default", {parse_rule("S(1) -> S(1)")});
  EXPECT_EQ(choose("t.square", {2}, {{{4}, "S(0)"}}), "[R] -> [R]");
  registry.give_rules("t.add.default", {parse_rule("S(0) -> S(0)")});
  EXPECT_EQ(refusal_of(query("t.add", {2}, {{{4}, "R"}, {{4}, "R"}})),
            "t.add.default: this call has 2 tensor argument(s) and 1 result(s), but no given rule does; "
            "the first is 'S(0) -> S(0)'");
}

TEST_F(GivenRules, PlaceWrittenArgumentsAsTheyAreRead) {
  registry.define("t::step(Tensor a, Tensor(b!) state) -> Tensor").shapes([](const Call& c) { return c.tensors(); });
  registry.give_rules("t.step.default", {parse_rule("S(0), S(1) -> S(0)")});
  EXPECT_EQ(choose("t.step", {2}, {{{4, 4}, "S(0)"}, {{4, 4}, "S(1)"}}), "[S(0)] [S(1)] -> [S(0)] [S(1)]");
}

}  // namespace
}  // namespace shardsim::testing
