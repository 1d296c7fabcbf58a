#pragma once

#include <cstdint>
#include <vector>

#include "sim/scenario/scenario.hpp"

// What a scenario gives its ranks: their inputs, and their simulated faults.

namespace shardsim {

/// One piece for each of the `ranks`. Replicas among them share one tensor.
Tensors input_pieces(const TensorInput& input, uint64_t seed, const std::vector<int>& ranks);

/// Changes one element by so much that it shows through any pending reduction.
Tensor corrupted(const Tensor& piece, const Placements& placements);

/// For a `crash` or a `stall`.
Failure simulated_stop(const Fault& fault);

}  // namespace shardsim
