#pragma once

#include <cstdint>

#include "propagator/sampler.hpp"
#include "tensor/layout.hpp"

namespace shardsim {

/// The part `layout` of a seeded random tensor, or of the domain's exact values. Each element depends
/// on `key` and its global position alone.
Tensor generate_piece(const Tensor& meta, const Domain& domain, uint64_t key, const Layout& layout);

/// Turns `rank`'s part of a value into its contribution under the spec's pending placements: unequal
/// pieces of both signs, with the extreme on varying ranks. Returns `part` if nothing is pending.
Tensor pending_contribution(const Tensor& part, const TensorSpec& spec, uint64_t key, int rank);

}  // namespace shardsim
