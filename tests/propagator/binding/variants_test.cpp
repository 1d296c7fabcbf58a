#include <gtest/gtest.h>

#include <atomic>

#include "ops/builtin.hpp"
#include "ops/families.hpp"
#include "propagator/tracer.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// A new base op with a relative of each kind, none of which has a kernel or a rule.
class Variants : public testing::Test {
 protected:
  Variants() {
    registry_.define("aten::triple(Tensor self) -> Tensor")
        .decomposition([](const TracedCall& call) { return std::vector{call.input("self") * 3}; })
        .rules([](RuleSet& rules) { rules.elementwise().linear({"self"}); });
    registry_.define("aten::drain(Tensor self, Tensor(a!) store) -> Tensor")
        .decomposition([](const TracedCall& call) {
          return std::vector{call.input("self") + call.input("store"), call.input("store") * 0.5};
        })
        .rules([](RuleSet& rules) { rules.elementwise(); });
    for (const char* schema :
         {"aten::triple_(Tensor(a!) self) -> Tensor(a!)",
          "aten::triple.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)",
          "aten::drain_functional(Tensor self, Tensor store) -> (Tensor, Tensor store_out)",
          "aten::_foreach_triple(Tensor[] self) -> Tensor[]", "aten::_foreach_triple_(Tensor(a!)[] self) -> ()"}) {
      registry_.declare(schema);
    }
    registry_.derive_variants();
  }

  /// Runs one line on `a` and `b`, which are sharded, and `p`, which is pending.
  static ScenarioResult run(const Registry& registry, const std::string& line, const std::string& expected) {
    const std::string text = R"(
mesh: 2
tensors:
  a: {shape: [3], placements: [S(0)], values: [1, 2, 3]}
  b: {shape: [3], placements: [S(0)], values: [4, 6, 8]}
  p: {shape: [2], placements: [P(sum)], locals: [[3, 1], [-2, -2]]}
program: ")" + line + "\"\nexpect: {tensors: {" +
                             expected + "}}\n";
    return ScenarioRunner(registry, {}).run(parse_scenario(text, registry));
  }

  static void expect_free(const Registry& registry, const std::string& line, const std::string& expected) {
    const ScenarioResult result = run(registry, line, expected);
    EXPECT_EQ(result.status, Status::pass) << line << ": " << (result.failure ? result.failure->message : result.error);
    EXPECT_EQ(result.traffic, 0) << line;
  }

  Registry registry_{&builtin_ops()};
};

TEST_F(Variants, AllFourKindsWorkWithNoRuleOfTheirOwn) {
  EXPECT_EQ(registry_.find("triple_")->origin, Origin::inplace);
  EXPECT_EQ(registry_.find("triple.out")->origin, Origin::out);
  EXPECT_EQ(registry_.find("drain_functional")->origin, Origin::functional);
  EXPECT_EQ(registry_.find("_foreach_triple")->base, registry_.find("triple"));

  expect_free(registry_, "triple_(p)", "p: {placements: [P(sum)], values: [3, -3]}");
  expect_free(registry_, "triple(a, out=b)", "a: {values: [1, 2, 3]}, b: {placements: [S(0)], values: [3, 6, 9]}");
  expect_free(registry_, "y = drain(a, b)", "y: {values: [5, 8, 11]}, b: {values: [2, 3, 4]}");
  expect_free(registry_, "y, c = drain_functional(a, b)",
              "b: {values: [4, 6, 8]}, c: {placements: [S(0)], values: [2, 3, 4]}");
  expect_free(registry_, "y, q = _foreach_triple([a, p])", "y: {values: [3, 6, 9]}, q: {placements: [P(sum)]}");
  expect_free(registry_, "_foreach_triple_([a, p])", "a: {values: [3, 6, 9]}, p: {values: [3, -3]}");
}

TEST_F(Variants, AHandRegistrationWins) {
  Registry child(&registry_);
  child.define("aten::triple_(Tensor(a!) self) -> Tensor(a!)")
      .decomposition([](const TracedCall& call) { return std::vector{call.input("self") * 30}; })
      .rules([](RuleSet& rules) { rules.elementwise(); });
  child.declare("aten::triple_(Tensor(a!) self) -> Tensor(a!)");
  child.give_rules("triple", {});
  child.derive_variants();
  EXPECT_EQ(child.find("triple_")->origin, Origin::manual);
  expect_free(child, "triple_(a)", "a: {values: [30, 60, 90]}");
}

TEST_F(Variants, FollowTheirBaseInAChildAndLeaveTheParentAlone) {
  Registry child(&registry_);
  child.give_rules("triple", {parse_rule("P(sum) -> P(max)")});
  EXPECT_EQ(run(child, "q, = _foreach_triple([p])", "").status, Status::fail);
  EXPECT_EQ(run(registry_, "q, = _foreach_triple([p])", "").status, Status::pass);
  EXPECT_EQ(child.ops().size(), registry_.ops().size());
}

TEST_F(Variants, RulesGivenForAVariantApplyToItAlone) {
  Registry child(&builtin_ops());
  child.give_rules("relu_", {parse_rule("P(sum) -> P(sum)")});
  child.give_rules("neg.out", {parse_rule("S(0), S(0) -> S(0)")});
  EXPECT_EQ(run(child, "relu_(p)", "").status, Status::fail);
  EXPECT_EQ(run(child, "y = relu(p)", "").status, Status::pass);
  expect_free(child, "neg(a, out=b)", "b: {values: [-1, -2, -3]}");
}

TEST_F(Variants, ASecondRegistrationMustSayThatItReplaces) {
  EXPECT_THROW(registry_.define("aten::triple(Tensor self) -> Tensor"), InvalidInput);
  EXPECT_THROW(registry_.strategy_for({"triple"}), InvalidInput);
  registry_.strategy_for({"triple"}, Replace::yes).rules([](RuleSet&) {});
  EXPECT_GT(run(registry_, "triple_(a)", "a: {values: [3, 6, 9]}").traffic, 0);
}

TEST_F(Variants, SchemasThatOnlyLookAlikeAreNoVariants) {
  for (const char* schema : {"aten::triple_.more(Tensor(a!) self, int n) -> Tensor(a!)",
                             "aten::triple.two(Tensor self, *, Tensor(a!) x, Tensor(b!) y) -> (Tensor(a!), Tensor(b!))",
                             "aten::triple_functional(Tensor self) -> Tensor",
                             "aten::_foreach_triple.out(Tensor[] self, *, Tensor(a!)[] out) -> ()",
                             "my::_foreach_triple(Tensor[] self) -> Tensor[]"}) {
    registry_.declare(schema);
    registry_.derive_variants();
    EXPECT_EQ(registry_.find(parse_schema(schema).qualified_name()), nullptr) << schema;
  }
}

TEST(Relatives, HaveATensNamesAndSkipMissingBases) {
  const Registry& ops = builtin_ops();
  EXPECT_EQ(ops.find("pow_.Tensor")->base->name, "aten.pow.Tensor_Tensor");
  EXPECT_EQ(ops.find("copy.out")->base->name, "aten.copy_.default");
  EXPECT_EQ(ops.find("max.dim_max")->schema.arguments.back().name, "max_values");
  EXPECT_EQ(ops.find("_foreach_add.ScalarList")->base->name, "aten.add.Scalar");

  Registry small;
  small.define("aten::neg(Tensor self) -> Tensor");
  ops::declare_relatives(small);
  small.derive_variants();
  EXPECT_EQ(small.ops().size(), 5U);
}

std::vector<std::string> listing(const Registry& registry) {
  std::vector<std::string> lines;
  for (const Op* op : registry.ops()) {
    std::string line = fmt::format("{} of {}, {}:", op->schema.text, op->base_or_self().name, op->built_in);
    for (const Op* other : registry.overloads(op->schema.space + '.' + op->schema.name)) line += ' ' + other->name;
    lines.push_back(line);
  }
  return lines;
}

TEST(Relatives, AreTheSameOnDemandAsAtOnce) {
  Registry at_once;
  for (const auto add : {ops::register_math, ops::register_structure, ops::register_nn, ops::register_decomposed,
                         ops::declare_relatives})
    add(at_once);
  at_once.derive_variants();
  at_once.mark_built_in();
  EXPECT_EQ(listing(builtin_ops()), listing(at_once));
}

TEST(Relatives, AreDeclaredOnceByTheFirstThreadThatAsksForTheirFamily) {
  Registry bases;
  bases.define("aten::neg(Tensor self) -> Tensor");
  bases.mark_built_in();
  Registry all(&bases);
  std::atomic<int> declarations = 0;
  all.declare_on_demand("neg", [&](Registry& registry) {
    ++declarations;
    registry.declare("aten::neg.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)");
  });
  EXPECT_EQ(all.find("aten.neg.default"), bases.find("neg"));
  EXPECT_TRUE(all.users_ops().empty());
  EXPECT_EQ(declarations, 0);

  std::vector<const Op*> found(16);
  parallel_for(std::ssize(found), [&](int64_t i) { found[i] = all.find("neg.out"); });
  EXPECT_EQ(found, std::vector<const Op*>(16, all.overloads("neg").at(1)));
  EXPECT_EQ(declarations, 1);
}

TEST(Relatives, FollowAReplacedBaseThoughNobodyHadAskedForThem) {
  Registry bases;
  bases.define("aten::neg(Tensor self) -> Tensor");
  bases.mark_built_in();
  Registry all(&bases);
  ops::declare_relatives_on_demand(all);
  Registry own(&all);
  own.give_rules("neg.default", {});
  EXPECT_EQ(own.find("_foreach_neg_")->base, own.find("neg.default"));
  EXPECT_EQ(all.find("_foreach_neg_")->base, bases.find("neg"));
  EXPECT_EQ(own.users_ops().size(), 5U);
}

}  // namespace
}  // namespace shardsim
