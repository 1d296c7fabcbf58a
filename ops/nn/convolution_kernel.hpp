#pragma once

#include "tensor/tensor.hpp"

namespace shardsim::ops::nn {

/// An ordinary convolution from a *source* image [samples, channels, ...] to a *target* image, with a weight
/// [target channels, source channels of one group, ...]. A transposed convolution runs from target to source.
///
/// The three functions each give one of the three tensors from the other two, in the compute dtype.
struct Convolution {
  Shape source;
  Shape target;
  Shape weight;
  /// One entry for each spatial dim.
  Shape stride;
  Shape padding;
  Shape dilation;

  Tensor to_target(const Tensor& source_values, const Tensor& weight_values) const;
  Tensor to_source(const Tensor& target_values, const Tensor& weight_values) const;
  Tensor to_weight(const Tensor& source_values, const Tensor& target_values) const;
};

/// Adds `term`, broadcast, to `total`, a new tensor of a compute dtype. Integers wrap.
void accumulate(const Tensor& total, const Tensor& term);

}  // namespace shardsim::ops::nn
