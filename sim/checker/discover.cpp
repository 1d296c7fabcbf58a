#include "sim/checker/discover.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "propagator/lowering.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/checker/samples.hpp"
#include "sim/checker/strategy_check.hpp"
#include "sim/checker/trial.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/writer.hpp"

namespace shardsim {
namespace {

constexpr int kSamples = 48;
/// Combinations of input placements: for one call, and for all the samples that are searched.
constexpr int64_t kMostCombinations = 300'000;
constexpr int64_t kCombinationsForSamples = 6'000;
constexpr int kSiftingTrials = 12;
constexpr int kSiftingDraws = 60;

using Choices = std::vector<Placements>;

Placements choices_for(const Tensor& tensor, bool is_input) {
  Placements choices = {Placement::replicate()};
  for (int dim = 0; dim < tensor.ndim(); ++dim) choices.push_back(Placement::shard(dim));
  for (const Reduction reduction : {Reduction::sum, Reduction::avg, Reduction::max, Reduction::min}) {
    if (!is_input || can_be_pending(tensor.dtype(), reduction)) choices.push_back(Placement::partial(reduction));
  }
  return choices;
}

Choices choices_for(const Tensors& tensors, bool are_inputs) {
  Choices choices;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) choices.push_back(choices_for(tensor, are_inputs));
  }
  return choices;
}

int64_t count_combinations(const Choices& choices) {
  int64_t count = 1;
  for (const Placements& one : choices) count = std::min(count * std::ssize(one), kMostCombinations + 1);
  return count;
}

/// One of each list; the last varies fastest.
Placements combination(const Choices& choices, int64_t index) {
  Placements chosen(choices.size());
  for (size_t position = choices.size(); position-- > 0; index /= std::ssize(choices[position])) {
    chosen[position] = choices[position][static_cast<size_t>(index % std::ssize(choices[position]))];
  }
  return chosen;
}

std::vector<Placements> on_one_axis(const Placements& placements) {
  std::vector<Placements> lists;
  for (const Placement& placement : placements) lists.push_back({placement});
  return lists;
}

/// The output placements that no trial has refuted, under some placements of the inputs.
struct Sifted {
  Choices survivors;
  /// Whether a rank's call failed, or gave a shape that no placement fits. Pending inputs cannot mend that.
  bool misfit = false;
  /// Whether a trial refuted the last of them.
  bool refuted = false;
};

/// One run of the ranks serves all placements, unless the op rewrites its arguments by how its result lies.
void sift_once(Trial& trial, const Case& tested, Sifted& sifted) {
  Choices& survivors = sifted.survivors;
  const Op& op = tested.example.call.op();
  const bool reruns = op.base_or_self().localize || op.random;
  if (!reruns && trial.run_ranks(on_one_axis(Placements(survivors.size())))) {
    sifted.misfit = sifted.refuted = true;
    return;
  }
  size_t index = 0;
  for (size_t output = 0; output < tested.outputs.size() && !sifted.refuted; ++output) {
    if (!tested.outputs[output].defined()) continue;
    std::erase_if(survivors[index], [&](const Placement& placement) {
      Placements placed(survivors.size());
      placed[index] = placement;
      return (reruns && trial.run_ranks(on_one_axis(placed))) || trial.judge(output, {placement});
    });
    sifted.refuted = survivors[index++].empty();
    if (!sifted.refuted || reruns || op.base_or_self().data_dependent_shape) continue;
    const Placements all = choices_for(tested.outputs[output], false);
    sifted.misfit =
        std::none_of(all.begin(), all.end(), [&](const auto& one) { return trial.shapes_fit(output, {one}); });
  }
}

/// Tries a few sets of inputs under the case's input placements.
Sifted sift(const Registry& registry, const Case& tested, uint64_t key) {
  Sifted sifted{choices_for(tested.outputs, false)};
  int judged = 0;
  for (int draw = 0; draw < kSiftingDraws && judged < kSiftingTrials && !sifted.refuted; ++draw) {
    Trial trial(registry, tested, draw_inputs(tested, mix(key, static_cast<uint64_t>(draw))));
    if (!trial.excuse().empty()) continue;
    ++judged;
    sift_once(trial, tested, sifted);
  }
  if (judged == 0 || sifted.refuted) sifted.survivors = Choices(1);
  return sifted;
}

/// Replicas are one way to lie under such a placement.
bool admits_replicas(const Placement& placement) {
  return placement.is_partial() && !placement.is_partial(Reduction::sum);
}

/// Whether `weak` adds nothing to `strong`, which takes the same inputs or more, and gives replicas where `weak` leaves
/// something pending. Unless `any_pending`, only where `weak` is then sure to hold.
bool implies(const Rule& strong, const Rule& weak, bool any_pending) {
  const auto takes = [](const Placement& a, const Placement& b) {
    return a == b || (admits_replicas(a) && b.is_replicate());
  };
  const auto gives = [&](const Placement& a, const Placement& b) {
    return a == b || (a.is_replicate() && (any_pending ? b.is_partial() : admits_replicas(b)));
  };
  return (!strong.even || weak.even) && (!strong.nonempty || weak.nonempty || weak.even) &&
         std::equal(strong.inputs.begin(), strong.inputs.end(), weak.inputs.begin(), weak.inputs.end(), takes) &&
         std::equal(strong.outputs.begin(), strong.outputs.end(), weak.outputs.begin(), weak.outputs.end(), gives);
}

/// Greater than that of any other rule which it implies.
int64_t strength_of(const Rule& rule) {
  return std::count_if(rule.inputs.begin(), rule.inputs.end(), admits_replicas) +
         std::count(rule.outputs.begin(), rule.outputs.end(), Placement::replicate());
}

/// Sizes that make each dim of the example even, so that rules which need that are found too.
std::set<int> sifting_sizes(const Example& example, const CheckOptions& options) {
  std::set<int> sizes;
  for (const Mesh& mesh : options.meshes) {
    for (const MeshAxis& axis : mesh.axes()) sizes.insert(axis.size);
  }
  sizes.erase(1);
  if (!options.meshes.empty()) return sizes;
  sizes.insert(2);
  for (const Tensor& tensor : example.call.tensors()) {
    for (const int64_t size : tensor.shape()) {
      for (const int prime : {2, 3, 5, 7}) {
        if (size % prime != 0) continue;
        sizes.insert(prime);
        break;
      }
    }
  }
  return sizes;
}

bool is_listed_before(const Rule& a, const Rule& b) {
  const auto order = [](const Rule& rule) {
    std::vector<std::tuple<Placement::Kind, int, Reduction>> keys;
    bool pending = false;
    for (const Placement& placement : rule.inputs) pending = pending || placement.is_partial();
    for (const Placements* side : {&rule.inputs, &rule.outputs}) {
      for (const Placement& placement : *side) keys.emplace_back(placement.kind, placement.dim, placement.reduction);
    }
    return std::tuple(rule.inputs.size(), pending, keys);
  };
  return order(a) < order(b);
}

enum class Fate : uint8_t { open, refuted, misfit };

/// What follows for a combination from the earlier ones that have `R` in the place of one of its pending inputs.
Fate inherited_fate(const Choices& choices, const Placements& chosen, int64_t index, const std::vector<Fate>& fates) {
  Fate fate = Fate::open;
  int64_t stride = 1;
  for (size_t position = choices.size(); position-- > 0; stride *= std::ssize(choices[position])) {
    if (!chosen[position].is_partial()) continue;
    const Fate with_replicas =
        fates[static_cast<size_t>(index - index / stride % std::ssize(choices[position]) * stride)];
    if (with_replicas == Fate::misfit || admits_replicas(chosen[position])) fate = std::max(fate, with_replicas);
  }
  return fate;
}

std::vector<Example> without_repeats(const std::vector<Example>& examples) {
  std::set<std::string> seen;
  std::vector<Example> distinct;
  for (const Example& example : examples) {
    std::string key = to_string(example.call);
    for (const Domain& domain : example.domains) {
      key += domain.range ? fmt::format(";{} to {}", domain.range->low, domain.range->high) : ";";
      if (!domain.values.defined()) continue;
      for (const double value : domain.values.to_doubles()) key += fmt::format(" {}", value);
    }
    if (seen.insert(key).second) distinct.push_back(example);
  }
  return distinct;
}

class Discoverer {
 public:
  Discoverer(const Registry& registry, const std::vector<Example>& examples, const CheckOptions& options)
      : registry_(registry), options_(options), propagator_(registry) {
    for (const Example& example : examples) examples_.push_back(runnable(registry, example));
    options_.shrink = false;
  }

  Discovery run() {
    int64_t allowance = examples_.size() == 1 ? kMostCombinations : kCombinationsForSamples;
    for (const Example& example : examples_) {
      const int64_t combinations = count_combinations(choices_for(example.call.tensors(), true));
      if (combinations > kMostCombinations && examples_.size() == 1) {
        throw LimitExceeded(
            fmt::format("the inputs can lie in more than {} ways; use fewer tensors or dims", kMostCombinations));
      }
      // However costly the samples are, one is searched.
      if (combinations > (searched_ ? allowance : kMostCombinations)) continue;
      allowance -= combinations;
      gather_candidates(example);
    }
    if (!searched_) reject("there is no sampled call to search; give the op samples, or use a rule file with 'call'");
    Discovery discovery;
    std::vector<Rule> strongest_first;
    for (const auto& candidate : candidates_) strongest_first.push_back(candidate.first);
    std::stable_sort(strongest_first.begin(), strongest_first.end(),
                     [](const Rule& a, const Rule& b) { return strength_of(a) > strength_of(b); });
    for (const Rule& rule : strongest_first) judge(rule, candidates_.at(rule), discovery);
    std::sort(discovery.rules.begin(), discovery.rules.end(), is_listed_before);
    std::sort(discovery.missing.begin(), discovery.missing.end(), is_listed_before);
    std::sort(discovery.nearly.begin(), discovery.nearly.end(),
              [](const auto& a, const auto& b) { return is_listed_before(a.first, b.first); });
    return discovery;
  }

 private:
  void gather_candidates(const Example& example) {
    searched_ = true;
    const Choices inputs = choices_for(example.call.tensors(), true);
    Case tested{example, output_metas(registry_, example)};
    if (choices_for(tested.outputs, false).empty()) return;
    tested.constants = std::make_shared<Constants>(constants_of(registry_, example));
    for (const int size : sifting_sizes(example, options_)) {
      tested.mesh = Mesh::of({size});
      std::vector<Fate> fates(static_cast<size_t>(count_combinations(inputs)), Fate::open);
      // Combination 0 is all-R, which goes without saying.
      for (int64_t index = 1; index < count_combinations(inputs); ++index) {
        const Placements placements = combination(inputs, index);
        Fate& fate = fates[static_cast<size_t>(index)] = inherited_fate(inputs, placements, index, fates);
        if (fate != Fate::open) continue;
        tested.strategy.inputs = on_one_axis(placements);
        const Sifted sifted = sift(registry_, tested, mix(options_.seed, static_cast<uint64_t>(index)));
        fate = sifted.misfit ? Fate::misfit : sifted.refuted ? Fate::refuted : Fate::open;
        const Choices& outputs = sifted.survivors;
        for (int64_t result = 0; result < count_combinations(outputs); ++result) {
          const Rule rule{placements, combination(outputs, result)};
          tested.strategy.outputs = on_one_axis(rule.outputs);
          if (std::vector<Case>& seen = candidates_[rule]; seen.size() < kWitnesses) seen.push_back(tested);
        }
      }
    }
  }

  void judge(const Rule& plain, const std::vector<Case>& witnesses, Discovery& discovery) {
    // On a given mesh the shapes settle whether shards are equal, so conditions add nothing.
    const bool tries_conditions = options_.meshes.empty() || examples_.size() > 1;
    const bool cuts = std::any_of(plain.inputs.begin(), plain.inputs.end(), [](const auto& p) { return p.is_shard(); });
    for (int condition = 0; condition < (tries_conditions && cuts ? 3 : 1); ++condition) {
      Rule rule = plain;
      rule.nonempty = condition == 1;
      rule.even = condition == 2;
      const auto follows = [&](bool any_pending) {
        return std::any_of(discovery.rules.begin(), discovery.rules.end(),
                           [&](const Rule& held) { return implies(held, rule, any_pending); });
      };
      // Among several examples, the stronger rule may fit fewer.
      if (!(examples_.size() == 1 && follows(false)) &&
          check_rules(registry_, examples_, {rule}, options_)[0].verdict != Verdict::holds) {
        continue;
      }
      if (!follows(true) && is_missing(rule, witnesses)) discovery.missing.push_back(rule);
      discovery.rules.push_back(rule);
      return;
    }
    if (examples_.size() > 1 && witnesses.size() == kWitnesses) note_near_miss(plain, discovery);
  }

  /// Whether the strategy lacks the rule wherever it was seen to hold.
  bool is_missing(const Rule& rule, const std::vector<Case>& witnesses) {
    return std::none_of(witnesses.begin(), witnesses.end(), [&](const Case& witness) {
      const std::vector<BaseCall> calls = lower(witness.example.call);
      Strategy strategy{{}, witness.strategy.outputs};
      for (const int slot : calls[0].slots) strategy.inputs.push_back({rule.inputs[static_cast<size_t>(slot)]});
      strategy.outputs.resize(strategy.outputs.size() / calls.size());
      return offers(propagator_, calls[0].call, witness.mesh, strategy);
    });
  }

  /// Notes a rule that holds on the examples whose operands are floats of one shape.
  void note_near_miss(const Rule& rule, Discovery& discovery) const {
    std::vector<Example> plain = examples_;
    std::erase_if(plain, [](const Example& example) {
      const Tensors& tensors = example.call.tensors();
      return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
        return !is_floating(tensor.dtype()) || tensor.shape() != tensors[0].shape();
      });
    });
    if (plain.size() < kWitnesses || plain.size() == examples_.size()) return;
    const RuleReport report = check_rules(registry_, plain, {rule}, options_)[0];
    if (report.verdict == Verdict::holds)
      discovery.nearly.emplace_back(rule, "for floating-point operands of one shape");
  }

  static constexpr size_t kWitnesses = 4;

  const Registry& registry_;
  std::vector<Example> examples_;
  CheckOptions options_;
  Propagator propagator_;
  /// Each with some cases in which it survived.
  std::map<Rule, std::vector<Case>, decltype(&is_listed_before)> candidates_{is_listed_before};
  bool searched_ = false;
};

Node rules_json(const Rules& rules) {
  Node list = Node::list();
  for (const Rule& rule : rules) list.add(to_string(rule));
  return list;
}

/// `head` holds the rule file's keys before `rules`.
void write_discovery(const Discovery& discovery, const std::string& head, Outcome& outcome, Node& json) {
  outcome.text = fmt::format("---\nname: {}\n{}rules:{}\n", yaml_string(outcome.row.name), head,
                             discovery.rules.empty() ? " []" : "");
  for (const Rule& rule : discovery.rules) {
    const bool missing = std::count(discovery.missing.begin(), discovery.missing.end(), rule) > 0;
    outcome.text += fmt::format("  - \"{}\"{}\n", to_string(rule), missing ? "  # missing from the strategy" : "");
  }
  Node nearly = Node::list();
  for (const auto& [rule, condition] : discovery.nearly) {
    outcome.text += fmt::format("  # \"{}\" holds {}\n", to_string(rule), condition);
    nearly.add(Node::map().set("rule", to_string(rule)).set("holds", condition));
  }
  json.set("rules", rules_json(discovery.rules)).set("missing", rules_json(discovery.missing)).set("nearly", nearly);
}

}  // namespace

Discovery discover(const Registry& registry, const std::vector<Example>& examples, const CheckOptions& options) {
  return Discoverer(registry, examples, options).run();
}

Outcome discover_record(const Registry& registry, const Record& record, uint64_t seed, std::string_view filter) {
  return guarded(record, filter, [&](const Node& root, Outcome& outcome, Node& json) {
    const RuleFile file = read_rule_file(root, registry);
    std::string head;
    for (const char* key : {"mesh", "ops", "tensors", "call", "op"}) {
      if (const Node* value = root.find(key)) head += fmt::format("{}: {}\n", key, to_json(*value));
    }
    write_discovery(discover(*file.registry, file.examples(seed, kSamples), {seed, file.meshes}), head, outcome, json);
  });
}

Outcome discover_op(const Registry& registry, const Op& op, uint64_t seed) {
  return guarded(op.name, {}, [&](Outcome& outcome, Node& json) {
    std::vector<Example> examples = draw_examples(registry, op, seed, kSamples);
    // A user's op often has a few examples, which are then drawn again and again.
    if (!op.built_in) examples = without_repeats(examples);
    write_discovery(discover(registry, examples, {seed}), fmt::format("op: {}\n", op.name), outcome, json);
  });
}

}  // namespace shardsim
