#include "propagator/axis_rules.hpp"

#include <algorithm>

#include "propagator/lowering.hpp"
#include "propagator/selection.hpp"

namespace shardsim {
namespace {

/// Resolves negative dims. False if a tensor lacks the dim that it is cut on.
bool resolve_dims(Placements& placements, const Tensors& tensors) {
  for (size_t i = 0; i < placements.size(); ++i) {
    if (!placements[i].is_shard()) continue;
    int& dim = placements[i].dim;
    if (dim < 0) dim += tensors[i].ndim();
    if (dim < 0 || dim >= tensors[i].ndim()) return false;
  }
  return true;
}

bool dtypes_fit(const Placements& placements, const Tensors& tensors) {
  for (size_t i = 0; i < placements.size(); ++i) {
    if (placements[i].is_partial() && !can_be_pending(tensors[i].dtype(), placements[i].reduction)) return false;
  }
  return true;
}

/// The slots of the tensors that are written and not returned. Their new values are the last outputs.
std::vector<int> unreturned_slots(const Call& call) {
  const BaseCall own = lower(call).front();
  std::vector<int> slots;
  for (const BaseCall::Write& write : own.writes) {
    if (own.returned >= 0 && write.output >= own.returned) slots.push_back(write.slot);
  }
  return slots;
}

/// The split factors of the `_S` placements in the query.
std::vector<int64_t> shown_factors(const Query& query) {
  std::vector<int64_t> factors;
  const auto note = [&](const Placements& placements) {
    for (const Placement& placement : placements) {
      const bool strided = placement.is_shard() && placement.factor > 1;
      if (strided && std::count(factors.begin(), factors.end(), placement.factor) == 0) {
        factors.push_back(placement.factor);
      }
    }
  };
  for (const Placements& placements : query.placements) note(placements);
  for (const Query::Write& write : query.writes) note(write.placements);
  return factors;
}

/// The rule with `_S(d, factor)` for each `S(d)`; nothing unless all its shards are such.
std::optional<Rule> with_factor(Rule rule, int64_t factor) {
  bool cuts = false;
  for (Placements* side : {&rule.inputs, &rule.outputs}) {
    for (Placement& placement : *side) {
      if (!placement.is_shard()) continue;
      if (placement.factor != 1) return std::nullopt;
      placement.factor = factor;
      cuts = true;
    }
  }
  return cuts ? std::optional(std::move(rule)) : std::nullopt;
}

}  // namespace

StrategySource strategy_source(const Op& op) {
  if (op.given_rules) return StrategySource::given_rules;
  if (op.base != nullptr) return strategy_source(*op.base);
  if (op.data_dependent_shape) return StrategySource::none;
  if (op.rules) return StrategySource::rules;
  if (op.strategies) return StrategySource::strategy_function;
  if (op.propagation) return StrategySource::propagation_rule;
  return op.decomposition ? StrategySource::decomposition : StrategySource::none;
}

std::string_view to_string(StrategySource source) {
  constexpr std::string_view kNames[] = {"given rules",      "one-axis rules", "strategy function",
                                         "propagation rule", "decomposition",  "none (runs replicated)"};
  return kNames[static_cast<size_t>(source)];
}

bool is_all_replicated(const Rule& rule) {
  const auto is_r = [](const Placement& placement) { return placement.is_replicate(); };
  return std::all_of(rule.inputs.begin(), rule.inputs.end(), is_r) &&
         std::all_of(rule.outputs.begin(), rule.outputs.end(), is_r);
}

Rules given_rules_for(const Query& query, const Tensors& outputs) {
  const Op& op = query.call.op();
  const Tensors& inputs = query.call.tensors();
  const Tensors placed = placed_outputs(outputs);
  const std::vector<int> unreturned = unreturned_slots(query.call);
  const size_t results = placed.size() - std::min(placed.size(), unreturned.size());

  Rules rules;
  bool counts_fit = op.given_rules->empty();
  for (Rule rule : *op.given_rules) {
    if (rule.outputs.empty() && returns_number(op)) rule.outputs.resize(results);
    if (rule.inputs.size() != inputs.size()) continue;
    if (rule.outputs.size() == results) {
      for (const int slot : unreturned) rule.outputs.push_back(rule.inputs[static_cast<size_t>(slot)]);
    }
    if (rule.outputs.size() != placed.size()) continue;
    counts_fit = true;
    // The outputs' dtypes go unchecked: a rule that is wrong about them is for the judge to report.
    if (resolve_dims(rule.inputs, inputs) && resolve_dims(rule.outputs, placed) && dtypes_fit(rule.inputs, inputs) &&
        !is_all_replicated(rule)) {
      rules.push_back(std::move(rule));
    }
  }
  if (!counts_fit) {
    refuse("this call has {} tensor argument(s) and {} result(s), but no given rule does; the first is '{}'",
           inputs.size(), results, to_string(op.given_rules->front()));
  }
  return rules;
}

Rules applicable_rules(const Query& query, const Tensors& outputs, Rules rules) {
  const Tensors& inputs = query.call.tensors();
  const Tensors placed = placed_outputs(outputs);
  for (Rule& rule : rules) {
    if (rule.inputs.size() != inputs.size() || rule.outputs.size() != placed.size()) {
      refuse("the rule '{}' does not fit a call with {} tensor argument(s) and {} output(s)", to_string(rule),
             inputs.size(), placed.size());
    }
  }
  size_t kept = 0;
  for (Rule& rule : rules) {
    if (resolve_dims(rule.inputs, inputs) && resolve_dims(rule.outputs, placed) && dtypes_fit(rule.inputs, inputs) &&
        dtypes_fit(rule.outputs, placed) && !is_all_replicated(rule)) {
      std::swap(rules[kept++], rule);
    }
  }
  rules.resize(kept);

  for (const int64_t factor : shown_factors(query)) {
    for (size_t index = 0; index < kept; ++index) {
      if (!rules[index].any_shard_kind) continue;
      if (std::optional<Rule> strided = with_factor(rules[index], factor)) rules.push_back(std::move(*strided));
    }
  }
  return rules;
}

}  // namespace shardsim
