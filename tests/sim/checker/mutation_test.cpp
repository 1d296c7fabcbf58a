// Swaps one placement in built-in rules at random, and counts what the checker makes of the mutants.
// A mutant that survives must be sound: the scenario runner, which makes and splits its inputs in its own
// way, must not find it wrong, nor must the checker with ten times the trials.

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "propagator/evaluate.hpp"
#include "sim/checker/samples.hpp"
#include "sim/checker/trial.hpp"
#include "sim/verify/run.hpp"
#include "tests/sim/checker/support.hpp"

namespace shardsim {
namespace {

struct Mutant {
  Example example;
  Mesh mesh;
  Rule rule;
};

std::optional<Mutant> draw_mutant(Propagator& propagator, const std::vector<const Op*>& ops, Random& random) {
  const std::optional<Example> example = draw_example(builtin_ops(), *random.pick(ops), random.bits());
  if (!example) return std::nullopt;
  const Mesh mesh = Mesh::of({static_cast<int>(random.integer(2, 4))});
  Tensors tensors = example->call.tensors();
  const Rules rules = propagator.one_axis_rules({example->call, mesh, std::vector(tensors.size(), replicated(mesh))});
  if (rules.empty()) return std::nullopt;
  for (const Tensor& output : output_metas(builtin_ops(), *example)) {
    if (output.defined()) tensors.push_back(output);
  }

  Rule rule = random.pick(rules);
  rule.any_shard_kind = false;
  const auto index = static_cast<size_t>(random.integer(0, std::ssize(tensors) - 1));
  Placement& placement = index < rule.inputs.size() ? rule.inputs[index] : rule.outputs[index - rule.inputs.size()];
  const Placement other = draw_placements(random, tensors[index], {}, mesh)[0];
  if (other == placement || other.is_partial(Reduction::norm)) return std::nullopt;
  placement = other;
  return Mutant{*example, mesh, rule};
}

Verdict verdict_on(const Mutant& mutant, uint64_t seed, int trials) {
  const CheckOptions options{.seed = seed, .meshes = {mutant.mesh}, .trials = trials, .shrink = false};
  return check_rules(builtin_ops(), {mutant.example}, {mutant.rule}, options)[0].verdict;
}

bool runner_finds_wrong(const Mutant& mutant) {
  Registry registry(&builtin_ops());
  registry.give_rules(mutant.example.call.op().name, {mutant.rule});
  Scenario scenario{.mesh = mutant.mesh};
  std::vector<std::string> names;
  for (const Tensor& tensor : mutant.example.call.tensors()) {
    const size_t slot = names.size();
    names.push_back(fmt::format("x{}", slot));
    Domain domain = mutant.example.domains[slot];
    // Results that are not finite, and casts out of range, are outside what a rule promises.
    if (!domain.range && is_floating(tensor.dtype())) domain.range = {0.25, 0.75};
    scenario.tensors.push_back({names[slot], {tensor, mutant.mesh, {mutant.rule.inputs[slot]}}, domain});
  }
  scenario.program = parse_program({to_string(mutant.example.call, names)});
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const std::optional<Failure> failure = ScenarioRunner(registry, {.seed = seed}).run(scenario).failure;
    if (failure && failure->kind == FailureKind::wrong_result) return true;
  }
  return false;
}

TEST(Mutation, EveryMutantThatSurvivesIsSound) {
  const char* asked = std::getenv("SHARDSIM_MUTANTS");
  const int mutants = asked != nullptr ? std::atoi(asked) : 100;
  std::vector<const Op*> ops = builtin_ops().ops();
  // A mutant runs with the plain kernel, under which a rule that needs its local step is wrong unmutated.
  std::erase_if(ops, [](const Op* op) { return !op->rules || op->local_step; });
  Propagator propagator(builtin_ops());
  Random random(1);
  const int trials = CheckOptions().trials;
  int counts[3] = {};
  for (int made = 0; made < mutants;) {
    const std::optional<Mutant> mutant = draw_mutant(propagator, ops, random);
    if (!mutant) continue;
    const Verdict verdict = verdict_on(*mutant, static_cast<uint64_t>(made++), trials);
    ++counts[static_cast<int>(verdict)];
    if (verdict != Verdict::holds) continue;
    const std::string what = fmt::format("{} for {} on {} ranks", to_string(mutant->rule),
                                         to_string(mutant->example.call), mutant->mesh.size());
    EXPECT_FALSE(runner_finds_wrong(*mutant)) << what;
    EXPECT_EQ(verdict_on(*mutant, random.bits(), 10 * trials), Verdict::holds) << what;
  }
  std::printf("%d mutants: %d refuted, %d sound, %d not applicable\n", mutants, counts[1], counts[0], counts[2]);
  EXPECT_GT(counts[static_cast<int>(Verdict::refuted)], mutants / 2);
}

}  // namespace
}  // namespace shardsim
