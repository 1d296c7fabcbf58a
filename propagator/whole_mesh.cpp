#include "propagator/whole_mesh.hpp"

#include <algorithm>

namespace shardsim {
namespace {

constexpr size_t kMaxSuggestions = 64;

/// Resolves negative dims, and refuses lists that do not fit the call's `what`.
std::vector<Placements> checked(std::vector<Placements> lists, const Tensors& tensors, const Mesh& mesh,
                                std::string_view what) {
  if (lists.size() != tensors.size()) {
    refuse("its strategy places {} {}, but the call has {}", lists.size(), what, tensors.size());
  }
  for (size_t i = 0; i < lists.size(); ++i) lists[i] = checked_placements(std::move(lists[i]), tensors[i], mesh);
  return lists;
}

/// Whether the reductions commute, and the dtypes can hold them.
bool can_hold(const std::vector<Placements>& lists, const Tensors& tensors) {
  for (size_t i = 0; i < std::min(lists.size(), tensors.size()); ++i) {
    const auto held = [&](const Placement& p) {
      return !p.is_partial() || can_be_pending(tensors[i].dtype(), p.reduction);
    };
    if (!reductions_commute(lists[i]) || !std::all_of(lists[i].begin(), lists[i].end(), held)) return false;
  }
  return true;
}

bool can_reach(const std::vector<Placements>& from, const std::vector<Placements>& to) {
  for (size_t slot = 0; slot < from.size(); ++slot) {
    if (!std::equal(from[slot].begin(), from[slot].end(), to[slot].begin(), may_become)) return false;
  }
  return true;
}

}  // namespace

std::vector<Choice> ask_strategy_function(const Selection& selection) {
  const Query& query = selection.query();
  std::vector<Choice> choices;
  for (Strategy& strategy : query.call.op().strategies(query)) {
    if (!can_hold(strategy.inputs, selection.inputs()) || !can_hold(strategy.outputs, selection.outputs())) continue;
    strategy.inputs = checked(std::move(strategy.inputs), selection.inputs(), query.mesh, "inputs");
    strategy.outputs = checked(std::move(strategy.outputs), selection.outputs(), query.mesh, "outputs");
    if (can_reach(query.placements, strategy.inputs)) choices.push_back(selection.assess(std::move(strategy)));
  }
  if (choices.empty()) {
    const Placements whole = replicated(query.mesh);
    choices.push_back(selection.assess(
        {std::vector(selection.inputs().size(), whole), std::vector(selection.outputs().size(), whole)}));
  }
  return choices;
}

Choice ask_propagation_rule(const Selection& selection) {
  Query query = selection.query();
  std::vector<std::vector<Placements>> asked;
  while (asked.size() < kMaxSuggestions) {
    Propagation answer = query.call.op().propagation(query);
    if (answer.accepted) {
      return selection.assess({std::move(query.placements),
                               checked(std::move(answer.placements), selection.outputs(), query.mesh, "outputs")});
    }
    asked.push_back(std::move(query.placements));
    query.placements = checked(std::move(answer.placements), selection.inputs(), query.mesh, "inputs");
    if (std::find(asked.begin(), asked.end(), query.placements) != asked.end()) {
      refuse("its propagation rule runs in a cycle: it suggests placements that it has already turned down");
    }
  }
  refuse("its propagation rule has accepted none of its own first {} suggestions", kMaxSuggestions);
}

}  // namespace shardsim
