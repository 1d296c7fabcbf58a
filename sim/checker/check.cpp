#include "sim/checker/check.hpp"

#include <algorithm>
#include <set>

#include "propagator/lowering.hpp"
#include "sim/checker/evidence.hpp"

namespace shardsim {
namespace {

constexpr int kFewestTrialsForEachCase = 6;

/// An example, with what all rules need to know of it.
struct Prepared {
  Example example;
  Tensors outputs;
  /// The slots that take the outputs which the call writes without returning them.
  std::vector<int> only_written;
  std::shared_ptr<const Constants> constants;
};

Prepared prepare(const Registry& registry, const Example& example, const CheckOptions& options) {
  Prepared prepared{runnable(registry, example)};
  prepared.outputs = output_metas(registry, prepared.example);
  if (options.any_magnitude) prepared.constants = std::make_shared<Constants>(constants_of(registry, prepared.example));
  for (const BaseCall& base : lower(prepared.example.call)) {
    for (const BaseCall::Write& write : base.writes) {
      if (base.returned >= 0 && write.output >= base.returned) prepared.only_written.push_back(write.slot);
    }
  }
  return prepared;
}

/// Resolves negative dims, and refuses placements that the tensors cannot have.
void fit(Placements& placements, const Tensors& tensors, const char* what) {
  if (placements.size() != tensors.size()) {
    refuse("it places {} {}, but the call has {}", placements.size(), what, tensors.size());
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    Placement& placement = placements[index];
    if (!placement.is_shard()) continue;
    const int ndim = tensors[index].ndim();
    if (placement.dim < -ndim || placement.dim >= ndim) {
      refuse("{} has no dim for {}", describe(tensors[index]), to_string(placement));
    }
    if (placement.dim < 0) placement.dim += ndim;
  }
}

/// The rule with a placement for every output: a written tensor stays as it lies, and a number is replicated.
Rule fitted(Rule rule, const Prepared& prepared) {
  Tensors outputs = prepared.outputs;
  std::erase_if(outputs, [](const Tensor& output) { return !output.defined(); });
  fit(rule.inputs, prepared.example.call.tensors(), "inputs");
  if (rule.outputs.size() + prepared.only_written.size() == outputs.size()) {
    for (const int slot : prepared.only_written) rule.outputs.push_back(rule.inputs[static_cast<size_t>(slot)]);
  }
  if (rule.outputs.empty() && returns_number(prepared.example.call.op())) rule.outputs = {Placement::replicate()};
  fit(rule.outputs, outputs, "results");
  return rule;
}

/// The rule on one axis of the mesh, or on all of them if `axis` is the number of axes.
Strategy on_axis(const Rule& rule, const Mesh& mesh, int axis) {
  const auto spread = [&](const Placements& placements) {
    std::vector<Placements> lists;
    for (const Placement& placement : placements) {
      lists.emplace_back(static_cast<size_t>(mesh.ndim()), axis == mesh.ndim() ? placement : Placement::replicate());
      if (axis < mesh.ndim()) lists.back()[static_cast<size_t>(axis)] = placement;
    }
    return lists;
  };
  return {spread(rule.inputs), spread(rule.outputs)};
}

bool conditions_hold(const Rule& rule, const Case& tested) {
  const ShardSizes sizes = shard_sizes(tested);
  return !(rule.even && sizes.unequal) && !(rule.nonempty && sizes.empty);
}

std::vector<Mesh> one_axis_meshes(int smallest, int largest) {
  std::vector<Mesh> meshes;
  for (int size = smallest; size <= largest; ++size) meshes.push_back(Mesh::of({size}));
  return meshes;
}

class RuleChecker {
 public:
  RuleChecker(const Registry& registry, const std::vector<Prepared>& examples, const Rule& rule,
              const CheckOptions& options)
      : registry_(registry),
        examples_(examples),
        rule_(rule),
        options_(options),
        evidence_(to_string(rule)),
        key_(mix(options.seed, hash_text(to_string(rule)))) {}

  RuleReport run() {
    const bool any_mesh = options_.meshes.empty();
    std::vector<Case> cases = cases_on(any_mesh ? default_meshes() : options_.meshes);
    // A prime size may be all that meets the rule's condition.
    if (cases.empty() && any_mesh) cases = cases_on(one_axis_meshes(5, 13));
    const int share = 2 * options_.trials / std::max(static_cast<int>(cases.size()), 2);
    const int trials = std::max(share, std::min(kFewestTrialsForEachCase, options_.trials));
    for (const Case& tested : cases) {
      evidence_.add(tested, search(registry_, tested, next_key(), trials));
      if (evidence_.refutation() && !options_.shrink) return evidence_.report(registry_, nullptr, key_);
    }
    if (evidence_.refutation() && examples_.size() == 1 && shard_sizes(evidence_.refutation()->tested).unequal) {
      for (const Case& tested : cases_on(one_axis_meshes(2, 8))) {
        evidence_.add_contrast(tested, search(registry_, tested, next_key(), options_.trials / 8));
      }
    }
    const Freedom freedom{options_.shrink_shapes, any_mesh, examples_.size() > 1,
                          [this](const Case& tested) { return conditions_hold(rule_, tested); }};
    return evidence_.report(registry_, &freedom, key_);
  }

 private:
  std::vector<Mesh> default_meshes() const {
    std::vector<Mesh> meshes = {Mesh::of({2}), Mesh::of({3}), Mesh::of({4}), Mesh::of({2, 2}), Mesh::of({2, 3})};
    if (std::none_of(rule_.inputs.begin(), rule_.inputs.end(), [](const auto& p) { return p.is_shard(); }))
      return meshes;
    std::set<int> added;
    for (const Prepared& prepared : examples_) {
      for (const int size : sizes_that_do_not_divide(prepared.example)) {
        if (added.insert(size).second) meshes.push_back(Mesh::of({size}));
      }
    }
    return meshes;
  }

  uint64_t next_key() { return mix(key_, searches_++); }

  std::optional<Rule> rule_for(const Prepared& prepared) {
    std::optional<Rule> rule;
    try {
      rule = fitted(rule_, prepared);
    } catch (const Refusal& misfit) {
      if (examples_.size() == 1) reject("rule '{}' does not fit the call: {}", to_string(rule_), misfit.what());
      if (!fits_any_) evidence_.pass_over(fmt::format("it fits no sampled call: {}", misfit.what()));
      return std::nullopt;
    }
    if (!std::exchange(fits_any_, true)) evidence_.pass_over("");
    for (size_t slot = 0; slot < rule->inputs.size(); ++slot) {
      const Placement& placement = rule->inputs[slot];
      const DType dtype = prepared.example.call.tensors()[slot].dtype();
      if (!placement.is_partial() || can_be_pending(dtype, placement.reduction)) continue;
      evidence_.pass_over(fmt::format("a tensor of {} cannot be {}", to_string(dtype), to_string(placement)));
      return std::nullopt;
    }
    return rule;
  }

  std::vector<Case> cases_on(const std::vector<Mesh>& meshes) {
    std::vector<Case> cases;
    for (const Prepared& prepared : examples_) {
      const std::optional<Rule> rule = rule_for(prepared);
      if (!rule) continue;
      for (const Mesh& mesh : meshes) {
        for (int axis = 0; axis < mesh.ndim() + (mesh.ndim() > 1 ? 1 : 0); ++axis) {
          Case tested{prepared.example, prepared.outputs, mesh, on_axis(*rule, mesh, axis), !options_.local_steps};
          tested.constants = prepared.constants;
          if ((axis == mesh.ndim() ? mesh.size() : mesh.size(axis)) == 1) {
            evidence_.pass_over("an axis of one rank splits nothing");
          } else if (conditions_hold(rule_, tested)) {
            cases.push_back(std::move(tested));
          } else {
            evidence_.pass_over("the shards do not meet its condition");
          }
        }
      }
    }
    return cases;
  }

  const Registry& registry_;
  const std::vector<Prepared>& examples_;
  const Rule& rule_;
  const CheckOptions& options_;
  Evidence evidence_;
  uint64_t key_;
  uint64_t searches_ = 0;
  bool fits_any_ = false;
};

std::string by_rank(const HeldTensor& tensor) {
  constexpr size_t kRanksShown = 8;
  std::string text;
  for (size_t rank = 0; rank < std::min(tensor.pieces.size(), kRanksShown); ++rank) {
    text += fmt::format("  rank {}: {}\n", rank, format_values(tensor.pieces[rank]));
  }
  if (tensor.pieces.size() > kRanksShown) text += fmt::format("  and {} more\n", tensor.pieces.size() - kRanksShown);
  return text;
}

}  // namespace

std::vector<RuleReport> check_rules(const Registry& registry, const std::vector<Example>& examples, const Rules& rules,
                                    const CheckOptions& options) {
  std::vector<Prepared> prepared;
  for (const Example& example : examples) prepared.push_back(prepare(registry, example, options));
  std::vector<RuleReport> reports;
  for (const Rule& rule : rules) {
    reports.push_back(RuleChecker(registry, prepared, rule, options).run());
    if (prepared.empty()) reports.back().passed_over = "there is no call to try it on";
  }
  return reports;
}

std::string_view to_string(Verdict verdict) {
  return verdict == Verdict::holds ? "holds" : verdict == Verdict::refuted ? "refuted" : "untested";
}

std::string to_string(const Counterexample& counterexample) {
  std::vector<std::string> names;
  for (const HeldTensor& input : counterexample.inputs) names.push_back(input.name);
  std::string text =
      fmt::format("{} on a mesh of {}\n", to_string(counterexample.call, names), to_string(counterexample.mesh));
  for (const HeldTensor& input : counterexample.inputs) {
    text += fmt::format("{}: {} {} = {}\n", input.name, describe(input.value), to_string(input.placements),
                        format_values(input.value));
    if (input.placements != replicated(counterexample.mesh)) text += by_rank(input);
  }
  const HeldTensor& got = counterexample.got;
  if (!got.pieces.empty()) text += fmt::format("{}: {}\n{}", got.name, to_string(got.placements), by_rank(got));
  if (got.value.defined()) text += fmt::format("got:  {}\n", format_values(got.value));
  if (counterexample.want.defined()) text += fmt::format("want: {}\n", format_values(counterexample.want));
  text += counterexample.message + '\n';
  if (!counterexample.condition.empty()) text += fmt::format("It fails {}.\n", counterexample.condition);
  return text;
}

}  // namespace shardsim
