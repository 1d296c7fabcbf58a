#include "sim/checker/strategy_check.hpp"

#include <algorithm>
#include <map>

#include "propagator/lowering.hpp"
#include "propagator/variants.hpp"
#include "sim/checker/evidence.hpp"
#include "sim/checker/replay.hpp"
#include "sim/checker/samples.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

constexpr size_t kCandidatesTried = 3;
constexpr size_t kCandidatesSearched = 64;
constexpr int kMostWholeMeshFaults = 3;

/// The call that the propagator is asked about on behalf of `example`.
Example lowered(const Example& example) {
  const BaseCall base = lower(example.call)[0];
  Example result{base.call};
  for (const int slot : base.slots) result.domains.push_back(example.domains[static_cast<size_t>(slot)]);
  return completed(std::move(result));
}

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

bool is_all_replicated(const Rule& rule) {
  const auto all = [](const Placements& list) { return list == Placements(list.size()); };
  return all(rule.inputs) && all(rule.outputs);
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

class StrategyChecker {
 public:
  StrategyChecker(const Registry& registry, const Op& op, const StrategyOptions& options)
      : registry_(registry),
        op_(op),
        base_(op.base != nullptr ? *op.base : op),
        options_(options),
        random_(mix(options.seed, hash_text(op.name))),
        propagator_(registry),
        runner_(registry, {.seed = options.seed}) {}

  StrategyReport run(const std::vector<Example>& examples) {
    std::vector<Example> base_examples;
    for (const Example& example : examples) {
      ++report_.calls;
      const Example& base = base_examples.emplace_back(lowered(example));
      const Tensors outputs = output_metas(registry_, base);
      check_one_axis_rules(base, outputs, Mesh::of({next_axis_size()}));
      check_candidates(base, outputs, next_mesh());
      check_whole_program(example, next_mesh());
    }
    const Freedom freedom{true, true, true, [this](const Case& tested) {
                            return tested.run_program ||
                                   offers(propagator_, tested.example.call, tested.mesh, tested.strategy);
                          }};
    for (const auto* group : {&rules_, &whole_mesh_faults_}) {
      for (const auto& [label, evidence] : *group) {
        report_.rules.push_back(evidence.report(registry_, options_.shrink ? &freedom : nullptr, random_.bits()));
      }
    }
    if (base_.cache_key) report_.key_faults = check_cache_key(registry_, base_examples, random_.bits());
    return std::move(report_);
  }

 private:
  using EvidenceByLabel = std::map<std::string, Evidence>;

  static Evidence& evidence_for(EvidenceByLabel& group, const std::string& label) {
    return group.try_emplace(label, label).first->second;
  }

  Mesh next_mesh() { return options_.meshes.empty() ? draw_mesh(random_) : random_.pick(options_.meshes); }

  int next_axis_size() {
    if (options_.meshes.empty()) return static_cast<int>(random_.integer(2, 4));
    return std::max(random_.pick(next_mesh().axes()).size, 2);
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

  bool fails_as_program(Counterexample& found) {
    const ScenarioResult result = runner_.run(replay_of(found, op_.name));
    if (result.status == Status::pass) return false;
    if (!result.failure) reject("{}: {}", to_string(found.call), result.error);
    if (ran_out_of_range(*result.failure)) return false;
    if (result.failure->kind == FailureKind::refused && base_.propagation && !base_.built_in) return false;
    found.kind = result.failure->kind;
    found.message = result.failure->message;
    for (const auto& [label, text] : result.failure->details) found.message += fmt::format("; {}: {}", label, text);
    return true;
  }

  Case case_for(const Example& example, const Tensors& outputs, const Mesh& mesh, Strategy strategy, bool local) {
    Case tested{example, outputs, mesh, std::move(strategy), base_.given_rules.has_value()};
    if (!local) tested.run_program = [this](Counterexample& found) { return fails_as_program(found); };
    return tested;
  }

  /// Whole programs take several times as long as local calls.
  SearchResult search_in(const Case& tested) {
    return search(registry_, tested, random_.bits(), tested.run_program ? (options_.trials + 3) / 4 : options_.trials);
  }

  void check_one_axis_rules(const Example& example, const Tensors& outputs, const Mesh& mesh) {
    const Query query = random_query(example, mesh);
    for (const Rule& rule : propagator_.one_axis_rules(query)) {
      Evidence& evidence = evidence_for(rules_, to_string(rule));
      std::optional<Strategy> strategy = combine_rules(query, outputs, {rule});
      if (!strategy) {
        evidence.pass_over("the shards do not meet its condition");
        continue;
      }
      const Case tested = case_for(example, outputs, mesh, std::move(*strategy), base_.origin != Origin::decomposition);
      evidence.add(tested, search_in(tested));
    }
  }

  void check_candidates(const Example& example, const Tensors& outputs, const Mesh& mesh) {
    for (const Decision& decision : candidates(propagator_, random_query(example, mesh), kCandidatesTried)) {
      const bool local = decision.route == Decision::Route::local;
      const Case tested = case_for(example, outputs, mesh, strategy_of(decision), local);
      SearchResult result = search_in(tested);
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
        if (result.judged > 0) evidence_for(rules_, label(axis)).add(tested, result);
      }
    }
  }

  void check_whole_program(const Example& example, const Mesh& mesh) {
    const Case tested =
        case_for(example, output_metas(registry_, example), mesh, {random_query(example, mesh).placements, {}}, false);
    SearchResult result = search_in(tested);
    report_.runs += result.judged;
    if (result.refutation) add_whole_mesh_fault(tested, std::move(result));
  }

  void add_whole_mesh_fault(const Case& tested, SearchResult result) {
    // One wrong rule spoils many combinations, which would only repeat the finding.
    const auto is_refuted = [](const auto& entry) { return entry.second.refutation().has_value(); };
    if (std::ssize(whole_mesh_faults_) == kMostWholeMeshFaults ||
        std::any_of(rules_.begin(), rules_.end(), is_refuted)) {
      return;
    }
    const Strategy& strategy = tested.strategy;
    const std::string outputs = strategy.outputs.empty() ? "as propagated" : joined(strategy.outputs);
    evidence_for(whole_mesh_faults_, joined(strategy.inputs) + " -> " + outputs).add(tested, std::move(result));
  }

  const Registry& registry_;
  const Op& op_;
  const Op& base_;
  const StrategyOptions& options_;
  Random random_;
  Propagator propagator_;
  ScenarioRunner runner_;
  StrategyReport report_;
  EvidenceByLabel rules_;
  EvidenceByLabel whole_mesh_faults_;
};

}  // namespace

StrategyReport check_strategy(const Registry& registry, const Op& op, const StrategyOptions& options) {
  return StrategyChecker(registry, op, options).run(draw_examples(registry, op, options.seed, options.calls));
}

StrategyReport check_strategy(const Registry& registry, const Example& example, const StrategyOptions& options) {
  const std::vector<Example> repeated(static_cast<size_t>(options.calls), runnable(registry, example));
  return StrategyChecker(registry, example.call.op(), options).run(repeated);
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
