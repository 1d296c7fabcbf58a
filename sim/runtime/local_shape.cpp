#include "sim/runtime/local_shape.hpp"

#include <algorithm>

#include "tensor/error.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// A wrong rule may shard a dim that its result does not have.
bool has_sharded_dims(const TensorSpec& spec) {
  return std::all_of(spec.placements.begin(), spec.placements.end(),
                     [&](const Placement& p) { return !p.is_shard() || (p.dim >= 0 && p.dim < spec.meta.ndim()); });
}

}  // namespace

bool is_piece_of(const Tensor& piece, const TensorSpec& spec, int rank) {
  if (!piece.defined() || piece.dtype() != spec.meta.dtype() || piece.ndim() != spec.meta.ndim() ||
      !has_sharded_dims(spec))
    return false;
  // Not `local_shape`, which allocates: this is asked of every piece.
  int64_t sizes[kMaxDims];
  std::copy(spec.meta.shape().begin(), spec.meta.shape().end(), sizes);
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (!placement.is_shard()) continue;
    int64_t& size = sizes[placement.dim];
    size = cut_size(size, placement.factor, spec.mesh.size(axis), spec.mesh.coordinate(rank, axis));
  }
  return std::equal(piece.shape().begin(), piece.shape().end(), sizes);
}

std::string describe_misfit(const Tensor& piece, const TensorSpec& spec, int rank) {
  if (!has_sharded_dims(spec)) return fmt::format("{} shards a dim that it does not have", to_string(spec));
  const Tensor due = Tensor::meta(local_shape(spec.meta.shape(), spec.mesh, spec.placements, rank), spec.meta.dtype());
  return fmt::format("rank {} holds {}, but its piece of {} is {}", rank, describe(piece), to_string(spec),
                     describe(due));
}

}  // namespace shardsim
