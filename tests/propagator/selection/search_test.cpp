#include <algorithm>
#include <random>

#include "propagator/evaluate.hpp"
#include "propagator/selection.hpp"
#include "tests/propagator/selection/support.hpp"

namespace shardsim::testing {
namespace {

using Search = SelectionTest;
using OtherWays = SelectionTest;

TEST_F(Search, TakesInputsAsTheyLieWhereItCan) {
  EXPECT_EQ(choose("t.mm", {2, 2}, {{{8, 8}, "S(0), S(1)"}, {{8, 8}, "R, S(0)"}}),
            "[S(0), S(1)] [R, S(0)] -> [S(0), P(sum)]");
  EXPECT_EQ(choose("t.mm", {2}, {{{8, 8}, "R"}, {{8, 8}, "R"}}), "[R] [R] -> [R]");
}

TEST_F(Search, MovesTheSmallerOperand) {
  EXPECT_EQ(choose("t.mm", {4}, {{{400, 8}, "S(0)"}, {{8, 8}, "S(1)"}}), "[S(0)] [R] -> [S(0)]");
  EXPECT_EQ(choose("t.mm", {4}, {{{8, 8}, "S(0)"}, {{8, 400}, "S(1)"}}), "[R] [S(1)] -> [S(1)]");
}

TEST_F(Search, MakesReplicasPendingButNeverShards) {
  EXPECT_EQ(choose("t.add", {2}, {{{8}, "MaskP"}, {{8}, "R"}}), "[MaskP] [P(sum)] -> [P(sum)]");
  EXPECT_EQ(choose("t.add", {2}, {{{8}, "P(sum)"}, {{8}, "S(0)"}}), "[S(0)] [S(0)] -> [S(0)]");
}

TEST_F(Search, KeepsOneReductionOnATensor) {
  const Decision decision = decide(query("t.add", {2, 2}, {{{8}, "P(max), R"}, {{8}, "R, P(min)"}}));
  EXPECT_TRUE(reductions_commute(decision.outputs[0].placements)) << spell(decision);
  EXPECT_GT(decision.cost.traffic, 0);
}

TEST_F(Search, HoldsConditionsOverTheWholeMesh) {
  EXPECT_EQ(choose("t.mean", {2, 2}, {{{8}, "S(0), S(0)"}}), "[S(0), S(0)] -> [P(avg), P(avg)]");
  EXPECT_EQ(choose("t.mean", {2, 2}, {{{6}, "S(0), S(0)"}}), "[S(0), R] -> [P(avg), R]");
}

TEST_F(Search, LeavesAnAxisOfOneRankAlone) {
  EXPECT_EQ(choose("t.add", {1, 2}, {{{8}, "P(sum), S(0)"}, {{8}, "R, S(0)"}}),
            "[P(sum), S(0)] [P(sum), S(0)] -> [P(sum), S(0)]");
}

TEST_F(Search, WritesATensorAsItLiesIfItCan) {
  Query asked = query("t.add", {2}, {{{8, 8}, "R"}, {{8, 8}, "P(sum)"}});
  asked.writes = {{0, parse_placements("R"), 0}};
  EXPECT_EQ(spell(decide(asked)), "[R] [R] -> [R]");

  asked = query("t.square", {2}, {{{8}, "P(sum)"}});
  asked.writes = {{0, parse_placements("P(sum)"), 0}};
  EXPECT_EQ(spell(decide(asked)), "[S(0)] -> [S(0)]");
}

TEST_F(Search, CountsCompletingANumber) {
  registry.define("t::total(Tensor a) -> Scalar")
      .shapes([](const Call&) { return Tensors{Tensor::meta({}, DType::float32)}; })
      .rules([](RuleSet& r) { r.pattern("i->"); });
  EXPECT_EQ(decide(query("t.total", {2}, {{{64}, "S(0)"}})).cost.traffic, 8);
}

TEST_F(Search, TimeSteersTheChoiceOnATimedMesh) {
  // Two all-to-alls move less than one all-gather, but each pays the latency.
  Query asked = query("t.mm", {4}, {{{64, 64}, "S(0)"}, {{64, 64}, "S(1)"}});
  EXPECT_EQ(decide(asked).cost.collectives, 2);
  asked.mesh = Mesh({{"slow", 4, 1.0, 1e12}});
  const Decision by_time = decide(asked);
  EXPECT_EQ(by_time.cost.collectives, 1);
  EXPECT_NEAR(by_time.cost.seconds, 1.0, 1e-3);
}

/// The least traffic over every combination of rules.
int64_t enumerate(const Registry& registry, const Query& asked) {
  const Tensors outputs = infer_outputs(registry, asked.call);
  const Selection selection(asked, outputs, {});
  Rules rules = Propagator(registry).one_axis_rules(asked);
  rules.push_back(selection.all_replicated());
  std::vector<Rules> combinations(1);
  for (size_t axis = 0; axis < asked.mesh.axes().size(); ++axis) {
    std::vector<Rules> longer;
    for (const Rule& rule : rules) {
      bool allowed = true;
      bool passes_pending = !has_partial(rule.inputs);
      for (size_t slot = 0; slot < rule.inputs.size(); ++slot) {
        allowed &= may_become(asked.placements[slot][axis], rule.inputs[slot]);
        passes_pending |= rule.inputs[slot].is_partial() && rule.inputs[slot] == asked.placements[slot][axis];
      }
      if (!allowed || !passes_pending) continue;
      for (const Rules& start : combinations) longer.emplace_back(start).push_back(rule);
    }
    combinations = std::move(longer);
  }
  int64_t least = INT64_MAX;
  for (const Rules& combination : combinations) {
    if (const std::optional<Strategy> strategy = combine_rules(asked, outputs, combination)) {
      least = std::min(least, selection.assess(*strategy).score.traffic);
    }
  }
  return least;
}

TEST_F(Search, FindsTheMinimumThatEnumerationFinds) {
  std::mt19937 random(4);
  const auto size = [&](unsigned most) { return 1 + static_cast<int>(random() % most); };
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int> mesh(static_cast<size_t>(size(3)));
    for (int& axis : mesh) axis = size(4);
    const auto placements = [&] {
      const char* kinds[] = {"R ", "S(0) ", "S(1) ", "P(sum) ", "P(avg) "};
      std::string text;
      for (size_t axis = 0; axis < mesh.size(); ++axis) text += kinds[random() % std::size(kinds)];
      return text;
    };
    const Shape shape = {size(9), size(9)};
    const Input first{shape, placements()};
    const Query asked = trial % 2 == 0 ? query("t.mm", mesh, {first, {{shape[1], size(9)}, placements()}})
                                       : query("t.add", mesh, {first, {{1, shape[1]}, placements()}});
    EXPECT_EQ(decide(asked).cost.traffic, enumerate(registry, asked))
        << to_string(asked.call) << " on " << to_string(asked.mesh) << ": " << to_string(asked.placements[0])
        << to_string(asked.placements[1]);
  }
}

TEST_F(Search, ListsCandidatesFromTheCheapest) {
  const Query asked = query("t.mm", {2, 2}, {{{8, 8}, "S(0), S(1)"}, {{8, 8}, "S(1), S(1)"}});
  const std::vector<Decision> found = Propagator(registry).candidates(asked, 5);
  ASSERT_EQ(found.size(), 5U);
  EXPECT_EQ(spell(found[0]), spell(decide(asked)));
  for (size_t i = 1; i < found.size(); ++i) EXPECT_LE(found[i - 1].cost.traffic, found[i].cost.traffic);
}

TEST_F(Search, StaysBoundedOnManyAxesAndManyTensors) {
  const Shape shape(8, 4);
  const Decision wide = decide(
      query("t.add", std::vector(8, 2),
            {{shape, "S(0) S(1) S(2) S(3) S(4) S(5) S(6) S(7)"}, {shape, "S(7) S(0) S(1) S(2) S(3) S(4) S(5) S(6)"}}));
  EXPECT_LE(wide.cost.traffic, element_count(shape) * 4);

  define("t::sum_all(Tensor[] terms) -> Tensor").rules([](RuleSet& r) { r.elementwise(); });
  std::vector<Input> terms(1000, {{8, 8}, "S(0), S(1)"});
  terms[0].placements = "S(1), S(0)";
  EXPECT_EQ(to_string(decide(query("t.sum_all", {2, 2}, terms)).outputs[0].placements), "[S(0), S(1)]");
}

TEST_F(OtherWays, AnOpWithNoStrategyRunsReplicated) {
  define("t::opaque(Tensor a) -> Tensor");
  EXPECT_EQ(choose("t.opaque", {2}, {{{4}, "S(0)"}}), "[R] -> [R]");
}

TEST_F(OtherWays, AStrategyFunctionMayStateItsCosts) {
  define("t::listed(Tensor a, int toll) -> Tensor").strategies([](const Query& asked) {
    const Placements rows = {Placement::shard(0)};
    const Placements whole = replicated(asked.mesh);
    return std::vector<Strategy>{{{rows}, {rows}, Cost{asked.call.integer("toll"), 1}}, {{whole}, {whole}}};
  });
  EXPECT_EQ(spell(decide(query("t.listed", {2}, {{{4}, "S(0)"}}, {15}))), "[S(0)] -> [S(0)]");
  EXPECT_EQ(spell(decide(query("t.listed", {2}, {{{4}, "S(0)"}}, {17}))), "[R] -> [R]");
}

TEST_F(OtherWays, APropagationRuleSuggestsOrRefuses) {
  define("t::picky(Tensor a) -> Tensor").propagation([](const Query& asked) {
    const Placement& lies = asked.placements[0][0];
    if (lies.is_partial()) refuse("complete the sum first");
    if (lies.is_replicate()) return Propagation::accept({{lies}});
    return Propagation::suggest({{lies.dim == 0 ? Placement::replicate() : Placement::shard(3 - lies.dim)}});
  });
  EXPECT_EQ(choose("t.picky", {2}, {{{4, 4, 4}, "S(0)"}}), "[R] -> [R]");
  EXPECT_EQ(refusal_of(query("t.picky", {2}, {{{4, 4, 4}, "P(sum)"}})), "t.picky.default: complete the sum first");
  EXPECT_TRUE(contains(refusal_of(query("t.picky", {2}, {{{4, 4, 4}, "S(1)"}})), "cycle"));
}

TEST_F(OtherWays, AnOpMayAllowOnlyEvenShards) {
  define("t::even(Tensor a) -> Tensor").even_shards_only().rules([](RuleSet& rules) {
    rules.add({{"a", Placement::shard(0)}}, {Placement::shard(0)});
  });
  EXPECT_EQ(choose("t.even", {2}, {{{4}, "S(0)"}}), "[S(0)] -> [S(0)]");
  EXPECT_EQ(choose("t.even", {2}, {{{5}, "S(0)"}}), "[R] -> [R]");
}

TEST_F(OtherWays, TheHelpersServePropagationRules) {
  define("t::product(Tensor a, Tensor b) -> Tensor").propagation([](const Query& asked) {
    return propagate_einsum(asked, "mk,kn->mn", true);
  });
  EXPECT_EQ(choose("t.product", {2}, {{{4, 4}, "S(1)"}, {{4, 4}, "R"}}), "[S(1)] [S(0)] -> [P(sum)]");
  EXPECT_EQ(choose("t.product", {2}, {{{4, 4}, "R"}, {{4, 4}, "P(sum)"}}), "[R] [P(sum)] -> [P(sum)]");
  define("t::hypot(Tensor a, Tensor b) -> Tensor").propagation([](const Query& asked) {
    return propagate_elementwise(asked);
  });
  EXPECT_EQ(choose("t.hypot", {2}, {{{4, 6}, "S(1)"}, {{6}, "P(sum)"}}), "[S(1)] [S(0)] -> [S(1)]");
}

}  // namespace
}  // namespace shardsim::testing
