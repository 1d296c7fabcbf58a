#include "collectives/lone_move.hpp"

#include <algorithm>

#include "collectives/reduce.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// The positions within `held` of the indices that `other` has too.
IndexSet shared_positions(const IndexSet& held, const IndexSet& other) {
  IndexSet positions;
  auto first = other.begin();
  int64_t passed = 0;
  for (const auto& [start, length] : held) {
    while (first != other.end() && first->start + first->length <= start) ++first;
    for (auto range = first; range != other.end() && range->start < start + length; ++range) {
      const int64_t begin = std::max(start, range->start);
      const int64_t end = std::min(start + length, range->start + range->length);
      positions.push_back({passed + begin - start, end - begin});
    }
    passed += length;
  }
  return positions;
}

Layout shared_positions(const Layout& held, const Layout& other) {
  Layout positions;
  for (size_t dim = 0; dim < held.size(); ++dim) positions.push_back(shared_positions(held[dim], other[dim]));
  return positions;
}

}  // namespace

Tensor move_alone(const Move& move, int rank, const Tensor& piece) {
  const Layout source = layout_of(move.meta.shape(), move.mesh, move.from, rank);
  const Layout target = layout_of(move.meta.shape(), move.mesh, move.to, rank);
  const Shape shape = local_shape(target);
  const auto padding = [&] { return Tensor::full(shape, target_identity(move), piece.dtype()); };
  const AxisSet needed_at_position_0 = move.replicas & ~move.gathered & ~move.target_shards;
  if (offset_along(move.mesh, needed_at_position_0, rank) != 0) return padding();

  Tensor kept = take_piece(piece, shared_positions(source, target));
  if (kept.shape() == shape) return kept;
  Tensor padded = padding();
  put_piece(padded, shared_positions(target, source), kept);
  return padded;
}

}  // namespace shardsim
