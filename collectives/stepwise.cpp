#include "collectives/stepwise.hpp"

#include <algorithm>
#include <queue>

#include "collectives/move.hpp"
#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// Detours over other dims are searched while there are at most this many placement lists to visit.
constexpr int64_t kMaxStatesWithDetours = 4096;

/// Dijkstra's search over placement lists. A state numbers one choice for each axis.
class PathSearch {
 public:
  PathSearch(const TensorSpec& source, const Placements& target) : source_(source), target_(target) {
    if (list_choices(true) > kMaxStatesWithDetours) list_choices(false);
  }

  std::vector<PlanStep> run() {
    const int64_t start = state_of(source_.placements);
    const int64_t goal = state_of(target_);
    best_.resize(weights_.back());
    reach({.state = start, .previous = start});
    while (!queue_.empty()) {
      const Arrival arrival = queue_.top();
      queue_.pop();
      if (later(arrival, best_[arrival.state])) continue;
      if (arrival.state == goal) return path(start, goal);
      expand(arrival);
    }
    throw Error(fmt::format("no stepwise path from {} to {}", to_string(source_), to_string(target_)));
  }

 private:
  struct Arrival {
    int64_t state = -1;
    int64_t previous = -1;
    Cost cost = {};
    int steps = 0;
  };

  static bool later(const Arrival& a, const Arrival& b) {
    if (cheaper(a.cost, b.cost) || cheaper(b.cost, a.cost)) return cheaper(b.cost, a.cost);
    return a.steps != b.steps ? a.steps > b.steps : a.state > b.state;
  }

  /// Returns the number of states.
  int64_t list_choices(bool detours) {
    choices_.assign(target_.size(), {});
    weights_.assign(1, 1);
    for (int axis = 0; axis < source_.mesh.ndim(); ++axis) {
      Placements& choices = choices_[axis];
      const auto add = [&](const Placement& placement) {
        if (std::find(choices.begin(), choices.end(), placement) == choices.end()) choices.push_back(placement);
      };
      add(source_.placements[axis]);
      add(target_[axis]);
      add(Placement::replicate());
      for (int dim = 0; detours && source_.mesh.size(axis) > 1 && dim < source_.meta.ndim(); ++dim) {
        add(Placement::shard(dim));
      }
      weights_.push_back(weights_.back() * std::ssize(choices));
    }
    return weights_.back();
  }

  int64_t choice_of(int64_t state, size_t axis) const { return state / weights_[axis] % std::ssize(choices_[axis]); }

  int64_t state_of(const Placements& placements) const {
    int64_t state = 0;
    for (size_t axis = 0; axis < placements.size(); ++axis) {
      const Placements& choices = choices_[axis];
      state += weights_[axis] * (std::find(choices.begin(), choices.end(), placements[axis]) - choices.begin());
    }
    return state;
  }

  Placements placements_of(int64_t state) const {
    Placements placements;
    for (size_t axis = 0; axis < choices_.size(); ++axis) placements.push_back(choices_[axis][choice_of(state, axis)]);
    return placements;
  }

  Move standard_move(const Placements& from, const Placements& to) const {
    Move move(source_.meta, source_.mesh, from, to);
    move.keep_replicas_apart();
    return move;
  }

  /// Whether one collective on `axis`, or none, makes the change.
  bool is_standard(const Move& move, int axis) const {
    const Placement& before = move.from[axis];
    const Placement& after = move.to[axis];
    // A cut can only be made or undone while no later axis has cut the same dim again.
    if ((move.exchanged() & ~axis_bit(axis)) != 0) return false;
    if (before.is_shard() && after.is_shard(before.dim)) return source_.mesh.size(axis) == 1;
    if (!after.is_partial()) return true;
    if (after != target_[axis] || !reductions_commute(move.to)) return false;
    return move.reduced == 0;
  }

  void expand(const Arrival& arrival) {
    const Placements from = placements_of(arrival.state);
    Placements to = from;
    for (int axis = 0; axis < std::ssize(from); ++axis) {
      const int64_t current = choice_of(arrival.state, axis);
      for (int64_t choice = 0; choice < std::ssize(choices_[axis]); ++choice) {
        if (choice == current) continue;
        to[axis] = choices_[axis][choice];
        const Move move = standard_move(from, to);
        if (!is_standard(move, axis)) continue;
        Arrival next{arrival.state + (choice - current) * weights_[axis], arrival.state, arrival.cost,
                     arrival.steps + 1};
        next.cost += cost_of(move);
        reach(next);
      }
      to[axis] = from[axis];
    }
  }

  void reach(const Arrival& arrival) {
    Arrival& best = best_[arrival.state];
    if (best.state >= 0 && !later(best, arrival)) return;
    best = arrival;
    queue_.push(arrival);
  }

  std::vector<PlanStep> path(int64_t start, int64_t goal) const {
    std::vector<PlanStep> steps;
    for (int64_t state = goal; state != start; state = best_[state].previous) {
      const Placements from = placements_of(best_[state].previous);
      const Placements to = placements_of(state);
      const Move move = standard_move(from, to);
      steps.push_back(step_of(move, cost_of(move)));
    }
    std::reverse(steps.begin(), steps.end());
    return steps;
  }

  const TensorSpec& source_;
  const Placements& target_;
  std::vector<Placements> choices_;
  std::vector<int64_t> weights_;
  std::vector<Arrival> best_;
  std::priority_queue<Arrival, std::vector<Arrival>, decltype(&later)> queue_{&later};
};

}  // namespace

std::vector<PlanStep> plan_stepwise(const TensorSpec& source, const Placements& target) {
  return PathSearch(source, target).run();
}

}  // namespace shardsim
