#include "collectives/axis_set.hpp"

namespace shardsim {

std::vector<int> group_offsets(const Mesh& mesh, AxisSet axes) {
  std::vector<int> offsets{0};
  offsets.reserve(group_size(mesh, axes));
  for (int axis = mesh.ndim() - 1; axis >= 0; --axis) {
    if (!contains(axes, axis)) continue;
    const size_t inner = offsets.size();
    for (int position = 1; position < mesh.size(axis); ++position) {
      for (size_t i = 0; i < inner; ++i) offsets.push_back(offsets[i] + position * mesh.stride(axis));
    }
  }
  return offsets;
}

std::vector<int> list_axes(AxisSet axes) {
  std::vector<int> list;
  for (; axes != 0; axes = without_first(axes)) list.push_back(first_axis(axes));
  return list;
}

AxisSet axis_set(const std::vector<int>& axes) {
  AxisSet set = 0;
  for (const int axis : axes) set |= axis_bit(axis);
  return set;
}

}  // namespace shardsim
