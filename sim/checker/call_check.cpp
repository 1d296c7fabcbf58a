#include "sim/checker/call_check.hpp"

#include <algorithm>
#include <memory>

#include "propagator/axis_rules.hpp"
#include "propagator/lowering.hpp"
#include "propagator/variants.hpp"
#include "sim/checker/replay.hpp"
#include "sim/checker/samples.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

constexpr size_t kCandidatesTried = 3;
constexpr size_t kCandidatesSearched = 64;
constexpr size_t kMostWholeMeshFaults = 3;

Strategy strategy_of(const Decision& decision) {
  Strategy strategy{decision.inputs, {}};
  for (const TensorSpec& output : decision.outputs) {
    if (output.meta.defined()) strategy.outputs.push_back(output.placements);
  }
  return strategy;
}

std::string joined(const std::vector<Placements>& lists) {
  std::string text;
  for (const Placements& placements : lists) text += (text.empty() ? "" : ", ") + to_string(placements);
  return text;
}

/// What a strategy does on one axis.
Rule rule_on(const Strategy& strategy, size_t axis) {
  Rule rule;
  for (const Placements& placements : strategy.inputs) rule.inputs.push_back(placements[axis]);
  for (const Placements& placements : strategy.outputs) rule.outputs.push_back(placements[axis]);
  return rule;
}

/// A propagation rule may turn down any placements; that is an answer, and no fault.
std::vector<Decision> candidates(Propagator& propagator, const Query& query, size_t limit) {
  try {
    return propagator.candidates(query, limit);
  } catch (const Refusal&) {
    return {};
  }
}

std::vector<Placements> unmasked(std::vector<Placements> lists) {
  for (Placements& placements : lists) {
    for (Placement& placement : placements) placement.masked = false;
  }
  return lists;
}

Evidence& evidence_for(StrategyFindings::EvidenceByLabel& group, const std::string& label) {
  return group.try_emplace(label, label).first->second;
}

bool any_refuted(const StrategyFindings::EvidenceByLabel& group) {
  return std::any_of(group.begin(), group.end(),
                     [](const auto& entry) { return entry.second.refutation().has_value(); });
}

bool fails_as_program(ScenarioRunner& runner, const Op& op, Counterexample& found) {
  const ScenarioResult result = runner.run(replay_of(found, op.name));
  if (result.status == Status::pass) return false;
  if (!result.failure) reject("{}: {}", to_string(found.call), result.error);
  if (ran_out_of_range(*result.failure)) return false;
  if (result.failure->kind == FailureKind::refused && op.base_or_self().propagation && !op.base_or_self().built_in)
    return false;
  found.kind = result.failure->kind;
  found.message = result.failure->message;
  for (const auto& [label, text] : result.failure->details) found.message += fmt::format("; {}: {}", label, text);
  return true;
}

class CallChecker {
 public:
  CallChecker(const Registry& registry, const Op& op, const StrategyOptions& options, uint64_t key)
      : registry_(registry),
        op_(op),
        base_(op.base_or_self()),
        options_(options),
        random_(key),
        runner_(std::make_shared<ScenarioRunner>(registry, RunOptions{.seed = options.seed})) {}

  StrategyFindings run(std::span<const Example> examples) {
    for (const Example& example : examples) {
      const Example base = lowered(example);
      const Tensors outputs = output_metas(registry_, base);
      constants_ = std::make_shared<Constants>(constants_of(registry_, base));
      check_one_axis_rules(base, outputs, Mesh::of({next_axis_size(base)}));
      check_candidates(base, outputs, next_mesh());
      check_whole_program(example, next_mesh());
    }
    return std::move(findings_);
  }

 private:
  Mesh next_mesh() { return options_.meshes.empty() ? draw_mesh(random_) : random_.pick(options_.meshes); }

  int next_axis_size(const Example& example) {
    if (!options_.meshes.empty()) return std::max(random_.pick(next_mesh().axes()).size, 2);
    const std::vector<int> uneven = sizes_that_do_not_divide(example);
    return !uneven.empty() && random_.chance(0.3) ? random_.pick(uneven) : static_cast<int>(random_.integer(2, 4));
  }

  Query random_query(const Example& example, const Mesh& mesh) {
    Query query{example.call, mesh, {}};
    for (size_t slot = 0; slot < example.domains.size(); ++slot) {
      const Tensor& tensor = example.call.tensors()[slot];
      // Operands that lie alike are the common case, and the one in which most rules apply.
      const Tensor& first = example.call.tensors()[0];
      const bool follows =
          slot > 0 && tensor.ndim() == first.ndim() && tensor.dtype() == first.dtype() && random_.chance(0.4);
      query.placements.push_back(follows ? query.placements[0]
                                         : draw_placements(random_, tensor, example.domains[slot], mesh));
    }
    // A pending norm cannot hold negative values, so writing those to it is rightly refused.
    const std::vector<Parameter>& parameters = example.call.op().schema.arguments;
    for (int position = 0; position < std::ssize(parameters); ++position) {
      if (!writes_argument(example.call.op(), static_cast<size_t>(position))) continue;
      for (const int slot : example.call.slots(position)) {
        for (Placement& placement : query.placements[static_cast<size_t>(slot)]) {
          if (placement.is_partial(Reduction::norm)) placement = Placement::replicate();
        }
      }
    }
    return query;
  }

  Case case_for(const Example& example, const Tensors& outputs, const Mesh& mesh, Strategy strategy, bool local) {
    Case tested{example, outputs, mesh, std::move(strategy), base_.given_rules.has_value()};
    if (local) {
      tested.constants = constants_;
      return tested;
    }
    // A refuted case outlives this checker, and is run again while it shrinks.
    tested.run_program = [runner = runner_, op = &op_](Counterexample& found) {
      return fails_as_program(*runner, *op, found);
    };
    return tested;
  }

  /// Whole programs take several times as long as local calls.
  SearchResult search_in(const Case& tested, SharedDraws* shared = nullptr) {
    if (tested.run_program) return search(registry_, tested, random_.bits(), (options_.trials + 3) / 4);
    return search_sharing(registry_, tested, random_.bits(), options_.trials, shared);
  }

  void check_one_axis_rules(const Example& example, const Tensors& outputs, const Mesh& mesh) {
    const Query query = random_query(example, mesh);
    SharedDraws shared{random_.bits()};
    for (const Rule& rule : runner_->propagator().one_axis_rules(query)) {
      Evidence& evidence = evidence_for(findings_.rules, to_string(rule));
      std::optional<Strategy> strategy = combine_rules(query, outputs, {rule});
      if (!strategy) {
        evidence.pass_over("the shards do not meet its condition");
        continue;
      }
      const Case tested = case_for(example, outputs, mesh, std::move(*strategy), base_.origin != Origin::decomposition);
      evidence.add(tested, search_in(tested, &shared));
    }
  }

  void check_candidates(const Example& example, const Tensors& outputs, const Mesh& mesh) {
    SharedDraws shared{random_.bits()};
    for (const Decision& decision : candidates(runner_->propagator(), random_query(example, mesh), kCandidatesTried)) {
      const bool local = decision.route == Decision::Route::local;
      const Case tested = case_for(example, outputs, mesh, strategy_of(decision), local);
      SearchResult result = search_in(tested, &shared);
      const auto label = [&](size_t axis) {
        return to_string(axis < decision.rules.size() ? decision.rules[axis] : rule_on(tested.strategy, axis));
      };
      std::vector<size_t> axes;
      for (size_t axis = 0; axis < mesh.axes().size(); ++axis) {
        if (mesh.axes()[axis].size > 1 && !is_all_replicated(rule_on(tested.strategy, axis))) axes.push_back(axis);
      }
      if (result.refutation && axes.size() != 1) {
        add_whole_mesh_fault(tested, std::move(result));
        continue;
      }
      for (const size_t axis : axes) {
        if (result.judged > 0) evidence_for(findings_.rules, label(axis)).add(tested, result);
      }
    }
  }

  void check_whole_program(const Example& example, const Mesh& mesh) {
    const Case tested =
        case_for(example, output_metas(registry_, example), mesh, {random_query(example, mesh).placements, {}}, false);
    SearchResult result = search_in(tested);
    findings_.runs += result.judged;
    if (result.refutation) add_whole_mesh_fault(tested, std::move(result));
  }

  void add_whole_mesh_fault(const Case& tested, SearchResult result) {
    if (!findings_.takes_whole_mesh_faults()) return;
    const Strategy& strategy = tested.strategy;
    const std::string outputs = strategy.outputs.empty() ? "as propagated" : joined(strategy.outputs);
    evidence_for(findings_.whole_mesh_faults, joined(strategy.inputs) + " -> " + outputs)
        .add(tested, std::move(result));
  }

  const Registry& registry_;
  const Op& op_;
  const Op& base_;
  const StrategyOptions& options_;
  Random random_;
  std::shared_ptr<ScenarioRunner> runner_;
  /// Those of the call at hand.
  std::shared_ptr<const Constants> constants_;
  StrategyFindings findings_;
};

}  // namespace

bool StrategyFindings::takes_whole_mesh_faults() const {
  return whole_mesh_faults.size() < kMostWholeMeshFaults && !any_refuted(rules);
}

void StrategyFindings::merge(StrategyFindings later) {
  runs += later.runs;
  for (auto& [label, evidence] : later.rules) evidence_for(rules, label).merge(std::move(evidence));
  if (any_refuted(rules)) whole_mesh_faults.clear();
  for (auto& [label, evidence] : later.whole_mesh_faults) {
    if (takes_whole_mesh_faults()) evidence_for(whole_mesh_faults, label).merge(std::move(evidence));
  }
}

Example lowered(const Example& example) {
  const BaseCall base = lower(example.call)[0];
  Example result{base.call};
  for (const int slot : base.slots) result.domains.push_back(example.domains[static_cast<size_t>(slot)]);
  return completed(std::move(result));
}

StrategyFindings check_calls(const Registry& registry, const Op& op, std::span<const Example> examples,
                             const StrategyOptions& options, uint64_t key) {
  return CallChecker(registry, op, options, key).run(examples);
}

bool offers(Propagator& propagator, const Call& call, const Mesh& mesh, const Strategy& strategy) {
  for (const Decision& decision : candidates(propagator, {call, mesh, strategy.inputs}, kCandidatesSearched)) {
    if (decision.inputs == strategy.inputs && unmasked(strategy_of(decision).outputs) == unmasked(strategy.outputs)) {
      return true;
    }
  }
  return false;
}

}  // namespace shardsim
