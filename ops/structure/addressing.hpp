#pragma once

#include <optional>

#include "ops/structure/share.hpp"

namespace shardsim::ops::structure {

/// The offset of an element that another rank holds. It reads as zero, and writes pass it over.
inline constexpr int64_t kAbsent = -1;

/// A dim that indices point into.
struct IndexedDim {
  /// All of a dim of that size.
  IndexedDim(int dim, int64_t size) : dim(dim), size(size), held(leading_indices(size)) {}
  /// What a share holds of a dim of its argument.
  IndexedDim(const Share& share, Arg arg, int dim)
      : dim(dim), size(share.global.tensor(arg).size(dim)), held(share.held_along(arg, dim)) {}

  int dim;
  /// The global size.
  int64_t size;
  IndexSet held;
};

enum class NegativeIndices : bool { refused, from_end };

/// For each index, its position among those held times `stride`, or `kAbsent`. Refuses an index
/// outside the whole dim.
Tensor offsets_of(const Tensor& indices, const IndexedDim& dim, int64_t stride,
                  NegativeIndices negative = NegativeIndices::refused);
/// The broadcast sum of two tensors of offsets; absent where either is.
Tensor add_offsets(const Tensor& a, const Tensor& b);

/// Some elements of a tensor, arranged in `shape`. Each lies at its coordinates times `strides`,
/// plus its entry of `offsets`, which broadcasts.
struct Addresses {
  Shape shape;
  Shape strides;
  Tensor offsets;
};

/// The slices of `tensor` along a dim that `indices` name, in their row-major order.
Addresses slices_at(const Tensor& tensor, const IndexedDim& dim, const Tensor& indices,
                    NegativeIndices negative = NegativeIndices::refused);

Tensor read_at(const Tensor& tensor, const Addresses& addresses);
/// Writes `values`, broadcast and cast, in row-major order: of two for one element, the later stays.
void write_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values);
/// Folds them in by `sum`, `product`, `max` or `min` instead. `tensor` is of a compute dtype.
void combine_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values, Reduction reduction);
/// A contiguous copy of `tensor`, which the addresses must be about, after one of those two.
Tensor updated_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values,
                  std::optional<Reduction> reduction = {});

/// `tensor` times `factors`, which broadcast, in its compute dtype.
Tensor scaled(const Tensor& tensor, const Tensor& factors);
/// The metadata of a contiguous copy of `tensor`, or of a vector if it is 0-d.
Tensor copy_layout(const Tensor& tensor);
/// One row of coordinates for each element that is not zero.
Tensor nonzero_coordinates(const Tensor& tensor);
/// Refuses indices that are neither int64 nor int32.
void check_index_dtype(const Tensor& indices);

}  // namespace shardsim::ops::structure
