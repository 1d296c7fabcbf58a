#include "ops/structure/memory_format.hpp"

#include <algorithm>
#include <numeric>

#include "ops/math/elementwise.hpp"

namespace shardsim::ops::structure {
namespace {

bool has_channels_last(Constant format) {
  return format == Constant::channels_last || format == Constant::channels_last_3d;
}

size_t dims_needed(Constant channels_last) { return channels_last == Constant::channels_last ? 4 : 5; }

/// Dims from the innermost in memory to the outermost.
Shape dim_order(size_t ndim, Constant format) {
  Shape order(ndim);
  std::iota(order.rbegin(), order.rend(), 0);
  if (has_channels_last(format)) std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

bool is_dense(const Tensor& tensor, const Shape& order) {
  int64_t stride = 1;
  for (const int64_t dim : order) {
    if (tensor.shape()[dim] != 1 && tensor.strides()[dim] != stride) return false;
    stride *= tensor.shape()[dim];
  }
  return true;
}

}  // namespace

Constant requested_format(const Call& call) {
  return call.has("memory_format") ? call.value("memory_format").constant() : Constant::preserve_format;
}

Tensor meta_in_format(const Shape& shape, DType dtype, Constant format) {
  if (has_channels_last(format) && shape.size() != dims_needed(format)) {
    refuse("{} needs {} dims, but the shape is {}", to_string(Value(format)), dims_needed(format), to_string(shape));
  }
  element_count(shape);  // Refuses sizes whose strides would overflow.
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const int64_t dim : dim_order(shape.size(), format)) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return Tensor::meta(shape, strides, dtype);
}

Tensor meta_like(const Tensor& model, DType dtype, Constant format) {
  if (format != Constant::preserve_format) return meta_in_format(model.shape(), dtype, format);
  const Shape& shape = model.shape();
  return Tensor::meta(shape, model.is_contiguous() ? model.strides() : math::strides_following(shape, {model}), dtype);
}

bool lies_in_format(const Tensor& tensor, Constant format) {
  if (!has_channels_last(format)) return tensor.is_contiguous();
  const size_t ndim = tensor.shape().size();
  return ndim == dims_needed(format) && is_dense(tensor, dim_order(ndim, format));
}

Constant nearest_format(const Tensor& tensor) {
  const Shape& strides = tensor.strides();
  const Constant format = tensor.ndim() == 4 ? Constant::channels_last : Constant::channels_last_3d;
  if (strides.size() != dims_needed(format) || tensor.numel() == 0 || strides[1] == 0) {
    return Constant::contiguous_format;
  }
  int64_t reach = 0;
  for (const int64_t dim : dim_order(strides.size(), format)) {
    // With one element a sample, both formats fit, and ATen takes the plain one.
    const bool ambiguous = dim == 0 && reach == strides[1];
    if (strides[dim] < reach || ambiguous) return Constant::contiguous_format;
    reach = strides[dim] * tensor.shape()[dim];
  }
  return format;
}

}  // namespace shardsim::ops::structure
