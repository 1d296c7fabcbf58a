#pragma once

#include "tensor/tensor.hpp"

namespace shardsim::ops::math {

/// The product of `[m, k]` and `[k, n]`, or of a batch of each, as a contiguous tensor of their `compute_dtype`.
/// Both have one dtype. Integers wrap. Threads may call it at once.
Tensor matrix_product(const Tensor& left, const Tensor& right);

}  // namespace shardsim::ops::math
