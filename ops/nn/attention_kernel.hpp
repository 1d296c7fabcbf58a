#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/tensor.hpp"

namespace shardsim::ops::nn {

/// Attention over `[batch, heads, positions, width]`, or over some of the batch, the heads and the queries.
/// Only a block of the scores exists at a time. Results are contiguous, and of the compute dtype.
struct Attention {
  Tensor query;
  Tensor key;
  Tensor value;
  /// Added to the scores, to which it broadcasts. May be undefined.
  Tensor bias;
  double scale = 1;
  double dropout = 0;
  /// If given, the query at position i sees the keys up to i plus this.
  std::optional<int64_t> causal_reach;
  /// The global position of each query.
  std::vector<int64_t> positions;
  /// For each head of the query, its head in `key` and `value`.
  std::vector<int64_t> key_heads;

  /// The output, and the log of each query's sum of exponentials. Both are zero for a query that sees no key.
  Tensors forward() const;
  /// The gradients of the query, the key, the value and, if wanted, the bias.
  Tensors backward(const Tensor& grad_output, const Tensor& output, const Tensor& log_sums, bool of_bias) const;
};

}  // namespace shardsim::ops::nn
