#include "tensor/shape.hpp"

#include <algorithm>

#include "tensor/error.hpp"

namespace shardsim {

namespace {

// Leaves room to multiply by an item size, and for the strides of an empty tensor.
constexpr int64_t kMaxElements = int64_t{1} << 56;

/// Apart from `element_count`, which every new tensor passes. `size` is the one at which counting failed.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_shape(const Shape& shape, int64_t size) {
  if (shape.size() > kMaxDims)
    throw LimitExceeded(fmt::format("a tensor of {} dims is past the limit of {} dims", shape.size(), kMaxDims));
  if (size < 0) refuse("shape {} has the negative size {}", to_string(shape), size);
  throw LimitExceeded(fmt::format("shape {} is past the limit of 2^56 elements", to_string(shape)));
}

}  // namespace

int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxDims) refuse_shape(shape, 0);
  int64_t count = 1;
  int64_t unless_empty = 1;
  for (const int64_t size : shape) {
    if (size == 0) {
      unless_empty = 0;
    } else if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      refuse_shape(shape, size);
    }
  }
  return count * unless_empty;
}

Shape contiguous_strides(const Shape& shape) {
  element_count(shape);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<int64_t>(shape[d], 1);
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t missing = result.size() - shorter.size();
  for (size_t d = 0; d < shorter.size(); ++d) {
    int64_t& size = result[missing + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] != 1 && shorter[d] != size) refuse("shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

int wrap_dim(int64_t dim, int64_t ndim) {
  const int64_t count = std::max<int64_t>(ndim, 1);
  if (dim < -count || dim >= count) {
    refuse("dim {} is out of range for a {}-d tensor; it must be from {} to {}", dim, ndim, -count, count - 1);
  }
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& target) {
  const int64_t count = element_count(shape);
  if (count != element_count(target)) return std::nullopt;
  if (shape == target) return strides;
  if (count <= 1) return contiguous_strides(target);

  // From the inside out, each target dim takes its size from a block of source dims that step evenly.
  Shape result(target.size());
  size_t source = shape.size();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t d = target.size(); d-- > 0;) {
    while (left % target[d] != 0) {
      --source;
      if (shape[source] == 1) continue;
      if (left == 1) stride = strides[source];
      if (strides[source] != stride * left) return std::nullopt;
      left *= shape[source];
    }
    result[d] = stride;
    stride *= target[d];
    left /= target[d];
  }
  return result;
}

Shape unravel(int64_t position, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    const int64_t size = std::max<int64_t>(shape[d], 1);
    coordinates[d] = position % size;
    position /= size;
  }
  return coordinates;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (size_t d = 0; d < shape.size(); ++d) text += (d > 0 ? ", " : "") + std::to_string(shape[d]);
  return text + "]";
}

}  // namespace shardsim
