#pragma once

#include <cstdint>

#include "propagator/sampler.hpp"
#include "tensor/layout.hpp"

namespace shardsim {

/// The part `layout` of a seeded random tensor, or of the domain's exact values. Each element depends
/// on `key` and its global position alone.
Tensor generate_piece(const Tensor& meta, const Domain& domain, uint64_t key, const Layout& layout);

/// The range of a seeded tensor that gives none.
Domain::Range default_range(DType dtype);

/// What the pieces of a zero are sized by where a tensor holds nothing else.
inline constexpr double kSizeOfZeros = 0x1p-10;

/// A size in proportion to the domain's values, for the pieces of the zeros among them.
double size_of_zeros(const Domain& domain, DType dtype);

/// Turns `rank`'s part of a value into its contribution under the spec's pending placements: unequal pieces of both
/// signs, in proportion to each element, with the extreme on varying ranks. However many ranks there are, the sizes of
/// a sum's pieces add up to a few times its own. Returns `part` if nothing is pending.
Tensor sized_contribution(const Tensor& part, const TensorSpec& spec, uint64_t key, int rank, double zero_size);
inline Tensor pending_contribution(const Tensor& part, const TensorSpec& spec, uint64_t key, int rank) {
  return sized_contribution(part, spec, key, rank, kSizeOfZeros);
}

}  // namespace shardsim
