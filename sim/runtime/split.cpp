#include "sim/runtime/split.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/element.hpp"
#include "tensor/loop.hpp"

namespace shardsim {
namespace {

/// Visits a layout as (position in the piece, position in the whole tensor, length).
void for_each_stretch(const Shape& shape, const Layout& layout, FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  int64_t local = 0;
  const auto walk = [&](const auto& self, size_t dim, int64_t outer) -> void {
    for (const IndexRange& range : layout[dim]) {
      const int64_t start = outer * shape[dim] + range.start;
      if (dim + 1 == shape.size()) {
        visit(local, start, range.length);
        local += range.length;
      } else {
        for (int64_t i = 0; i < range.length; ++i) self(self, dim + 1, start + i);
      }
    }
  };
  if (shape.empty()) return visit(0, 0, 1);
  if (element_count(shape) > 0) walk(walk, 0, 0);
}

Domain::Range default_range(DType dtype) {
  if (is_floating(dtype)) return {-1, 1};
  if (dtype == DType::boolean) return {0, 2};
  return {dtype == DType::uint8 ? 0.0 : -8.0, 9};
}

void generate_integers(const Tensor& piece, const Shape& shape, const Layout& layout, Domain::Range range,
                       uint64_t key) {
  const auto low = static_cast<uint64_t>(truncate_to_int64(std::ceil(range.low)));
  const auto high =
      static_cast<uint64_t>(truncate_to_int64(std::min(std::ceil(range.high), highest_value(DType::int64))));
  const uint64_t count = std::max<uint64_t>(high - low, 1);
  for_each_stretch(shape, layout, [&](int64_t local, int64_t global, int64_t length) {
    for (int64_t i = 0; i < length; ++i) piece.data<uint64_t>()[local + i] = low + mix(key, global + i) % count;
  });
}

/// Values lie on a grid of some 2^16 points, which leaves float32 room to split them exactly.
void generate_floats(const Tensor& piece, const Shape& shape, const Layout& layout, Domain::Range range, uint64_t key) {
  constexpr int kGridBits = 16;
  constexpr int64_t kBlock = 256;
  const DType dtype = piece.dtype();
  const double half_width = range.high / 2 - range.low / 2;
  // Coarser where rounding to the dtype could otherwise leave the range.
  const double reach = std::max({std::abs(range.low), std::abs(range.high), 0x1p-900});
  const double spacing = std::ldexp(unit_roundoff(dtype), std::ilogb(std::nextafter(reach, 0.0)) + 1);
  const double grid = std::max(half_width > 0 ? std::ldexp(2.0, std::ilogb(half_width) - kGridBits) : 0, spacing);
  const double first = std::ceil(range.low / grid);
  const auto points = static_cast<uint64_t>(std::max(std::ceil(range.high / grid) - first, 0.0));
  if (points == 0) return piece.fill(range.low);
  for_each_stretch(shape, layout, [&](int64_t local, int64_t global, int64_t length) {
    double block[kBlock];
    for (int64_t done = 0; done < length; done += kBlock) {
      const int64_t count = std::min(kBlock, length - done);
      for (int64_t i = 0; i < count; ++i) {
        block[i] = (first + static_cast<int32_t>((mix(key, global + done + i) >> 32) * points >> 32)) * grid;
      }
      convert_run(piece.data() + (local + done) * item_size(dtype), dtype, item_size(dtype),
                  reinterpret_cast<std::byte*>(block), DType::float64, sizeof(double), count);
    }
  });
}

/// One rank's draws for one element on one pending axis.
class Share {
 public:
  Share(uint64_t key, int position, int parts) : key_(key), position_(position), parts_(parts) {}

  int parts() const { return parts_; }
  /// Whether this rank holds the value itself, or the extreme.
  bool owns() const { return static_cast<int>(mix(key_, parts_) % parts_) == position_; }
  /// From 0 to `count - 1`.
  int own_draw(int count) const { return draw(position_, count); }
  int next_draw(int count) const { return draw((position_ + 1) % parts_, count); }
  /// From -`reach` to `reach`. These cancel around the ring of ranks, so no rank needs the others' draws.
  int cancelling(int reach) const { return own_draw(reach + 1) - next_draw(reach + 1); }
  /// The same under exclusive or.
  int64_t cancelling_bits() const {
    return static_cast<int64_t>(mix(key_, position_) ^ mix(key_, (position_ + 1) % parts_));
  }
  int64_t owned_bits() const {
    uint64_t owned = 0;
    for (int bit = 0; bit < 64; ++bit) owned |= uint64_t{draw(parts_ + bit, parts_) == position_} << bit;
    return static_cast<int64_t>(owned);
  }

 private:
  int draw(int position, int count) const { return static_cast<int>(mix(key_, position) % count); }

  uint64_t key_;
  int position_;
  int parts_;
};

constexpr int kNoiseSteps = 48;

/// The largest step, up to 1/8, of which `kNoiseSteps` can be added to `value` without rounding; or zero.
double exact_step(double value, DType dtype) {
  const double smallest = dtype == DType::float16 ? 0x1p-24 : smallest_normal(dtype);
  for (double step = 0.125; step >= smallest;) {
    const double reach = std::abs(value) + kNoiseSteps * step;
    const double spacing = std::ldexp(unit_roundoff(dtype), std::ilogb(reach) + 1);
    if (step < spacing) break;
    if (std::fmod(value, spacing) == 0) return step;
    step = std::min(step / 2, std::ldexp(1.0, std::ilogb(value) - 5));
  }
  return 0;
}

double norm_contribution(double value, double order, const Share& share) {
  if (order == 0) return share.owns() ? value : 0;
  if (std::isinf(order)) return share.owns() ? value : value * std::pow(0.75, std::copysign(share.own_draw(8), order));
  return value * std::pow((1 + share.cancelling(7) / 8.0) / share.parts(), 1 / order);
}

double float_contribution(double value, DType dtype, const Placement& placement, const Share& share) {
  const auto noise = [&] {
    // Eight bits have no room for noise beside a value, but a sum can still lie on any rank.
    if (is_float8(dtype)) return 0.0;
    return std::isfinite(value) && !placement.masked ? exact_step(value, dtype) * share.cancelling(kNoiseSteps) : 0.0;
  };
  const double distance = share.owns() ? 0 : share.own_draw(kNoiseSteps) / 8.0;
  switch (placement.reduction) {
    case Reduction::sum:
      return (share.owns() ? value : 0) + noise();
    case Reduction::avg:
      return value + noise();
    case Reduction::max:
      return value - distance;
    case Reduction::min:
      return value + distance;
    case Reduction::norm:
      return norm_contribution(value, placement.order, share);
    default:
      break;
  }
  constexpr double kFactors[] = {1, -1, 2, -2};
  const bool has_room = std::abs(value) < 1024 && (value == 0 || std::abs(value) > 1.0 / 1024);
  return (share.owns() ? value : 1) * (has_room ? kFactors[share.own_draw(4)] / kFactors[share.next_draw(4)] : 1);
}

/// Each bit has an owner of its own. `used` masks the bits that the dtype has.
int64_t bitwise_contribution(int64_t value, int64_t used, Reduction reduction, const Share& share) {
  if (reduction == Reduction::bxor) return (share.owns() ? value : 0) ^ (share.cancelling_bits() & used);
  const int64_t spoiled = share.cancelling_bits() & ~share.owned_bits() & used;
  return reduction == Reduction::band ? value | spoiled : value & ~spoiled;
}

int64_t integer_contribution(int64_t value, DType dtype, const Placement& placement, const Share& share) {
  constexpr int kReach = 6;
  const Reduction reduction = placement.reduction;
  if (is_bitwise(reduction)) return bitwise_contribution(value, dtype == DType::boolean ? 1 : -1, reduction, share);
  if (dtype == DType::boolean) {
    const bool is_and = reduction == Reduction::min || reduction == Reduction::product;
    return share.owns() ? value : is_and ? value | share.own_draw(2) : value & share.own_draw(2);
  }
  // Unsigned, so that sums and products wrap.
  const auto bits = static_cast<uint64_t>(value);
  if (reduction == Reduction::product) {
    return static_cast<int64_t>((share.owns() ? bits : 1) * static_cast<uint64_t>(share.cancelling(1) == 0 ? 1 : -1));
  }
  if (reduction == Reduction::max || reduction == Reduction::min) {
    const int64_t offset = share.owns() ? 0 : share.own_draw(kReach + 1) * (reduction == Reduction::max ? -1 : 1);
    int64_t moved = 0;
    const bool wraps = __builtin_add_overflow(value, offset, &moved) || Scalar(moved).cast(dtype).to_int() != moved;
    return wraps ? value : moved;
  }
  const bool holds_value = reduction != Reduction::sum || share.owns();
  return static_cast<int64_t>((holds_value ? bits : 0) +
                              static_cast<uint64_t>(placement.masked ? 0 : share.cancelling(kReach)));
}

}  // namespace

Tensor generate_piece(const Tensor& meta, const Domain& domain, uint64_t key, const Layout& layout) {
  if (domain.values.defined()) return take_piece(domain.values.reshape(meta.shape()), layout).dense(meta.dtype());
  if (is_complex(meta.dtype())) {
    Layout both_parts = layout;
    both_parts.push_back({{0, 2}});
    return as_complex(generate_piece(as_real(meta), domain, key, both_parts));
  }
  const bool floating = is_floating(meta.dtype());
  const Tensor piece = Tensor::empty(local_shape(layout), floating ? meta.dtype() : DType::int64);
  (floating ? generate_floats : generate_integers)(piece, meta.shape(), layout,
                                                   domain.range.value_or(default_range(meta.dtype())), key);
  return piece.to(meta.dtype());
}

Tensor pending_contribution(const Tensor& part, const TensorSpec& spec, uint64_t key, int rank) {
  if (!has_partial(spec.placements)) return part;
  const DType dtype = part.dtype();
  if (is_complex(dtype)) {
    return as_complex(pending_contribution(as_real(part), {as_real(spec.meta), spec.mesh, spec.placements}, key, rank));
  }
  const Layout layout = layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank);
  const Tensor wide = Tensor::empty(part.shape(), is_floating(dtype) ? DType::float64 : DType::int64);
  wide.copy_from(part);
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    const int parts = spec.mesh.size(axis);
    if (!placement.is_partial() || parts == 1) continue;
    const int position = spec.mesh.coordinate(rank, axis);
    const uint64_t axis_key = mix(~key, axis);
    for_each_stretch(spec.meta.shape(), layout, [&](int64_t local, int64_t global, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const Share share(mix(axis_key, global + i), position, parts);
        if (is_floating(dtype)) {
          double& value = wide.data<double>()[local + i];
          value = float_contribution(value, dtype, placement, share);
        } else {
          int64_t& value = wide.data<int64_t>()[local + i];
          value = integer_contribution(value, dtype, placement, share);
        }
      }
    });
    key = mix(axis_key, ~static_cast<uint64_t>(position));
  }
  return wide.to(dtype);
}

}  // namespace shardsim
