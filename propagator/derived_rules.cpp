#include "propagator/derived_rules.hpp"

#include <algorithm>

#include "propagator/placement_tracer.hpp"

namespace shardsim {
namespace {

/// How many combinations are traced at most, and how many tensors in all of them together.
constexpr size_t kMaxCombinations = 256;
constexpr size_t kMaxTracedInputs = 16384;

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
}

/// For each slot, `R` and every placement that any input shows, with shards tried on each of its dims.
std::vector<Placements> candidates_by_slot(const Query& query) {
  Placements kinds;
  for (const Placements& placements : query.placements) {
    for (const Placement& shown : placements) {
      // The cheapest way to complete a pending value ends in a plain shard.
      if (!shown.is_replicate()) add_once(kinds, Placement::shard(0, shown.factor));
      if (shown.is_partial()) add_once(kinds, shown.masked ? Placement::partial() : shown);
    }
  }
  std::vector<Placements> by_slot;
  for (const Tensor& input : query.call.tensors()) {
    Placements& candidates = by_slot.emplace_back(1, Placement::replicate());
    for (const Placement& kind : kinds) {
      if (kind.is_partial() && can_be_pending(input.dtype(), kind.reduction)) candidates.push_back(kind);
      for (int dim = 0; kind.is_shard() && dim < input.ndim(); ++dim) {
        candidates.push_back(Placement::shard(dim, kind.factor));
      }
    }
  }
  return by_slot;
}

/// Nothing if there are more than `limit`.
std::vector<Placements> all_combinations(const std::vector<Placements>& by_slot, size_t limit) {
  std::vector<Placements> combinations(1);
  for (const Placements& candidates : by_slot) {
    if (combinations.size() * candidates.size() > limit) return {};
    std::vector<Placements> longer;
    for (const Placements& start : combinations) {
      for (const Placement& candidate : candidates) longer.emplace_back(start).push_back(candidate);
    }
    combinations = std::move(longer);
  }
  return combinations;
}

/// For many inputs: as they lie on each axis, all alike, and one alone. Inner calls cut the replicas.
std::vector<Placements> likely_combinations(const Query& query, const std::vector<Placements>& by_slot, size_t limit) {
  std::vector<Placements> combinations;
  for (size_t axis = 0; axis < static_cast<size_t>(query.mesh.ndim()); ++axis) {
    Placements as_they_lie;
    for (const Placements& placements : query.placements) as_they_lie.push_back(placements[axis]);
    add_once(combinations, as_they_lie);
  }
  Placements all_candidates;
  for (const Placements& candidates : by_slot) {
    for (const Placement& candidate : candidates) add_once(all_candidates, candidate);
  }
  for (const Placement& candidate : all_candidates) {
    Placements alike;
    for (const Placements& candidates : by_slot) {
      alike.push_back(std::count(candidates.begin(), candidates.end(), candidate) > 0 ? candidate : Placement());
    }
    add_once(combinations, alike);
  }
  for (size_t slot = 0; slot < by_slot.size() && combinations.size() < limit; ++slot) {
    for (const Placement& candidate : by_slot[slot]) {
      Placements alone(by_slot.size());
      alone[slot] = candidate;
      add_once(combinations, alone);
    }
  }
  return combinations;
}

Rule rule_from(Placements inputs, const Trace& trace) {
  Rule rule{std::move(inputs), {}, trace.even, trace.nonempty};
  for (const TensorSpec& output : trace.outputs) {
    if (output.meta.defined()) rule.outputs.push_back(output.placements.front());
  }
  return rule;
}

}  // namespace

Rules derive_rules(Propagator& propagator, const Query& query) {
  const std::vector<Placements> by_slot = candidates_by_slot(query);
  const size_t limit = std::min(kMaxCombinations, kMaxTracedInputs / (by_slot.size() + 1));
  std::vector<Placements> combinations = all_combinations(by_slot, limit);
  if (combinations.empty()) combinations = likely_combinations(query, by_slot, limit);
  std::erase(combinations, Placements(by_slot.size()));

  std::vector<std::vector<Placements>> on_one_axis(combinations.size());
  for (size_t index = 0; index < combinations.size(); ++index) {
    for (const Placement& input : combinations[index]) on_one_axis[index].push_back({input});
  }
  const auto traces = traces_that_keep_placements(propagator, query.call, Mesh::of({1}), on_one_axis);
  Rules rules;
  for (size_t index = 0; index < traces.size(); ++index) {
    if (traces[index]) rules.push_back(rule_from(std::move(combinations[index]), *traces[index]));
  }
  return rules;
}

}  // namespace shardsim
