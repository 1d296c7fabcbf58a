#pragma once

#include "collectives/axis_set.hpp"
#include "collectives/plan.hpp"

namespace shardsim {

/// What each mesh axis does when a tensor goes from some placements to others in one step.
///
/// Take any one element. Along each axis it is *held* at one position (a shard), at all alike
/// (`replicas`) or at all in part (`reduced`); and it is *needed* at one position or at all (`gathered`).
/// Without a reduction, each rank that needs and lacks it receives it from the nearest holder. With
/// one, the parts go to one rank that needs it, its *owner*, which passes the result to the others.
///
/// An axis of size 1 is in no set. On an axis that becomes pending and is neither `gathered` nor `padded`,
/// the element is needed at position 0.
struct Move {
  Move(const Tensor& meta, const Mesh& mesh, const Placements& from, const Placements& to);

  /// Lets each position along `unchanged_replicas()` reduce on its own, as the standard collectives do.
  void keep_replicas_apart();

  AxisSet unchanged_replicas() const { return replicas & gathered; }
  /// The axes along which the owners of different elements are spread.
  AxisSet owners() const { return gathered & ~source_shards; }
  /// The axes along which an element may be needed at another position than it is held.
  AxisSet exchanged() const { return source_shards & target_shards & ~same_cuts; }
  /// The axes along which bytes may move.
  AxisSet moving() const;

  const Tensor& meta;
  const Mesh& mesh;
  const Placements& from;
  const Placements& to;

  AxisSet source_shards = 0;
  AxisSet replicas = 0;
  AxisSet reduced = 0;
  AxisSet target_shards = 0;
  AxisSet gathered = 0;
  /// Shards that become pending: an element stays at its position, and the others hold the identity.
  AxisSet padded = 0;
  /// No byte crosses these: they stay pending, or their replicas are kept apart.
  AxisSet apart = 0;
  /// Shards that cut the same indices in the same way before and after.
  AxisSet same_cuts = 0;
};

/// The exact cost, found without visiting the ranks.
Cost cost_of(const Move& move);

/// Whether `a` beats `b`: by estimated time, then traffic, then the number of collectives.
inline bool cheaper(const Cost& a, const Cost& b) {
  if (a.seconds != b.seconds) return a.seconds < b.seconds;
  return a.traffic != b.traffic ? a.traffic < b.traffic : a.collectives < b.collectives;
}

/// The step that makes `move` at that cost.
PlanStep step_of(const Move& move, const Cost& cost);

/// The move that `step_of` was given.
Move move_of(const TensorSpec& source, const PlanStep& step);

}  // namespace shardsim
