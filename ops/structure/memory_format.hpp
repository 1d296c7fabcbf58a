#pragma once

#include "propagator/call.hpp"

namespace shardsim::ops::structure {

/// The call's `memory_format` argument, or `preserve_format` if it gives none.
Constant requested_format(const Call& call);

/// A meta tensor laid out in `format`, which is not `preserve_format`. Refuses one that needs other dims.
Tensor meta_in_format(const Shape& shape, DType dtype, Constant format);
/// The meta tensor of a new tensor like `model`. `preserve_format` keeps the order of its dims in memory.
Tensor meta_like(const Tensor& model, DType dtype, Constant format = Constant::preserve_format);

/// Whether the elements lie in `format`, without gaps.
bool lies_in_format(const Tensor& tensor, Constant format);
/// The format that the strides resemble, which ops such as `cat` give their result.
Constant nearest_format(const Tensor& tensor);

}  // namespace shardsim::ops::structure
