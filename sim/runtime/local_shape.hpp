#pragma once

#include "tensor/layout.hpp"

namespace shardsim {

/// Whether `shape` is what `rank` holds of `spec`. Allocates nothing, as it is asked of every piece.
inline bool has_local_shape(const Shape& shape, const TensorSpec& spec, int rank) {
  const Shape& global = spec.meta.shape();
  if (shape.size() != global.size()) return false;
  int64_t sizes[kMaxDims];
  for (size_t d = 0; d < global.size(); ++d) sizes[d] = global[d];
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (!placement.is_shard()) continue;
    if (placement.dim < 0 || placement.dim >= spec.meta.ndim()) return false;
    int64_t& size = sizes[placement.dim];
    size = cut_size(size, placement.factor, spec.mesh.size(axis), spec.mesh.coordinate(rank, axis));
  }
  for (size_t d = 0; d < global.size(); ++d) {
    if (sizes[d] != shape[d]) return false;
  }
  return true;
}

}  // namespace shardsim
