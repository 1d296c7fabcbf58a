// Random programs that are right, through the parts of the judge that `shardsim fuzz` does not reach.

#include <cstdlib>
#include <map>

#include "propagator/lowering.hpp"
#include "sim/checker/random_program.hpp"
#include "sim/runtime/split.hpp"
#include "sim/scenario/writer.hpp"
#include "sim/spmd/spmd.hpp"
#include "sim/verify/rule_trial.hpp"
#include "tests/sim/verify/support.hpp"

namespace shardsim {
namespace {

/// `fails` runs a program that passes as it is in another way.
void expect_no_alarm(FunctionRef<std::optional<Failure>(Scenario&)> fails) {
  const char* asked = std::getenv("SHARDSIM_PROGRAMS");
  const int programs = asked != nullptr ? std::atoi(asked) : 60;
  const ProgramGenerator generator(builtin_ops(), {});
  ScenarioRunner runner(builtin_ops(), {});
  int judged = 0;
  for (int index = 0; index < programs; ++index) {
    Scenario scenario = generator.draw(mix(3, index));
    const std::string text = to_yaml(scenario);
    const std::optional<Failure> failure = fails(scenario);
    judged += failure ? 0 : 1;
    if (!failure || failure->cause != FailureCause::other) continue;
    // Rounding may take a program out of an op's domain, which is no fault of the judge.
    if (runner.run(generator.draw(mix(3, index))).status == Status::pass)
      ADD_FAILURE() << "program " << index << ", line " << failure->line << ": " << failure->message << '\n' << text;
  }
  EXPECT_GT(judged, programs * 9 / 10);
}

std::optional<Failure> failure_of(ScenarioResult result) {
  return result.status == Status::invalid ? Failure{.message = result.error} : std::move(result.failure);
}

TEST(NoFalseAlarm, WhereBothBranchesAreTheSame) {
  ScenarioRunner runner(builtin_ops(), {});
  expect_no_alarm([&](Scenario& scenario) {
    for (Line& line : scenario.program) {
      if (mix(5, line.number + scenario.program.size()) % 3 == 0) continue;
      line.condition = RankCondition{};
      line.otherwise = line.statement;
    }
    return failure_of(runner.run(scenario));
  });
}

TEST(NoFalseAlarm, WhereTheBuiltInRulesAreAUsers) {
  Registry registry(&builtin_ops());
  for (const Op* op : builtin_ops().ops()) {
    if (!op->rules || op->base != nullptr) continue;
    OpBuilder own = registry.strategy_for({op->name}, Replace::yes).rules(op->rules);
    if (op->admits) own.admits(op->admits);
    if (!op->allows_uneven) own.even_shards_only();
  }
  ScenarioRunner runner(registry, {});
  expect_no_alarm([&](Scenario& scenario) {
    // Only seeded inputs are tried on other values.
    for (TensorInput& input : scenario.tensors) {
      if (!input.domain.values.defined() || !is_floating(input.spec.meta.dtype())) continue;
      if (const auto range = range_of(input.domain.values)) input.domain = {range};
    }
    const std::optional<Failure> failure = failure_of(runner.run(scenario));
    return failure && failure->refused_unsharded ? std::nullopt : failure;
  });
}

/// Runs a scenario's program through the C++ API.
class ApiProgram {
 public:
  ApiProgram(Rank& rank, const Scenario& scenario) : rank_(rank) {
    for (const auto& [name, spec, domain, locals] : scenario.tensors) {
      const uint64_t key = mix(0, hash_text(name));
      const Layout layout = layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank.index());
      const Tensor piece =
          pending_contribution(generate_piece(spec.meta, domain, key, layout), spec, key, rank.index());
      names_[name] = keep(rank.from_local(piece, spec.mesh, spec.placements, spec.meta.shape()));
    }
  }

  void run(const Line& line) {
    const Value value = evaluate(line.statement.value, {"program", line.number});
    const std::vector<std::string>& targets = line.statement.targets;
    for (size_t i = 0; i < targets.size(); ++i) names_[targets[i]] = line.statement.unpacks ? value.items()[i] : value;
  }

 private:
  Value keep(const DTensor& tensor) {
    if (tensor.defined()) tensors_[Value(tensor).tensor().id] = tensor;
    return tensor;
  }

  Value evaluate(const Expression& expression, Site site) {
    if (expression.kind == Expression::Kind::literal) return expression.literal;
    if (expression.kind == Expression::Kind::name) return names_.at(expression.name);
    Values operands;
    Keywords keywords;
    for (const Expression& operand : expression.operands) {
      if (operands.size() + expression.keywords.size() < expression.operands.size()) {
        operands.push_back(evaluate(operand, site));
      } else {
        keywords.emplace_back(expression.keywords[keywords.size()], evaluate(operand, site));
      }
    }
    if (expression.kind == Expression::Kind::list) return Value::list(operands);
    if (expression.kind == Expression::Kind::redistribute)
      return keep(tensors_.at(operands[0].tensor().id).redistribute(expression.placements, site));
    const Op& op = *builtin_ops().bind(expression.name, operands, keywords).op;
    if (returns_number(op)) return rank_.call_number(expression.name, operands, keywords, site);
    Values results;
    for (const DTensor& result : rank_.call_many(expression.name, operands, keywords, site))
      results.push_back(keep(result));
    return package_results(op, results);
  }

  Rank& rank_;
  std::map<std::string, Value> names_;
  std::map<int, DTensor> tensors_;
};

TEST(NoFalseAlarm, InTheApi) {
  expect_no_alarm([](Scenario& scenario) {
    const auto program = [&](Rank& rank) {
      ApiProgram own(rank, scenario);
      for (const Line& line : scenario.program) own.run(line);
    };
    const std::optional<Failure> failure = launch(scenario.mesh, program, {.judge_values = true}).failure;
    // Its random ops draw other values than the scenario's, which a later call may refuse.
    return failure && failure->kind == FailureKind::refused ? std::nullopt : failure;
  });
}

}  // namespace
}  // namespace shardsim
