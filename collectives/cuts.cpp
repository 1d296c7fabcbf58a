#include "collectives/cuts.hpp"

#include <algorithm>

#include "tensor/layout.hpp"

namespace shardsim {

Cuts::Cuts(const Mesh& mesh, const Placements& placements, int dim, AxisSet axes) {
  for (; axes != 0; axes = without_first(axes)) {
    const int axis = first_axis(axes);
    if (!placements[axis].is_shard(dim)) continue;
    cuts_[count_++] = {placements[axis].factor, mesh.size(axis), mesh.stride(axis)};
    axes_ |= axis_bit(axis);
  }
}

Location Cuts::locate(int64_t size, int64_t index) const {
  Location at{.position = index, .extent = size, .run = size - index};
  for (int i = 0; i < count_; ++i) {
    const auto [factor, parts, stride] = cuts_[i];
    // `_S(d, k)` cuts the held indices into k stripes, and each stripe into parts.
    const int64_t full_stripe = factor == 1 ? at.extent : ceil_div(at.extent, factor);
    const int64_t stripe = factor == 1 ? 0 : at.position / full_stripe;
    const int64_t stripe_size = std::min(full_stripe, at.extent - stripe * full_stripe);
    const int64_t in_stripe = at.position - stripe * full_stripe;
    const int64_t full_part = ceil_div(stripe_size, parts);
    const int64_t part = in_stripe / full_part;
    const int64_t part_size = std::min(full_part, stripe_size - part * full_part);
    const int64_t in_part = in_stripe - part * full_part;

    at.holder += static_cast<int>(part) * stride;
    at.run = std::min(at.run, part_size - in_part);
    at.position = stripe == 0 ? in_part : stripe * chunk(full_stripe, parts, part).length + in_part;
    at.extent = factor == 1 ? part_size : cut_size(at.extent, factor, parts, part);
  }
  return at;
}

bool Cuts::even(int64_t size) const {
  for (int i = 0; i < count_; ++i) {
    if (size % cuts_[i].factor != 0 || size / cuts_[i].factor % cuts_[i].parts != 0) return false;
    size /= cuts_[i].parts;
  }
  return true;
}

int64_t Cuts::equal_range(int64_t size) const {
  for (int i = 0; i < count_; ++i) {
    if (cuts_[i].factor != 1 || size % cuts_[i].parts != 0) return 0;
    size /= cuts_[i].parts;
  }
  return size;
}

}  // namespace shardsim
