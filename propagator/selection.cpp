#include "propagator/selection.hpp"

#include <algorithm>

#include "propagator/lowering.hpp"

namespace shardsim {
namespace {

using Side = Placements Rule::*;

/// For each tensor on one side of the rules, its placements on the whole mesh.
std::vector<Placements> by_tensor(const Rules& rule_per_axis, Side side, size_t tensors) {
  std::vector<Placements> lists(tensors);
  for (Placements& list : lists) list.resize(rule_per_axis.size());
  for (size_t axis = 0; axis < rule_per_axis.size(); ++axis) {
    for (size_t i = 0; i < tensors; ++i) lists[i][axis] = (rule_per_axis[axis].*side)[i];
  }
  return lists;
}

Placements on_axis(const std::vector<Placements>& lists, size_t axis) {
  Placements placements;
  placements.reserve(lists.size());
  for (const Placements& list : lists) placements.push_back(list[axis]);
  return placements;
}

/// Whether the reductions commute, and the dims that each rule cuts meet its conditions over the whole mesh.
bool side_holds(const Query& query, const Rules& rule_per_axis, const Tensors& tensors,
                const std::vector<Placements>& lists) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!reductions_commute(lists[i])) return false;
    for (size_t axis = 0; axis < rule_per_axis.size(); ++axis) {
      const Rule& rule = rule_per_axis[axis];
      const bool even = rule.even || !query.call.op().allows_uneven;
      if (!lists[i][axis].is_shard() || !(even || rule.nonempty)) continue;
      const int dim = lists[i][axis].dim;
      const SizeBounds sizes = local_size_bounds(tensors[i].size(dim), dim, query.mesh, lists[i]);
      if ((even && sizes.smallest != sizes.largest) || (rule.nonempty && sizes.smallest == 0)) return false;
    }
  }
  return true;
}

/// Leaves `MaskP` where `P(sum)` is asked for, and makes none.
void keep_masks(const Query& query, std::vector<Placements>& inputs) {
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    for (size_t axis = 0; axis < inputs[slot].size(); ++axis) {
      const Placement& now = query.placements[slot][axis];
      inputs[slot][axis].masked = now.masked && lies_alike(now, inputs[slot][axis]);
    }
  }
}

bool dims_fit(const Placements& placements, const Tensor& tensor) {
  return std::none_of(placements.begin(), placements.end(), [&](const Placement& placement) {
    return placement.is_shard() && placement.dim >= tensor.ndim();
  });
}

}  // namespace

Score& Score::operator+=(const Score& other) {
  moves_inputs |= other.moves_inputs;
  moves_written |= other.moves_written;
  given_up += other.given_up;
  changed += other.changed;
  made_pending += other.made_pending;
  return *this += other.cost();
}

Score& Score::operator+=(const Cost& cost) {
  seconds += cost.seconds;
  traffic = std::min(traffic + std::min(cost.traffic, kMaxScoredTraffic), kMaxScoredTraffic);
  collectives += cost.collectives;
  return *this;
}

bool lies_alike(const Placements& a, const Placements& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Placement& x, const Placement& y) { return lies_alike(x, y); });
}

bool may_become(const Placement& from, const Placement& to) {
  if (!to.is_partial() || lies_alike(from, to)) return true;
  // A norm is never negative, so it cannot stand for any value at all.
  return !from.is_shard() && to.reduction != Reduction::norm;
}

Tensors placed_outputs(const Tensors& outputs) {
  Tensors placed = outputs;
  std::erase_if(placed, [](const Tensor& output) { return !output.defined(); });
  return placed;
}

Selection::Selection(const Query& query, const Tensors& outputs, const PropagatorOptions& options)
    : query_(query), outputs_(placed_outputs(outputs)), options_(options) {
  for (const Query::Write& write : query.writes) {
    const auto index = static_cast<size_t>(write.output);
    // An `out=` tensor that is resized may lose the dims that it was cut on.
    if (index >= outputs.size() || !outputs[index].defined() || !dims_fit(write.placements, outputs[index])) continue;
    const auto before = std::count_if(outputs.begin(), outputs.begin() + write.output,
                                      [](const Tensor& output) { return output.defined(); });
    conversions_.push_back({static_cast<size_t>(before), write.placements, true, write.slot});
  }
  if (!outputs_.empty() && returns_number(query.call.op())) conversions_.push_back({0, replicated(query.mesh)});
}

Rule Selection::all_replicated() const { return {Placements(inputs().size()), Placements(outputs_.size())}; }

Score Selection::score_on_axis(const Rule& rule, int axis) const {
  const auto at = static_cast<size_t>(axis);
  const bool single = query_.mesh.size(axis) == 1;
  Score score;
  for (size_t slot = 0; slot < rule.inputs.size(); ++slot) {
    const Placement& now = query_.placements[slot][at];
    if (lies_alike(now, rule.inputs[slot])) continue;
    score.moves_inputs = options_.strict;
    ++score.changed;
    if (single && !now.is_replicate()) ++score.given_up;
    if (rule.inputs[slot].is_partial()) ++score.made_pending;
  }
  for (const Conversion& conversion : conversions_) {
    const Placement& made = rule.outputs[conversion.output];
    const Placement& target = conversion.target[at];
    const bool converted = !lies_alike(made, target);
    const bool read_elsewhere =
        conversion.slot >= 0 && !lies_alike(rule.inputs[static_cast<size_t>(conversion.slot)], target);
    if (converted) ++score.changed;
    if (converted && single && !made.is_replicate()) ++score.given_up;
    if (conversion.written && !single && (converted || read_elsewhere)) score.moves_written = true;
  }
  return score;
}

Cost Selection::cost_between(const Tensor& tensor, const Placements& from, const Placements& to) const {
  if (lies_alike(from, to)) return {};
  return redistribution_cost({tensor, query_.mesh, from}, to, options_.planner);
}

std::optional<Strategy> Selection::combine(const Rules& rule_per_axis) const {
  Strategy strategy{by_tensor(rule_per_axis, &Rule::inputs, inputs().size()),
                    by_tensor(rule_per_axis, &Rule::outputs, outputs_.size())};
  if (!side_holds(query_, rule_per_axis, inputs(), strategy.inputs) ||
      !side_holds(query_, rule_per_axis, outputs_, strategy.outputs)) {
    return std::nullopt;
  }
  keep_masks(query_, strategy.inputs);

  const Op& op = query_.call.op();
  const auto all_r = [](const Placements& list) { return list == Placements(list.size()); };
  const bool implied = !op.admits || op.given_rules ||
                       (std::all_of(strategy.inputs.begin(), strategy.inputs.end(), all_r) &&
                        std::all_of(strategy.outputs.begin(), strategy.outputs.end(), all_r));
  if (!implied && !op.admits(query_, strategy)) return std::nullopt;
  return strategy;
}

Choice Selection::assess(Strategy strategy) const {
  keep_masks(query_, strategy.inputs);
  Choice choice;
  for (int axis = 0; axis < query_.mesh.ndim(); ++axis) {
    const auto at = static_cast<size_t>(axis);
    choice.rules.push_back({on_axis(strategy.inputs, at), on_axis(strategy.outputs, at)});
    choice.score += score_on_axis(choice.rules.back(), axis);
  }
  if (strategy.cost) {
    choice.score += *strategy.cost;
  } else {
    for (size_t slot = 0; slot < inputs().size(); ++slot) {
      choice.score += cost_between(inputs()[slot], query_.placements[slot], strategy.inputs[slot]);
    }
  }
  for (const Conversion& conversion : conversions_) {
    choice.score += cost_between(outputs_[conversion.output], strategy.outputs[conversion.output], conversion.target);
  }
  choice.strategy = std::move(strategy);
  return choice;
}

std::optional<Strategy> combine_rules(const Query& query, const Tensors& outputs, const Rules& rule_per_axis) {
  const Selection selection(query, outputs, {});
  if (rule_per_axis.size() != static_cast<size_t>(query.mesh.ndim())) return std::nullopt;
  for (const Rule& rule : rule_per_axis) {
    const bool fits =
        rule.inputs.size() == selection.inputs().size() && rule.outputs.size() == selection.outputs().size();
    if (!fits) return std::nullopt;
  }
  return selection.combine(rule_per_axis);
}

}  // namespace shardsim
