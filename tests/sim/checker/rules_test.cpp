#include <gtest/gtest.h>

#include "sim/checker/check_outcome.hpp"
#include "sim/checker/discover.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"
#include "tests/sim/checker/support.hpp"

namespace shardsim {
namespace {

RuleReport check(const std::string& text, const std::string& rule, uint64_t seed = 0) {
  const RuleFile file = rule_file(text);
  return check_rules(*file.registry, file.examples(seed, 16), {parse_rule(rule)}, {seed, file.meshes, 200})[0];
}

struct Claim {
  const char* tensors;
  const char* call;
  const char* rule;
  Verdict verdict;
};

constexpr const char* kMatrix = "a: {shape: [4, 3]}";
constexpr const char* kBytes = "a: {shape: [4], dtype: int8}";

TEST(Rules, AdversarialInputsSeparateSoundFromUnsound) {
  const Claim claims[] = {
      {kMatrix, "mul(a, 2)", "P(max) -> P(max)", Verdict::holds},
      {kMatrix, "mul(a, -2)", "P(max) -> P(max)", Verdict::refuted},
      {kMatrix, "div(a, 3)", "P(sum) -> P(sum)", Verdict::holds},
      {kMatrix, "mul(a, 0)", "P(sum) -> R", Verdict::holds},
      {kMatrix, "mul(a, a)", "P(sum), R -> P(sum)", Verdict::holds},
      {kMatrix, "clamp(a, None, 5000)", "P(sum) -> P(sum)", Verdict::refuted},
      {kMatrix, "round(a, decimals=3)", "P(sum) -> P(sum)", Verdict::refuted},
      {kMatrix, "any(a)", "P(sum) -> P(max)", Verdict::refuted},
      {kMatrix, "log(a)", "S(0) -> S(0)", Verdict::holds},
      {kMatrix, "tril(a)", "S(0) -> S(0)", Verdict::refuted},
      {kMatrix, "view(a, [2, 6])", "S(0) -> S(0)", Verdict::holds},
      {kMatrix, "neg_(a)", "P(max) -> P(max)", Verdict::refuted},
      {kMatrix, "_to_copy(a, dtype=torch.uint8)", "P(max) -> P(max)", Verdict::holds},
      {kMatrix, "_to_copy(a, dtype=torch.uint8)", "P(sum) -> P(sum)", Verdict::refuted},
      {kMatrix, "sqrt(a)", "P(product) -> P(product)", Verdict::refuted},
      {"a: {shape: [4, 2], dtype: float64, values: [1, 0, 1e200, 1, 1e200, 1, 0, 1]}", "prod(a)", "S(1) -> P(product)",
       Verdict::holds},
      {kBytes, "add(a, 1)", "P(max) -> P(max)", Verdict::refuted},
      {kBytes, "mul(a, 3)", "P(sum) -> P(sum)", Verdict::holds},
      {kBytes, "sum(a)", "P(sum) -> P(sum)", Verdict::refuted},
      {kBytes, "neg(a)", "P(avg) -> P(avg)", Verdict::untested},
      {"a: {shape: [4], range: [1, 3]}, b: {shape: [4]}", "mul(a, b)", "R, P(max) -> P(max)", Verdict::holds},
      {"a: {shape: [4], range: [-3, -1]}", "sqrt(a)", "P(sum) -> P(sum)", Verdict::untested},
      {"a: {shape: [5]}", "mean(a)", "S(0) -> P(avg) if even", Verdict::untested},
      {"w: {shape: [5, 2]}, i: {shape: [3], dtype: int64, range: [0, 5]}", "embedding(w, i)", "S(0), R -> MaskP",
       Verdict::holds},
      {"a: {shape: [4, 3]}, i: {shape: [2, 3], dtype: int64, range: [0, 3]}", "gather(a, 1, i)", "S(0), S(0) -> S(0)",
       Verdict::refuted},
  };
  for (const Claim& claim : claims) {
    const std::string text = fmt::format("mesh: [2]\ntensors: {{{}}}\ncall: {}", claim.tensors, claim.call);
    EXPECT_EQ(to_string(check(text, claim.rule).verdict), to_string(claim.verdict)) << claim.call << ": " << claim.rule;
  }
}

TEST(Rules, FinitePiecesWhoseProductOverflowsOnTheWayRefuteNothing) {
  const std::string text = R"yaml(
mesh: 3
tensors: {a: {shape: [2, 3], dtype: float64, values: [1, 1, 1e-200, 1e200, 1e200, 1]}}
call: prod(a)
)yaml";
  EXPECT_EQ(check(text, "S(1) -> P(product)").verdict, Verdict::holds);
}

TEST(Rules, ACounterexampleIsSmallAndNamesItsCondition) {
  const RuleReport report = check("tensors: {a: {shape: [35, 9]}}\ncall: mean(a)", "S(0) -> P(avg)");
  ASSERT_TRUE(report.counterexample);
  const Counterexample& found = *report.counterexample;
  EXPECT_EQ(found.mesh.size(), 2);
  EXPECT_EQ(found.inputs[0].value.shape(), (Shape{3, 1}));
  EXPECT_NE(found.got.value.to_doubles(), found.want.to_doubles());
  EXPECT_EQ(found.condition, "only when shards are unequal");

  EXPECT_EQ(check("tensors: {a: {shape: [3]}}\ncall: amax(a)", "S(0) -> P(max)").counterexample->condition,
            "only when a shard is empty");
  EXPECT_EQ(check("tensors: {a: {shape: [5]}}\ncall: relu(a)", "P(sum) -> P(sum)").counterexample->condition, "");
}

TEST(Rules, AnOpsSamplesStandInForACall) {
  EXPECT_EQ(check("op: mm", "S(1), S(0) -> P(sum)").verdict, Verdict::holds);
  EXPECT_EQ(check("op: mm", "P(sum), P(sum) -> P(sum)").verdict, Verdict::refuted);
  EXPECT_EQ(check("op: mm", "S(2), R -> S(2)").verdict, Verdict::untested);
}

TEST(RuleFiles, StatusFollowsFromBothLists) {
  const auto status = [](const std::string& lists) {
    const std::string head = "mesh: [2]\ntensors: {a: {shape: [3]}}\ncall: relu(a)\n";
    return to_string(check_record(builtin_ops(), record_of(head + lists), {}).row.status);
  };
  EXPECT_EQ(status("rules: [S(0) -> S(0)]\nunsound: [P(sum) -> P(sum)]"), "pass");
  EXPECT_EQ(status("rules: [P(sum) -> P(sum)]"), "fail");
  EXPECT_EQ(status("unsound: [S(0) -> S(0)]"), "fail");
  EXPECT_EQ(status("rules: [S(0) -> S(0), S(0) -> R if even]"), "untested");
  EXPECT_EQ(status(""), "pass");
}

TEST(RuleFiles, BadInputNamesItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"op: mm\nrulez: []", "rules.yaml:2"},
      {"op: add", "several overloads"},
      {"op: mm\ncall: mm(a, b)", "either 'call' or 'op'"},
      {"tensors: {a: {shape: [2]}}\ncall: relu(b)", "unknown name 'b'"},
      {"tensors: {a: {shape: [2]}}\ncall: relu(neg(a))", "cannot nest"},
      {"tensors: {a: {shape: [2]}}\ncall: mm(a, a)", "the call cannot run"},
      {"tensors: {a: {shape: [2]}}\ncall: relu(a)\nrules: ['S(1) -> S(1)']", "rules.yaml:3: rule 'S(1) -> S(1)'"},
      {"tensors: {a: {shape: [100000, 100000]}}\ncall: relu(a)\nrules: [S(0) -> S(0)]", "smaller shapes"},
  };
  for (const auto& [text, cause] : cases) {
    const Outcome outcome = check_record(builtin_ops(), record_of(text), {});
    EXPECT_EQ(outcome.row.status, Row::Status::invalid) << text;
    EXPECT_TRUE(contains(outcome.text, cause)) << outcome.text;
  }
}

TEST(RuleFiles, AnEmittedScenarioReplaysTheFault) {
  const Outcome outcome = check_record(builtin_ops(), record_of(R"yaml(
ops:
  - {schema: "my::gate(Tensor a, Tensor b) -> Tensor", body: "return mul(relu(a), b)"}
tensors: {a: {shape: [4, 3]}, b: {shape: [4, 3]}}
call: my.gate(a, b)
rules: ["P(sum), R -> P(sum)"]
)yaml"),
                                       {.replays = true});
  const ScenarioResult result = ScenarioRunner(builtin_ops(), {}).run(parse_scenario(outcome.scenarios, builtin_ops()));
  ASSERT_TRUE(result.failure) << outcome.scenarios;
  EXPECT_EQ(result.failure->kind, FailureKind::wrong_result);
}

std::string listed(const Rules& rules) {
  std::string text;
  for (const Rule& rule : rules) text += to_string(rule) + "; ";
  return text;
}

TEST(Discover, FindsEveryRuleWithItsCondition) {
  const RuleFile file = rule_file("tensors: {a: {shape: [5, 3]}}\ncall: mean(a, [0])");
  const Discovery found = discover(*file.registry, {*file.example}, {.trials = 60});
  EXPECT_EQ(listed(found.rules), "S(0) -> P(avg) if even; S(1) -> S(0); P(sum) -> P(sum); P(avg) -> P(avg); ");
  EXPECT_EQ(listed(found.missing), "");
}

TEST(Discover, NamesWhatTheStrategyLacksInAFileThatPasses) {
  const Outcome found = discover_record(builtin_ops(), record_of(R"yaml(
mesh: [2]
ops: [{schema: "my::flip(Tensor a) -> Tensor", body: "return relu(neg(a))", rules: ["S(0) -> S(0)"]}]
tensors: {a: {shape: [4]}}
call: my.flip(a)
)yaml"),
                                        0, "");
  EXPECT_TRUE(contains(found.json, R"json("missing":["P(max) -> P(min)","P(min) -> P(max)"])json") ||
              contains(found.json, R"json("missing": ["P(max) -> P(min)", "P(min) -> P(max)"])json"))
      << found.json;
  const Outcome checked = check_record(builtin_ops(), record_of(found.text), {});
  EXPECT_EQ(checked.row.status, Row::Status::pass) << checked.text;
  EXPECT_TRUE(contains(checked.row.message, "3 rules hold")) << checked.text;
}

TEST(Jobs, OutcomesArriveOnceAndInOrderFromAllProcesses) {
  std::vector<std::string> names;
  run_on_threads(3, [&](Transport& job) {
    spread_over_job(
        job, 200, [](int64_t index) { return Outcome{{.name = std::to_string(index), .findings = {"a\"\n"}}}; },
        [&](const Outcome& outcome) {
          names.push_back(outcome.row.name + outcome.row.findings.at(0));
          return true;
        });
  });
  ASSERT_EQ(names.size(), 200U);
  for (size_t index = 0; index < names.size(); ++index) EXPECT_EQ(names[index], std::to_string(index) + "a\"\n");
}

}  // namespace
}  // namespace shardsim
