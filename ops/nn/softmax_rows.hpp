#pragma once

#include <cstdint>

#include "tensor/tensor.hpp"

namespace shardsim::ops::nn {

enum class Softmax : uint8_t {
  plain,
  log,
  /// As `plain`, but a row that is all `-inf` gives zeros.
  safe,
};

/// The results have the input's dtype. Their bits depend on neither alignment nor instruction set.
Tensor softmax(const Tensor& input, int64_t dim, Softmax kind);
Tensor softmax_backward(const Tensor& grad, const Tensor& output, int64_t dim, Softmax kind);

}  // namespace shardsim::ops::nn
