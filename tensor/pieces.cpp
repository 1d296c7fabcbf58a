#include "tensor/pieces.hpp"

#include <algorithm>

#include "tensor/layout.hpp"

namespace shardsim {
namespace {

bool cuts_boxes(const Tensor& whole, const Placements& placements) {
  return std::all_of(placements.begin(), placements.end(), [&](const Placement& placement) {
    return !placement.is_shard() || (placement.factor == 1 && placement.dim >= 0 && placement.dim < whole.ndim());
  });
}

Tensor box_of(const Tensor& whole, const Mesh& mesh, const Placements& placements, int rank) {
  Tensor box;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (!placements[axis].is_shard()) continue;
    const Tensor& outer = box.defined() ? box : whole;
    const int dim = placements[axis].dim;
    const IndexRange part = chunk(outer.shape()[dim], mesh.size(axis), mesh.coordinate(rank, axis));
    box = outer.narrow(dim, part.start, part.length);
  }
  if (box.defined()) return box;
  return whole;
}

}  // namespace

Tensor piece_of(const Tensor& whole, const Mesh& mesh, const Placements& placements, int rank) {
  if (cuts_boxes(whole, placements)) return box_of(whole, mesh, placements, rank);
  return take_piece(whole, layout_of(whole.shape(), mesh, placements, rank));
}

void put_piece_of(const Tensor& whole, const Mesh& mesh, const Placements& placements, int rank, const Tensor& piece) {
  if (cuts_boxes(whole, placements)) {
    const Tensor box = box_of(whole, mesh, placements, rank);
    if (box.shape() == piece.shape()) return box.copy_from(piece);
  }
  put_piece(whole, layout_of(whole.shape(), mesh, placements, rank), piece);
}

}  // namespace shardsim
