#include "sim/explain/call_notes.hpp"

#include <algorithm>
#include <tuple>

namespace shardsim {
namespace {

int64_t placements_changed(const Query& query, const Decision& decision) {
  int64_t changed = 0;
  for (size_t slot = 0; slot < decision.inputs.size(); ++slot) {
    for (size_t axis = 0; axis < decision.inputs[slot].size(); ++axis) {
      changed += decision.inputs[slot][axis] != query.placements[slot][axis] ? 1 : 0;
    }
  }
  return changed;
}

/// What sets the first candidate apart from the others.
std::string reason_for(const Query& query, const std::vector<Decision>& candidates, bool strict) {
  const Op& op = query.call.op();
  const Decision& chosen = candidates.front();
  if (chosen.route == Decision::Route::expansion) return "its expansion costs less than any strategy";
  if (op.data_dependent_shape) return "its result's shape depends on values, so it runs replicated";
  if (strategy_source(op) == StrategySource::none) return "it has no rules and no decomposition, so it runs replicated";
  if (chosen.route == Decision::Route::decomposition && chosen.outputs.empty()) {
    return "its decomposition reads values, so it yields no strategy";
  }
  if (chosen.cost.traffic == 0 && placements_changed(query, chosen) == 0) return "the inputs can stay as they lie";
  if (candidates.size() == 1) return "there is no other candidate";

  const auto price = [](const Decision& d) { return std::tie(d.cost.seconds, d.cost.traffic, d.cost.collectives); };
  const Decision& rival = *std::min_element(candidates.begin() + 1, candidates.end(),
                                            [&](const Decision& a, const Decision& b) { return price(a) < price(b); });
  if (price(rival) < price(chosen)) {
    if (!query.writes.empty()) return "it writes the tensor as it lies";
    return strict ? "strict mode keeps the inputs as they lie"
                  : "a cheaper one leaves a result pending that costs far more to complete";
  }
  if (chosen.cost.seconds < rival.cost.seconds) return "it takes the least time";
  if (chosen.cost.traffic < rival.cost.traffic) return "it has the least traffic";
  if (chosen.cost.collectives < rival.cost.collectives) return "equal traffic, in the fewest collectives";
  if (placements_changed(query, chosen) < placements_changed(query, rival)) {
    return "equal cost, with the fewest placements changed";
  }
  return "equal cost, and first in the fixed order";
}

}  // namespace

const std::vector<Decision>& CallNotes::candidates_for(const Query& query, const Decision& chosen) {
  const auto is_chosen = [&](const Decision& other) {
    return other.route == chosen.route && other.inputs == chosen.inputs && other.outputs == chosen.outputs;
  };
  const std::shared_ptr<const Decision> usual = propagator_.propagate(query);
  std::vector<Decision>& known = candidates_[is_chosen(*usual) ? usual : propagator_.propagate_for_use(query)];
  if (!known.empty()) return known;
  known = propagator_.candidates(query, std::max<size_t>(options_.candidates, 2));
  std::erase_if(known, is_chosen);
  known.insert(known.begin(), chosen);
  return known;
}

CallExplanation CallNotes::explain(const Query& query, const Decision& decision, int depth) {
  const Op& op = query.call.op();
  CallExplanation call{op.name, strategy_source(op), depth, {}, {decision}, {}};
  for (size_t slot = 0; slot < query.placements.size(); ++slot) {
    call.inputs.push_back({query.call.tensors()[slot], query.mesh, query.placements[slot]});
  }
  if (depth == 0) {
    const std::vector<Decision>& known = candidates_for(query, decision);
    call.reason = reason_for(query, known, options_.strict);
    call.candidates.assign(
        known.begin(),
        known.begin() + std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(options_.candidates), 1, std::ssize(known)));
  }
  return call;
}

}  // namespace shardsim
