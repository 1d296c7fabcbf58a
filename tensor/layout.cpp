#include "tensor/layout.hpp"

#include <algorithm>

namespace shardsim {
namespace {

void append(IndexSet& set, int64_t start, int64_t length) {
  if (!set.empty() && set.back().start + set.back().length == start) {
    set.back().length += length;
  } else {
    set.push_back({start, length});
  }
}

/// Calls `visit` with each box of the layout, as a view of the whole tensor and one of the piece.
template <class Visit>
void for_each_box(const Tensor& whole, const Tensor& piece, const Layout& layout, size_t dim, const Visit& visit) {
  if (dim == layout.size()) return visit(whole, piece);
  const auto d = static_cast<int64_t>(dim);
  int64_t offset = 0;
  for (const IndexRange& range : layout[dim]) {
    for_each_box(whole.narrow(d, range.start, range.length), piece.narrow(d, offset, range.length), layout, dim + 1,
                 visit);
    offset += range.length;
  }
}

}  // namespace

IndexRange chunk(int64_t size, int64_t parts, int64_t index) {
  const int64_t length = ceil_div(size, parts);
  const int64_t start = std::min(index * length, size);
  return {start, std::min(length, size - start)};
}

IndexSet cut(const IndexSet& held, int64_t factor, int64_t parts, int64_t index) {
  const int64_t size = index_count(held);
  const int64_t piece_size = ceil_div(size, factor);
  IndexSet kept;
  auto range = held.begin();
  int64_t range_position = 0;
  for (int64_t piece_start = 0; piece_start < size; piece_start += piece_size) {
    const IndexRange part = chunk(std::min(piece_size, size - piece_start), parts, index);
    int64_t position = piece_start + part.start;
    for (const int64_t end = position + part.length; position < end;) {
      for (; range_position + range->length <= position; ++range) range_position += range->length;
      const int64_t length = std::min(end, range_position + range->length) - position;
      append(kept, range->start + position - range_position, length);
      position += length;
    }
  }
  return kept;
}

int64_t cut_size(int64_t size, int64_t factor, int64_t parts, int64_t index) {
  if (factor == 1 || size == 0) return chunk(size, parts, index).length;
  const int64_t piece_size = ceil_div(size, factor);
  return size / piece_size * chunk(piece_size, parts, index).length + chunk(size % piece_size, parts, index).length;
}

int64_t index_count(const IndexSet& set) {
  int64_t count = 0;
  for (const IndexRange& range : set) count += range.length;
  return count;
}

std::vector<int64_t> list_indices(const IndexSet& set) {
  std::vector<int64_t> indices;
  indices.reserve(static_cast<size_t>(index_count(set)));
  for (const IndexRange& range : set) {
    for (int64_t i = 0; i < range.length; ++i) indices.push_back(range.start + i);
  }
  return indices;
}

Layout layout_of(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank) {
  Layout layout(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 0) layout[d] = {{0, shape[d]}};
  }
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const Placement& placement = placements[axis];
    if (!placement.is_shard() || mesh.size(axis) == 1) continue;
    IndexSet& held = layout.at(placement.dim);
    held = cut(held, placement.factor, mesh.size(axis), mesh.coordinate(rank, axis));
  }
  return layout;
}

Shape local_shape(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank) {
  Shape local = shape;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const Placement& placement = placements[axis];
    if (!placement.is_shard()) continue;
    int64_t& size = local.at(placement.dim);
    size = cut_size(size, placement.factor, mesh.size(axis), mesh.coordinate(rank, axis));
  }
  return local;
}

Shape local_shape(const Layout& layout) {
  Shape shape(layout.size());
  std::transform(layout.begin(), layout.end(), shape.begin(), index_count);
  return shape;
}

SizeBounds local_size_bounds(int64_t size, int dim, const Mesh& mesh, const Placements& placements) {
  const auto cuts = [&](const Placement& placement) { return placement.is_shard(dim); };
  const auto first = std::find_if(placements.begin(), placements.end(), cuts);
  if (first != placements.end() && first->factor == 1 && std::none_of(first + 1, placements.end(), cuts)) {
    const int parts = mesh.size(static_cast<int>(first - placements.begin()));
    return {chunk(size, parts, parts - 1).length, chunk(size, parts, 0).length};
  }
  // A cut gives full parts, then at most two short ones, then empty ones: few distinct sizes in all.
  std::vector<int64_t> sizes = {size};
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (!placements[axis].is_shard(dim)) continue;
    const int64_t factor = placements[axis].factor;
    const int64_t parts = mesh.size(axis);
    std::vector<int64_t> next;
    for (const int64_t held : sizes) {
      const int64_t piece = ceil_div(held, factor);
      for (const int64_t piece_size : {piece, piece == 0 ? 0 : held % piece}) {
        const int64_t full_parts = piece_size == 0 ? 0 : piece_size / ceil_div(piece_size, parts);
        for (const int64_t index : {int64_t{0}, full_parts, full_parts + 1}) {
          const int64_t kept = cut_size(held, factor, parts, std::min(index, parts - 1));
          if (std::find(next.begin(), next.end(), kept) == next.end()) next.push_back(kept);
        }
      }
    }
    sizes = std::move(next);
  }
  const auto [smallest, largest] = std::minmax_element(sizes.begin(), sizes.end());
  return {*smallest, *largest};
}

Tensor take_piece(const Tensor& whole, const Layout& layout) {
  Shape shape = local_shape(layout);
  if (shape == whole.shape()) return whole;
  if (std::all_of(layout.begin(), layout.end(), [](const IndexSet& set) { return set.size() <= 1; })) {
    int64_t offset = 0;
    for (size_t d = 0; d < layout.size(); ++d)
      offset += layout[d].empty() ? 0 : layout[d][0].start * whole.strides()[d];
    return whole.as_strided(std::move(shape), whole.strides(), offset);
  }
  if (whole.is_meta()) return Tensor::meta(shape, whole.dtype());
  Tensor piece = Tensor::empty(shape, whole.dtype());
  for_each_box(whole, piece, layout, 0, [](const Tensor& from, const Tensor& to) { to.copy_from(from); });
  return piece;
}

void put_piece(const Tensor& whole, const Layout& layout, const Tensor& piece) {
  for_each_box(whole, piece, layout, 0, [](const Tensor& to, const Tensor& from) { to.copy_from(from); });
}

}  // namespace shardsim
