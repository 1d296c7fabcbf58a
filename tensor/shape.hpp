#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardsim {

/// Sizes, strides (in elements) or a list of dims.
using Shape = std::vector<int64_t>;

inline constexpr int kMaxDims = 64;

/// Refuses negative sizes, too many dims, and a count that overflows.
int64_t element_count(const Shape& shape);
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

Shape contiguous_strides(const Shape& shape);
/// Refuses shapes that do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Resolves a negative dim and refuses one out of range. As in ATen, a 0-d tensor takes 0 and -1.
int wrap_dim(int64_t dim, int64_t ndim);
/// The strides under which `target` aliases the same elements, if there are any.
std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& target);
/// The coordinates of a row-major position.
Shape unravel(int64_t position, const Shape& shape);

/// `[2, 3]`
std::string to_string(const Shape& shape);

}  // namespace shardsim
