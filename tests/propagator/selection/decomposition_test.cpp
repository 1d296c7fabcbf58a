#include "tests/propagator/selection/support.hpp"

namespace shardsim::testing {
namespace {

using Results = std::vector<Traced>;

class Decompositions : public SelectionTest {
 protected:
  Decompositions() {
    registry.define("t::affine(Tensor x, Tensor w, Tensor bias) -> Tensor").decomposition([](const TracedCall& c) {
      return Results{c.call("t.add", {c.call("t.mm", {c.input("x"), c.input("w")}), c.input("bias")})};
    });
    registry.define("t::power(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
      return Results{c.input("a").call("t.square").call("t.mean")};
    });
  }
};

TEST_F(Decompositions, GiveRulesWithoutRedistribution) {
  const std::string rules = rules_of(query("t.affine", {2}, {{{4, 6}, "S(1)"}, {{6, 8}, "R"}, {{8}, "R"}}));
  EXPECT_TRUE(contains(rules, "S(0), R, R -> S(0)")) << rules;
  EXPECT_TRUE(contains(rules, "S(1), S(0), R -> P(sum)")) << rules;
  EXPECT_FALSE(contains(rules, "S(0), S(1), ")) << rules;
  EXPECT_EQ(rules_of(query("t.power", {2}, {{{4}, "S(0)"}})), "S(0) -> P(avg) if even");
}

TEST_F(Decompositions, RunOnceToDeriveAllRules) {
  int runs = 0;
  define("t::sum3(Tensor a, Tensor b, Tensor c) -> Tensor").decomposition([&runs](const TracedCall& c) {
    ++runs;
    return Results{c.input("a").call("t.add", {c.input("b")}).call("t.add", {c.input("c")})};
  });
  const std::string rules = rules_of(query("t.sum3", {2}, {{{4, 4}, "S(0)"}, {{4, 4}, "R"}, {{4, 4}, "R"}}));
  EXPECT_TRUE(contains(rules, "S(1), S(1), S(1) -> S(1)")) << rules;
  EXPECT_EQ(runs, 1);
}

TEST_F(Decompositions, GiveTheRulesThatAnInnerRuleDoesNotRefuse) {
  define("t::picky(Tensor a) -> Tensor").propagation([](const Query& q) {
    if (!q.placements[0][0].is_shard(1)) refuse("columns only");
    return Propagation::accept(q.placements);
  });
  define("t::outer(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
    return Results{c.input("a").call("t.square").call("t.picky")};
  });
  EXPECT_EQ(rules_of(query("t.outer", {2}, {{{4, 4, 4}, "S(0)"}})), "S(1) -> S(1)");
}

TEST_F(Decompositions, FollowTheirOwnRedistributionsInEveryRule) {
  define("t::rows(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
    const TensorRef moved = c.tracer().redistribute(c.input("a").ref(), {Placement::shard(0)});
    return Results{Traced(c.tracer(), moved).call("t.square")};
  });
  EXPECT_EQ(rules_of(query("t.rows", {2}, {{{4, 4}, "S(1)"}})), "S(0) -> S(0); S(1) -> S(0)");
}

TEST_F(Decompositions, AreRefusedAWriteThatNoRunWouldTake) {
  registry.declare("t::add_(Tensor(a!) a, Tensor b) -> Tensor(a!)");
  registry.derive_variants();
  define("t::grow(Tensor a, Tensor b) -> Tensor").decomposition([](const TracedCall& c) {
    return Results{c.input("a").call("t.square").call("t.add_", {c.input("b")})};
  });
  EXPECT_TRUE(contains(refusal_of(query("t.grow", {2}, {{{4}, "R"}, {{4}, "R"}})), "accepted"));
  EXPECT_TRUE(contains(refusal_of(query("t.grow", {2}, {{{4}, "R"}, {{3, 4}, "R"}})), "cannot be written"));
}

TEST_F(Decompositions, RunOnTheRealMeshWhereShardsMayBeUneven) {
  const Decision even = decide(query("t.power", {2}, {{{4}, "S(0)"}}));
  EXPECT_EQ(even.route, Decision::Route::decomposition);
  EXPECT_EQ(spell(even), "[S(0)] -> [P(avg)]");
  const Decision uneven = decide(query("t.power", {2}, {{{5}, "S(0)"}}));
  EXPECT_EQ(to_string(uneven.outputs[0].placements), "[R]");
  EXPECT_EQ(uneven.cost.traffic, 20);
}

TEST_F(Decompositions, MoveAnInputOnceWhereInnerCallsWouldEachMoveIt) {
  const Decomposition twice = [](const TracedCall& c) {
    return Results{c.call("t.add", {c.input("a").call("t.square"), c.input("a").call("t.square")})};
  };
  registry.define("t::twice(Tensor a) -> Tensor").decomposition(twice);
  EXPECT_EQ(decide(query("t.twice", {2}, {{{8}, "P(sum)"}})).cost.traffic, 32);
  registry.define("t::aliasing(Tensor(a) a) -> Tensor(a)").decomposition(twice);
  EXPECT_EQ(choose("t.aliasing", {2}, {{{8}, "P(sum)"}}), "[P(sum)] -> [S(0)]");
}

TEST_F(Decompositions, ThatReadDataYieldNoStrategy) {
  registry.define("t::item(Tensor a) -> Scalar").shapes(broadcast);
  registry.define("t::branch(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
    const bool set = c.tracer().call("t.item", {c.input("a").call("t.mean")}).number().to_bool();
    return Results{set ? c.input("a") : c.input("a").call("t.square")};
  });
  const Query asked = query("t.branch", {2}, {{{4}, "S(0)"}});
  EXPECT_EQ(rules_of(asked), "");
  EXPECT_EQ(spell(decide(asked)), "[R] ->");
}

TEST_F(Decompositions, RefuseACycle) {
  define("t::ping(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
    return Results{c.input("a").call("t.pong")};
  });
  define("t::pong(Tensor a) -> Tensor").decomposition([](const TracedCall& c) {
    return Results{c.input("a").call("t.ping")};
  });
  const std::string refusal = refusal_of(query("t.ping", {2}, {{{4}, "S(0)"}}));
  EXPECT_TRUE(contains(refusal, "cycle")) << refusal;
  EXPECT_LT(refusal.size(), 200U) << refusal;
}

TEST_F(Decompositions, StayBoundedOnManyInputs) {
  registry.define("t::fold(Tensor[] terms) -> Tensor").decomposition([](const TracedCall& c) {
    Traced total = c.input_list("terms").front();
    for (const Traced& term : c.input_list("terms")) total = total.call("t.add", {term});
    return Results{total};
  });
  std::vector<Input> terms(30, {{4, 4}, "S(1)"});
  terms[0].placements = "S(0)";
  EXPECT_EQ(decide(query("t.fold", {2}, terms)).cost.traffic, 32);
}

TEST_F(Decompositions, AnExpansionRunsOnlyWhereItIsCheaper) {
  registry.define("t::spread(Tensor a) -> Tensor")
      .shapes([](const Call&) { return Tensors{Tensor::meta({}, DType::float32)}; })
      .expansion([](const TracedCall& c) { return Results{c.input("a").call("t.mean").call("t.spread")}; });
  const Decision large = decide(query("t.spread", {2}, {{{64}, "S(0)"}}));
  EXPECT_EQ(large.route, Decision::Route::expansion);
  EXPECT_EQ(large.cost.traffic, 8);
  EXPECT_EQ(decide(query("t.spread", {2}, {{{2}, "S(0)"}})).route, Decision::Route::local);
}

TEST_F(Decompositions, AnExpansionIsNotTakenMerelyToWriteATensorAsItLies) {
  define("t::double_square(Tensor a) -> Tensor")
      .rules([](RuleSet& r) { r.elementwise(); })
      .expansion([](const TracedCall& c) {
        const Traced whole(c.tracer(), c.tracer().redistribute(c.input("a").ref(), parse_placements("R")));
        return Results{whole.call("t.square").call("t.add", {c.input("a")})};
      });
  Query asked = query("t.double_square", {2}, {{{8}, "P(sum)"}});
  asked.writes = {{0, parse_placements("P(sum)"), 0}};
  EXPECT_EQ(decide(asked).route, Decision::Route::local);
}

class Cache : public SelectionTest {
 protected:
  /// Whether `second` gets the answer that was cached for `first`.
  bool shares(const Query& first, const Query& second) {
    Propagator propagator(registry);
    return propagator.propagate(first) == propagator.propagate(second);
  }

  const std::vector<Input> one = {{{4, 4}, "S(0)"}};
};

TEST_F(Cache, KeysOnEverythingByDefault) {
  const Query base = query("t.add", {2}, one, {1});
  EXPECT_TRUE(shares(base, query("t.add", {2}, one, {1})));
  EXPECT_FALSE(shares(base, query("t.add", {2}, one, {1.0})));
  EXPECT_FALSE(shares(base, query("t.add", {3}, one, {1})));
  EXPECT_FALSE(shares(base, query("t.add", {2}, {{{4, 4}, "S(1)"}}, {1})));
  EXPECT_FALSE(shares(base, query("t.add", {2}, {{{4, 5}, "S(0)"}}, {1})));
  EXPECT_FALSE(shares(base, query("t.add", {2}, {{{4, 4}, "S(0)", DType::float64}}, {1})));
  Query other = base;
  other.call = base.call.with_tensors({base.call.tensors()[0].transpose(0, 1)});
  EXPECT_FALSE(shares(base, other));
  other = base;
  other.writes = {{0, parse_placements("R")}};
  EXPECT_FALSE(shares(base, other));
}

TEST_F(Cache, ANarrowedKeyKeepsTensorsAndTheMemoryFormat) {
  define(
      "t::f(Tensor a, Tensor? b, int early, int late, *, int kept=0, int dropped=0, MemoryFormat? memory_format=None)"
      " -> Tensor")
      .cache_key({.from_position = 3, .keywords = {"kept"}});
  const Query base = query("t.f", {2}, one, {Value(), 0, 0});
  EXPECT_TRUE(shares(base, query("t.f", {2}, one, {Value(), 1, 0}, {{"dropped", 1}})));
  EXPECT_FALSE(shares(base, query("t.f", {2}, one, {Value(), 0, 1})));
  EXPECT_FALSE(shares(base, query("t.f", {2}, one, {Value(), 0, 0}, {{"kept", 1}})));
  EXPECT_FALSE(shares(base, query("t.f", {2}, one, {Value(), 0, 0}, {{"memory_format", Constant::channels_last}})));
  EXPECT_FALSE(shares(base, query("t.f", {2}, {one[0], one[0]}, {0, 0})));
  EXPECT_FALSE(in_cache_key(base.call.op(), 2));
  EXPECT_TRUE(in_cache_key(base.call.op(), 3));
}

TEST_F(Cache, ForgetsTheLeastRecentlyUsed) {
  Propagator propagator(registry, {.cache_capacity = 2});
  const auto ask = [&](int number) { return propagator.propagate(query("t.add", {2}, one, {number})); };
  const auto first = ask(1);
  const auto second = ask(2);
  EXPECT_EQ(ask(1), first);
  ask(3);
  EXPECT_EQ(ask(1), first);
  EXPECT_NE(ask(2), second);
}

}  // namespace
}  // namespace shardsim::testing
