#include "collectives/move.hpp"

#include <algorithm>
#include <cmath>

#include "collectives/overlap.hpp"

namespace shardsim {
namespace {

/// Traffic saturates here, which leaves room to add costs up.
constexpr int64_t kMaxTraffic = int64_t{1} << 56;

bool is_linear(const Placement& placement) {
  return placement.is_partial(Reduction::sum) || placement.is_partial(Reduction::avg);
}

/// A piece becomes part of an average by a factor of the axis's size, which float16 and float8 have no range for.
bool can_scale_up(DType dtype) {
  return is_floating(real_dtype(dtype)) && dtype != DType::float16 && !is_float8(dtype);
}

/// Whether pieces that are pending as `from` become pending as `to` by a local factor at most.
bool stays_pending(const Placement& from, const Placement& to, DType dtype) {
  if (!from.is_partial() || !to.is_partial()) return false;
  if (from.reduction == to.reduction) return from.order == to.order;
  return is_linear(from) && is_linear(to) && (to.reduction == Reduction::sum || can_scale_up(dtype));
}

/// Whether equal pieces reduce to themselves.
bool is_idempotent(const Placement& pending, DType dtype) {
  if (pending.reduction == Reduction::bxor) return false;
  if (dtype == DType::boolean) return true;
  if (pending.reduction == Reduction::norm) return std::isinf(pending.order);
  return pending.reduction != Reduction::sum && pending.reduction != Reduction::product;
}

/// Whether every position needs the element when an axis becomes pending as `to`.
bool pends_everywhere(const Placement& from, const Placement& to, DType dtype) {
  if (from.is_shard()) return to.reduction == Reduction::avg && !can_scale_up(dtype);
  return is_idempotent(to, dtype);
}

double estimate_seconds(const Mesh& mesh, AxisSet axes, int64_t traffic) {
  double latency = 0;
  double seconds_a_byte = 0;
  for (; axes != 0; axes = without_first(axes)) {
    const MeshAxis& axis = mesh.axes()[first_axis(axes)];
    latency += axis.latency;
    if (axis.bandwidth > 0) seconds_a_byte = std::max(seconds_a_byte, 1 / axis.bandwidth);
  }
  return latency + seconds_a_byte * static_cast<double>(traffic) / mesh.world_size();
}

PlanStep::Kind kind_of(const Move& move) {
  using Kind = PlanStep::Kind;
  const AxisSet gathered_shards = move.gathered & move.source_shards;
  if (move.reduced != 0) {
    if (gathered_shards != 0 || move.exchanged() != 0) return Kind::exchange;
    if ((move.reduced & ~move.gathered) == 0) return Kind::all_reduce;
    return (move.reduced & ~move.target_shards) == 0 ? Kind::reduce_scatter : Kind::exchange;
  }
  if (move.exchanged() == 0) return Kind::all_gather;
  if (gathered_shards != 0) return Kind::exchange;
  for (const int axis : list_axes(move.exchanged())) {
    if (move.from[axis].dim == move.to[axis].dim) return Kind::exchange;
  }
  return Kind::all_to_all;
}

}  // namespace

Move::Move(const Tensor& meta, const Mesh& mesh, const Placements& from, const Placements& to)
    : meta(meta), mesh(mesh), from(from), to(to) {
  static_assert(kMaxDims <= 64);
  uint64_t recut_dims = 0;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (mesh.size(axis) == 1) continue;
    const AxisSet bit = axis_bit(axis);
    const Placement& before = from[axis];
    const Placement& after = to[axis];
    if (stays_pending(before, after, meta.dtype())) {
      apart |= bit;
      continue;
    }

    (before.is_shard() ? source_shards : before.is_partial() ? reduced : replicas) |= bit;
    if (after.is_shard()) {
      target_shards |= bit;
    } else if (after.is_replicate() || pends_everywhere(before, after, meta.dtype())) {
      gathered |= bit;
    } else if (before.is_shard()) {
      padded |= bit;
    }

    if (before.is_shard() && before == after && (recut_dims >> before.dim & 1) == 0) {
      same_cuts |= bit;
      continue;
    }
    if (before.is_shard()) recut_dims |= uint64_t{1} << before.dim;
    if (after.is_shard()) recut_dims |= uint64_t{1} << after.dim;
  }
}

void Move::keep_replicas_apart() {
  // Without a reduction nothing crosses those axes anyway, and their ranks can share one result.
  if (reduced == 0) return;
  const AxisSet axes = unchanged_replicas();
  apart |= axes;
  replicas &= ~axes;
  gathered &= ~axes;
}

AxisSet Move::moving() const { return exchanged() | (reduced != 0 ? reduced | gathered : gathered & source_shards); }

Cost cost_of(const Move& move) {
  const AxisSet moving = move.moving();
  if (moving == 0 || move.meta.numel() == 0) return {};
  const Mesh& mesh = move.mesh;
  const __int128 elements = move.meta.numel();
  const __int128 staying = staying_elements(move);
  const int needers = group_size(mesh, move.gathered);
  const __int128 received = move.reduced == 0
                                ? elements * needers - staying * group_size(mesh, move.unchanged_replicas())
                                : elements * group_size(mesh, move.reduced) - staying + elements * (needers - 1);
  const __int128 bytes = received * mesh.copies() * group_size(mesh, move.apart) * item_size(move.meta.dtype());
  if (bytes == 0) return {};

  Cost cost{.traffic = bytes < kMaxTraffic ? static_cast<int64_t>(bytes) : kMaxTraffic, .collectives = 1};
  if (mesh.timed()) cost.seconds = estimate_seconds(mesh, moving, cost.traffic);
  return cost;
}

PlanStep step_of(const Move& move, const Cost& cost) {
  if (cost.traffic == 0) return {.from = move.from, .to = move.to};
  return {.kind = kind_of(move), .axes = list_axes(move.moving()), .from = move.from, .to = move.to, .cost = cost};
}

Move move_of(const TensorSpec& source, const PlanStep& step) {
  Move move(source.meta, source.mesh, step.from, step.to);
  if ((move.unchanged_replicas() & axis_set(step.axes)) == 0) move.keep_replicas_apart();
  return move;
}

}  // namespace shardsim
