#pragma once

#include <cstdint>
#include <vector>

#include "tensor/mesh.hpp"
#include "tensor/placement.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

struct IndexRange {
  int64_t start = 0;
  int64_t length = 0;

  bool operator==(const IndexRange&) const = default;
};

/// The global indices that a rank holds of one dim: ascending, non-empty ranges that do not touch.
using IndexSet = std::vector<IndexRange>;

/// The global indices that a rank holds, one set for each dim. Its piece is their product.
using Layout = std::vector<IndexSet>;

/// Part `index` of `size` cut into `parts` of ceil(size / parts).
IndexRange chunk(int64_t size, int64_t parts, int64_t index);
/// What position `index` of `parts` keeps of `held` under `_S(d, factor)`.
IndexSet cut(const IndexSet& held, int64_t factor, int64_t parts, int64_t index);
/// How many of `size` indices that cut keeps.
int64_t cut_size(int64_t size, int64_t factor, int64_t parts, int64_t index);
int64_t index_count(const IndexSet& set);
/// Every index of the set, in order.
std::vector<int64_t> list_indices(const IndexSet& set);

Layout layout_of(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank);
Shape local_shape(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank);
Shape local_shape(const Layout& layout);

/// The smallest and largest size of one dim over all ranks, found without visiting them.
struct SizeBounds {
  int64_t smallest = 0;
  int64_t largest = 0;
};
SizeBounds local_size_bounds(int64_t size, int dim, const Mesh& mesh, const Placements& placements);

/// A rank's piece of a whole tensor; a view where the layout is one box.
Tensor take_piece(const Tensor& whole, const Layout& layout);
/// Writes a piece to its place in `whole`.
void put_piece(const Tensor& whole, const Layout& layout, const Tensor& piece);

}  // namespace shardsim
