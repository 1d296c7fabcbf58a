#include "collectives/pending.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim {
namespace {

const Placement* find_norm(const Placements& placements) {
  const auto norm = std::find_if(placements.begin(), placements.end(),
                                 [](const Placement& placement) { return placement.is_partial(Reduction::norm); });
  return norm == placements.end() ? nullptr : &*norm;
}

/// The row-major position of `rank` along `axes`.
int position_along(const Mesh& mesh, AxisSet axes, int rank) {
  int position = 0;
  for (const int axis : list_axes(axes)) position = position * mesh.size(axis) + mesh.coordinate(rank, axis);
  return position;
}

}  // namespace

PendingFinish::PendingFinish(const Move& move) : mesh_(move.mesh) {
  for (const int axis : list_axes(move.apart | move.padded)) {
    const bool was_average = move.from[axis].is_partial(Reduction::avg);
    const bool is_average = move.to[axis].is_partial(Reduction::avg);
    if (was_average != is_average) (is_average ? multiplier_ : divisor_) *= mesh_.size(axis);
  }

  const Placement* old_norm = find_norm(move.from);
  const Placement* new_norm = find_norm(move.to);
  const bool counts = counts_pieces(move.from) || counts_pieces(move.to);
  bool norm_stays = false;
  for (int axis = 0; axis < mesh_.ndim(); ++axis) {
    if (!move.to[axis].is_partial(Reduction::norm)) continue;
    norm_stays |= move.from[axis] == move.to[axis] && (!counts || contains(move.apart, axis));
    if (new_norm->order == 0) counting_axes_ |= axis_bit(axis);
  }
  if (old_norm != nullptr && !norm_stays && move.reduced == 0) lone_norm_ = *old_norm;
  becomes_norm_ = new_norm != nullptr && !norm_stays;
  if (!becomes_norm_) counting_axes_ = 0;
}

bool PendingFinish::apply(std::span<const int> ranks, Tensors& pieces) const {
  if (multiplier_ == divisor_ && !lone_norm_.is_partial() && !becomes_norm_) return true;
  bool possible = true;
  for (size_t i = 0; i < pieces.size(); ++i) possible &= finish(ranks[i], pieces[i]);
  return possible;
}

bool PendingFinish::finish(int rank, Tensor& piece) const {
  const int position = position_along(mesh_, counting_axes_, rank);
  const int positions = group_size(mesh_, counting_axes_);
  bool possible = true;
  std::vector<double> values = piece.to_doubles();
  for (double& value : values) {
    if (lone_norm_.is_partial()) value = lone_norm_.order != 0 ? std::abs(value) : value != 0 ? 1 : 0;
    value = value * multiplier_ / divisor_;
    if (becomes_norm_ && value < 0) possible = false;
    if (counting_axes_ == 0) continue;
    if (value != std::floor(value) || value > positions) possible = false;
    value = position < value ? 1 : 0;
  }
  piece = Tensor::of(piece.shape(), values, piece.dtype());
  return possible;
}

}  // namespace shardsim
