#include <gtest/gtest.h>

#include "propagator/evaluate.hpp"
#include "propagator/tracer.hpp"
#include "sim/checker/check_outcome.hpp"
#include "sim/checker/fuzz.hpp"
#include "sim/scenario/reader.hpp"
#include "tests/sim/checker/support.hpp"
#include "tests/thread_count.hpp"

namespace shardsim {
namespace {

/// Built-in ops, in whose strategies each test plants one fault.
class Planted : public testing::Test {
 protected:
  OpBuilder change(const std::string& name) { return registry_.strategy_for({name}, Replace::yes); }

  Outcome check(const std::string& name) {
    registry_.derive_variants();
    return check_op(registry_, *registry_.find(name), 48, {.replays = true});
  }

  void expect_caught(const std::string& name) {
    const Outcome outcome = check(name);
    ASSERT_EQ(outcome.row.status, Row::Status::fail) << outcome.text;
    Document replay = split_records("replay.yaml", outcome.scenarios)[0].open(DocumentKind::scenario);
    const std::optional<Scenario> scenario = read_scenario(replay, registry_);
    ASSERT_TRUE(scenario) << replay.error;
    EXPECT_EQ(ScenarioRunner(registry_, {}).run(*scenario).status, Status::fail) << outcome.scenarios;
  }

  Registry registry_{&builtin_ops()};
};

TEST_F(Planted, NothingPlantedNothingFound) {
  for (const char* name : {"relu", "relu_", "tril", "embedding", "argmax"}) {
    const Outcome outcome = check(name);
    EXPECT_EQ(outcome.row.status, Row::Status::pass) << outcome.text;
  }
}

TEST_F(Planted, AOneAxisRuleAndItsVariants) {
  change("relu").rules([](RuleSet& rules) { rules.elementwise().linear({"self"}); });
  expect_caught("relu");
  expect_caught("relu.out");
}

TEST_F(Planted, TheReportDoesNotDependOnTheThreads) {
  change("relu").rules([](RuleSet& rules) { rules.elementwise().linear({"self"}); });
  change("abs").propagation([](const Query& query) { return propagate_elementwise(query, true); });
  for (const char* name : {"relu", "abs", "l1_loss", "addr"}) {
    const auto report_with = [&](int count) {
      const ThreadCount threads(count);
      const Outcome outcome = check(name);
      return outcome.text + outcome.scenarios;
    };
    EXPECT_EQ(report_with(1), report_with(4)) << name;
  }
}

TEST_F(Planted, TheConditionRestsOnAllCalls) {
  change("mean.default")
      .rules([](RuleSet& rules) {
        if (rules.call().tensor("self").ndim() == 0) return;
        rules.add({{"self", Placement::shard(0)}}, {Placement::partial(Reduction::avg)}).plain_shards();
      })
      .local_step([](const LocalCall& local) { return run_kernel(local.call); });
  const Outcome outcome = check("mean.default");
  EXPECT_EQ(outcome.row.findings, std::vector<std::string>{"refuted: S(0) -> P(avg)"}) << outcome.text;
  EXPECT_TRUE(contains(outcome.text, "only when shards are unequal")) << outcome.text;
}

TEST_F(Planted, AWholeMeshStrategy) {
  change("exp").strategies([](const Query& query) {
    return std::vector<Strategy>{{query.placements, query.placements}};
  });
  expect_caught("exp");
}

TEST_F(Planted, APropagationRule) {
  change("abs").propagation([](const Query& query) { return propagate_elementwise(query, true); });
  expect_caught("abs");
}

TEST_F(Planted, ALocalStep) {
  change("tril").rules([](RuleSet& rules) { rules.elementwise(); }).local_step([](const LocalCall& local) {
    return run_kernel(local.call);
  });
  expect_caught("tril");
}

TEST_F(Planted, AnExpansion) {
  change("abs").rules([](RuleSet&) {}).expansion([](const TracedCall& call) {
    return std::vector{call.input("self").call("clone")};
  });
  expect_caught("abs");
}

TEST_F(Planted, ADecompositionThatDisagreesWithTheKernel) {
  const Op& floor = *registry_.find("floor");
  registry_.define("my::floor(Tensor self) -> Tensor")
      .shapes([&floor](const Call& call) { return floor.shapes(Call(floor, call.arguments(), call.tensors())); })
      .kernel([&floor](const Call& call) { return run_kernel(Call(floor, call.arguments(), call.tensors())); })
      .decomposition([](const TracedCall& call) { return std::vector{call.input("self").call("trunc")}; });
  expect_caught("my.floor");
}

TEST_F(Planted, ACacheKeyThatLacksAnArgument) {
  const auto rules = registry_.find("cumsum")->rules;
  change("cumsum").rules(rules).cache_key({.from_position = 1});
  EXPECT_EQ(check("cumsum").row.findings.back(), "cache key lacks 'dtype'");
  change("cumsum").rules(rules).cache_key({.from_position = 2, .keywords = {"dtype"}});
  EXPECT_EQ(check("cumsum").row.findings.back(), "cache key lacks 'dim'");
  change("cumsum").rules(rules).cache_key({.from_position = 1, .keywords = {"dtype"}});
  EXPECT_EQ(check("cumsum").row.status, Row::Status::pass);
}

TEST_F(Planted, AnOpThatNeverRunsIsUntested) {
  registry_.define("my::picky(Tensor x) -> Tensor").shapes_and_kernel([](const Call&) -> Tensors { refuse("never"); });
  EXPECT_EQ(check("my.picky").row.status, Row::Status::untested);
}

TEST_F(Planted, FuzzingFindsAndShrinksAFault) {
  change("relu").rules([](RuleSet& rules) { rules.elementwise().linear({"self"}); });
  const ProgramGenerator generator(registry_, {registry_.find("relu")});
  for (int index = 0; index < 100; ++index) {
    const Outcome outcome = fuzz_one(registry_, generator, {}, index);
    if (outcome.row.status == Row::Status::pass) continue;
    const Scenario scenario = parse_scenario(outcome.scenarios, registry_);
    EXPECT_LE(scenario.program.size(), 3U) << outcome.scenarios;
    EXPECT_TRUE(contains(ScenarioRunner(registry_, {}).run(scenario).failing_text, "relu")) << outcome.scenarios;
    EXPECT_EQ(ScenarioRunner(builtin_ops(), {}).run(parse_scenario(outcome.scenarios, builtin_ops())).status,
              Status::pass);
    return;
  }
  FAIL() << "no program exposed the fault";
}

}  // namespace
}  // namespace shardsim
