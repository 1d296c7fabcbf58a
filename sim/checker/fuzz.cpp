#include "sim/checker/fuzz.hpp"

#include <algorithm>

#include "sim/checker/random_hand_program.hpp"
#include "sim/checker/replay.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/scenario/writer.hpp"

namespace shardsim {
namespace {

bool redistributes(const Line& line) { return line.statement.value.kind == Expression::Kind::redistribute; }

/// Whether every name is bound before it is read; and if so, drops the inputs that nothing reads.
bool tidy(Scenario& scenario) {
  std::vector<std::string> read;
  std::vector<std::string> bound;
  for (const TensorInput& tensor : scenario.tensors) bound.push_back(tensor.name);
  int number = 0;
  for (Line& line : scenario.program) {
    line.number = ++number;
    collect_names(line.statement.value, read);
    for (const std::string& name : read) {
      if (std::count(bound.begin(), bound.end(), name) == 0) return false;
    }
    bound.insert(bound.end(), line.statement.targets.begin(), line.statement.targets.end());
  }
  std::erase_if(scenario.tensors,
                [&](const TensorInput& tensor) { return std::count(read.begin(), read.end(), tensor.name) == 0; });
  return true;
}

Scenario on_mesh(Scenario scenario, const std::vector<int>& sizes) {
  scenario.mesh = Mesh::of(sizes);
  for (TensorInput& tensor : scenario.tensors) tensor.spec.mesh = scenario.mesh;
  return scenario;
}

/// Scenarios that are one step simpler.
std::vector<Scenario> simplifications(const Scenario& scenario) {
  std::vector<Scenario> simpler;
  for (auto line = std::ssize(scenario.program); line-- > 0;) {
    Program& program = simpler.emplace_back(scenario).program;
    program.erase(program.begin() + line);
  }
  std::vector<int> sizes;
  for (const MeshAxis& axis : scenario.mesh.axes()) sizes.push_back(axis.size);
  for (int axis = 0; axis < scenario.mesh.ndim(); ++axis) {
    if (sizes.size() > 1 && std::none_of(scenario.program.begin(), scenario.program.end(), redistributes)) {
      std::vector<int> fewer = sizes;
      fewer.erase(fewer.begin() + axis);
      for (TensorInput& tensor : simpler.emplace_back(on_mesh(scenario, fewer)).tensors) {
        tensor.spec.placements.erase(tensor.spec.placements.begin() + axis);
      }
    }
    std::vector<int> smaller = sizes;
    if (--smaller[static_cast<size_t>(axis)] >= 2) simpler.push_back(on_mesh(scenario, smaller));
    for (size_t input = 0; input < scenario.tensors.size(); ++input) {
      if (scenario.tensors[input].spec.placements[static_cast<size_t>(axis)].is_replicate()) continue;
      simpler.emplace_back(scenario).tensors[input].spec.placements[static_cast<size_t>(axis)] = Placement::replicate();
    }
  }
  return simpler;
}

void note_failure(Scenario scenario, const ScenarioResult& result, Outcome& outcome, Node& json) {
  const Failure& failure = *result.failure;
  scenario.description = failure.message;
  outcome.row.status = Row::Status::fail;
  outcome.scenarios = to_yaml(scenario);
  outcome.text =
      fmt::format("{} {}: {} at line {}\n{}", paint(Color::red, "FAIL"), scenario.name, to_string(failure.kind),
                  failure.line, indented(result.failing_text + '\n' + failure.message, "  "));
  json.set("failure", failure_json(failure));
}

}  // namespace

bool is_refused_for_rounding(const Scenario& scenario, const Failure& failure, ScenarioRunner& runner) {
  if (!failure.refused_unsharded) return false;
  // Every earlier step was right within rounding, and one rank rounds as the unsharded program does.
  const std::vector<int> one_rank(static_cast<size_t>(scenario.mesh.ndim()), 1);
  return runner.run(on_mesh(scenario, one_rank)).status == Status::pass;
}

Scenario shrink_scenario(Scenario scenario, ScenarioRunner& runner) {
  const ScenarioResult first = runner.run(scenario);
  const auto fails_alike = [&](Scenario& candidate) {
    if (!first.failure || !tidy(candidate)) return false;
    const ScenarioResult result = runner.run(candidate);
    return result.failure && result.failure->kind == first.failure->kind && result.failing_text == first.failing_text;
  };
  for (bool shrunk = true; shrunk;) {
    std::vector<Scenario> simpler = simplifications(scenario);
    const auto found = std::find_if(simpler.begin(), simpler.end(), fails_alike);
    shrunk = found != simpler.end();
    if (shrunk) scenario = std::move(*found);
  }
  return scenario;
}

Outcome fuzz_one(const Registry& registry, const ProgramGenerator& generator, const RunOptions& options,
                 int64_t index) {
  const std::string name = fmt::format("fuzz-{}-{}", options.seed, index);
  return guarded(name, {}, [&](Outcome& outcome, Node& json) {
    Scenario scenario = generator.draw(mix(options.seed, static_cast<uint64_t>(index)), options.seed);
    scenario.name = name;
    ScenarioRunner runner(registry, options);
    ScenarioResult result = runner.run(scenario);
    json.set("lines", std::ssize(scenario.program));
    if (result.status == Status::invalid) reject("{}", result.error);
    if (!result.failure || ran_out_of_range(*result.failure) ||
        is_refused_for_rounding(scenario, *result.failure, runner)) {
      json.set("failure", Node());
      return;
    }
    scenario = shrink_scenario(std::move(scenario), runner);
    result = runner.run(scenario);
    // A plugin that keeps state of its own may not fail twice.
    if (!result.failure) reject("the program failed once, but not when it was run again");
    note_failure(std::move(scenario), result, outcome, json);
  });
}

Outcome fuzz_one_by_hand(const Registry& registry, const RunOptions& options, int64_t index) {
  constexpr int kSteps = 12;
  const std::string name = fmt::format("fuzz-by-hand-{}-{}", options.seed, index);
  return guarded(name, {}, [&](Outcome& outcome, Node& json) {
    const auto draw = [&](int steps) {
      Scenario scenario =
          parse_scenario(draw_hand_scenario(mix(options.seed, static_cast<uint64_t>(index)), steps), registry);
      scenario.name = name;
      return scenario;
    };
    ScenarioRunner runner(registry, options);
    Scenario scenario = draw(kSteps);
    json.set("lines", std::ssize(scenario.program)).set("failure", Node());
    ScenarioResult result = runner.run(scenario);
    if (result.status == Status::pass) return;
    // The shortest start of the chain that fails.
    for (int steps = 0; steps == 0 || (result.status == Status::pass && steps <= kSteps); ++steps)
      result = runner.run(scenario = draw(steps));
    if (!result.failure) reject("{}", result.error);
    note_failure(std::move(scenario), result, outcome, json);
  });
}

}  // namespace shardsim
