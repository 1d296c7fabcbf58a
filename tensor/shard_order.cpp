#include <algorithm>
#include <vector>

#include "tensor/error.hpp"
#include "tensor/layout.hpp"
#include "tensor/placement.hpp"

namespace shardsim {
namespace {

/// Whether every rank keeps the same indices when `axes` cut in turn, and when `strided` cut in the mesh's order.
bool cut_alike(int64_t size, const Mesh& mesh, const std::vector<int>& axes, const Placements& strided) {
  int64_t positions = 1;
  for (const int axis : axes) positions *= mesh.size(axis);
  if (size % positions == 0) return true;
  std::vector<int> in_mesh_order = axes;
  std::sort(in_mesh_order.begin(), in_mesh_order.end());
  std::vector<int64_t> coordinates(strided.size());
  for (int64_t position = 0; position < positions; ++position) {
    IndexSet in_turn = {{0, size}};
    IndexSet by_strides = in_turn;
    int64_t rest = position;
    for (const int axis : axes) {
      coordinates[axis] = rest % mesh.size(axis);
      rest /= mesh.size(axis);
      in_turn = cut(in_turn, 1, mesh.size(axis), coordinates[axis]);
    }
    for (const int axis : in_mesh_order) {
      by_strides = cut(by_strides, strided[axis].factor, mesh.size(axis), coordinates[axis]);
    }
    if (in_turn != by_strides) return false;
  }
  return true;
}

/// The axes that cut `dim`, by their turns.
std::vector<int> axes_in_turn(const Placements& placements, int dim) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(placements); ++axis) {
    if (placements[axis].is_shard(dim)) axes.push_back(axis);
  }
  std::sort(axes.begin(), axes.end(), [&](int a, int b) { return placements[a].turn < placements[b].turn; });
  for (int turn = 0; turn < std::ssize(axes); ++turn) {
    if (placements[axes[turn]].turn == turn) continue;
    refuse("{} must number the {} shard(s) of dim {} from 0, each once", to_string(placements), axes.size(), dim);
  }
  return axes;
}

}  // namespace

Placements resolve_shard_order(Placements placements, const Shape& shape, const Mesh& mesh) {
  if (std::ssize(placements) != mesh.ndim()) return placements;
  for (size_t first = 0; first < placements.size(); ++first) {
    const int dim = placements[first].dim;
    if (placements[first].turn < 0 || dim < 0 || dim >= std::ssize(shape)) continue;
    const Placements written = placements;
    const std::vector<int> axes = axes_in_turn(written, dim);
    for (const int axis : axes) placements[axis].turn = -1;
    // Beside strided shards, PyTorch prints the order that their factors already imply.
    if (std::any_of(axes.begin(), axes.end(), [&](int axis) { return written[axis].factor != 1; })) continue;

    for (size_t turn = 0; turn < axes.size(); ++turn) {
      for (size_t earlier = 0; earlier < turn; ++earlier) {
        if (axes[earlier] > axes[turn]) placements[axes[turn]].factor *= mesh.size(axes[earlier]);
      }
    }
    if (!cut_alike(shape[dim], mesh, axes, placements)) {
      refuse("{} is held as {}, which cuts the uneven size {} of dim {} otherwise; use a size that the axes divide",
             to_string(written), to_string(placements), shape[dim], dim);
    }
  }
  return placements;
}

}  // namespace shardsim
