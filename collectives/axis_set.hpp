#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "tensor/mesh.hpp"

namespace shardsim {

/// Some axes of a mesh, one bit each.
using AxisSet = uint32_t;

constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
constexpr bool contains(AxisSet axes, int axis) { return (axes & axis_bit(axis)) != 0; }
constexpr int first_axis(AxisSet axes) { return std::countr_zero(axes); }
constexpr AxisSet without_first(AxisSet axes) { return axes & (axes - 1); }

/// How many ranks differ only along `axes`.
inline int group_size(const Mesh& mesh, AxisSet axes) {
  int size = 1;
  for (; axes != 0; axes = without_first(axes)) size *= mesh.size(first_axis(axes));
  return size;
}

/// The part of a rank's number that comes from its coordinates on `axes`. Offsets along different axes add up.
inline int offset_along(const Mesh& mesh, AxisSet axes, int rank) {
  int offset = 0;
  for (; axes != 0; axes = without_first(axes)) {
    offset += mesh.coordinate(rank, first_axis(axes)) * mesh.stride(first_axis(axes));
  }
  return offset;
}

/// The offset of every position along `axes`, in ascending order.
std::vector<int> group_offsets(const Mesh& mesh, AxisSet axes);

std::vector<int> list_axes(AxisSet axes);
AxisSet axis_set(const std::vector<int>& axes);

}  // namespace shardsim
