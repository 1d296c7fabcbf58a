#include "sim/runtime/split.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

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

/// One rank's draws for one element, among the ranks that share a pending reduction.
class Share {
 public:
  Share(uint64_t key, int position, int parts) : key_(key), position_(position), parts_(parts) {}

  int parts() const { return parts_; }
  /// Whether this rank holds the value itself, or the extreme.
  bool owns() const { return place() == 0; }
  /// Its place in the ring of ranks, counted from the owner.
  int place() const { return (position_ + parts_ - static_cast<int>(mix(key_, parts_) % parts_)) % parts_; }
  /// From 0 to `count - 1`. All ranks draw the same for the same `index`.
  int64_t draw(int index, int64_t count) const { return static_cast<int64_t>(mix(key_, index) % count); }
  int64_t own_draw(int64_t count) const { return draw(position_, count); }
  int64_t next_draw(int64_t count) const { return draw((position_ + 1) % parts_, count); }
  /// How far this rank is from the extreme, up to `count - 1`. Few ranks may tie, or on a large mesh some rank would
  /// hold the extremes of any two tensors.
  int64_t distance(int64_t count) const {
    constexpr int kMostTied = 3;
    return owns() ? 0 : place() < kMostTied ? own_draw(count) : 1 + own_draw(count - 1);
  }
  /// From -`reach` to `reach`. These cancel around the ring of ranks, so no rank needs the others' draws.
  int64_t cancelling(int64_t reach) const { return own_draw(reach + 1) - next_draw(reach + 1); }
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
  uint64_t key_;
  int position_;
  int parts_;
};

/// Splits a finite number that is not zero. Most pieces are multiples of a coarse step, so that any of them add up
/// with few digits, and each is a number that the dtype holds.
class Splitter {
 public:
  Splitter(double value, DType dtype, const Share& share)
      : sign_(std::copysign(1.0, value)),
        size_(std::abs(value)),
        highest_(highest_value(dtype)),
        finest_(2 * unit_roundoff(dtype) * smallest_normal(dtype)),
        step_(std::max(std::ldexp(std::max(0x1p-4, 8 * unit_roundoff(dtype)), std::ilogb(value)), finest_)),
        share_(share) {}

  /// A few ranks hold large pieces, which rise and fall between zero and the value, so none overflows where the value
  /// does not. The others hold small ones that cancel.
  double term() const {
    constexpr int kMostLarge = 5;
    const int place = share_.place();
    if (share_.parts() == 2) return sign_ * of_pair(size_, place, 1 + share_.draw(0, 4));
    const int large = std::min(share_.parts(), kMostLarge);
    if (place < large) return sign_ * (sum_before(place + 1, large) - sum_before(place, large));
    const int small = share_.parts() - large;
    const double step = std::ldexp(step_, -std::max(std::ilogb(small) - 3, 0));
    if (step < finest_) return 0;
    const auto level = [&](int index) { return share_.draw(large + index % small, 4); };
    return step * static_cast<double>(level(place - large + 1) - level(place - large));
  }

  /// Ranks form pairs whose average is the value.
  double sample() const {
    const int place = share_.place();
    if (place % 2 == 0 && place + 1 == share_.parts()) return sign_ * size_;
    if (size_ > highest_ / 4) {
      const double room = std::floor(std::min(highest_ - size_, size_ / 2) / step_) * step_;
      const double above = std::max(std::floor((size_ + room) / step_) * step_, size_);
      return sign_ * (place % 2 == 0 ? above : size_ - (above - size_));
    }
    return sign_ * of_pair(2 * size_, place % 2, 1 + share_.draw(place / 2, 2));
  }

 private:
  /// The first piece is `eighths` above the total. The difference of floats so close is exact.
  double of_pair(double total, int which, int64_t eighths) const {
    const auto scaled = [&](double factor) { return std::floor(total / step_ * factor) * step_; };
    const double above = scaled(1 + static_cast<double>(eighths) / 8);
    const double first = above <= highest_ ? above : scaled(1 - static_cast<double>(eighths) / 8);
    return which == 0 ? first : total - first;
  }

  /// The sum of the first `count` large pieces: by turns in the upper and the lower half of the value.
  double sum_before(int count, int large) const {
    if (count == 0 || count == large) return count == 0 ? 0 : size_;
    const auto steps = static_cast<int64_t>(size_ / step_);
    const int64_t drawn = share_.draw(count, std::max<int64_t>(steps / 2, 1));
    return step_ * static_cast<double>(count % 2 == 1 ? steps - drawn : drawn);
  }

  double sign_;
  double size_;
  double highest_;
  double finest_;
  double step_;
  const Share& share_;
};

double norm_contribution(double value, double order, const Share& share) {
  if (order == 0) return share.owns() ? value : 0;
  if (std::isinf(order))
    return share.owns() ? value : value * std::pow(0.75, std::copysign(static_cast<double>(share.own_draw(8)), order));
  return value * std::pow((1 + static_cast<double>(share.cancelling(7)) / 8) / share.parts(), 1 / order);
}

double factor_of(double value, const Share& share) {
  constexpr double kFactors[] = {1, -1, 2, -2};
  // Without room to spare, only signs are shared out.
  const bool has_room = std::abs(value) < 1024 && (value == 0 || std::abs(value) > 1.0 / 1024);
  const int choices = has_room ? 4 : 2;
  return (share.owns() ? value : 1) * (kFactors[share.own_draw(choices)] / kFactors[share.next_draw(choices)]);
}

double float_contribution(double value, DType dtype, const Placement& placement, const Share& share, double zero_size) {
  const Reduction reduction = placement.reduction;
  if (reduction == Reduction::norm) return norm_contribution(value, placement.order, share);
  if (reduction == Reduction::product) return factor_of(value, share);
  const bool is_sum = reduction == Reduction::sum;
  if (!std::isfinite(value) || placement.masked) return !is_sum || share.owns() ? value : 0;
  if (is_sum || reduction == Reduction::avg) {
    const Splitter splitter(value != 0 ? value : zero_size, dtype, share);
    const double piece = is_sum ? splitter.term() : splitter.sample();
    return value == 0 && (!is_sum || share.owns()) ? piece - zero_size : piece;
  }
  if (share.owns()) return value;
  const double distance =
      std::ldexp(static_cast<double>(share.distance(32)) / 8, std::ilogb(value != 0 ? value : zero_size));
  return std::clamp(reduction == Reduction::max ? value - distance : value + distance, lowest_value(dtype),
                    highest_value(dtype));
}

/// Each bit has an owner of its own. `used` masks the bits that the dtype has.
int64_t bitwise_contribution(int64_t value, int64_t used, Reduction reduction, const Share& share) {
  if (reduction == Reduction::bxor) return (share.owns() ? value : 0) ^ (share.cancelling_bits() & used);
  const int64_t spoiled = share.cancelling_bits() & ~share.owned_bits() & used;
  return reduction == Reduction::band ? value | spoiled : value & ~spoiled;
}

int64_t integer_contribution(int64_t value, DType dtype, const Placement& placement, const Share& share) {
  const Reduction reduction = placement.reduction;
  if (is_bitwise(reduction)) return bitwise_contribution(value, dtype == DType::boolean ? 1 : -1, reduction, share);
  if (dtype == DType::boolean) {
    const bool is_and = reduction == Reduction::min || reduction == Reduction::product;
    return share.distance(2) == 0 ? value : int64_t{is_and};
  }
  // As large as the value, as far as the dtype has room beside it.
  const double size = std::abs(static_cast<double>(value));
  const auto reach = static_cast<int64_t>(std::max(6.0, std::min(size, (highest_value(dtype) - size) / 4)));
  // Unsigned, so that sums and products wrap.
  const auto bits = static_cast<uint64_t>(value);
  if (reduction == Reduction::product) {
    return static_cast<int64_t>((share.owns() ? bits : 1) * static_cast<uint64_t>(share.cancelling(1) == 0 ? 1 : -1));
  }
  if (reduction == Reduction::max || reduction == Reduction::min) {
    const int64_t offset = share.distance(2 * reach) * (reduction == Reduction::max ? -1 : 1);
    int64_t moved = 0;
    const bool wraps = __builtin_add_overflow(value, offset, &moved) || Scalar(moved).cast(dtype).to_int() != moved;
    return wraps ? value : moved;
  }
  const bool holds_value = reduction != Reduction::sum || share.owns();
  return static_cast<int64_t>((holds_value ? bits : 0) +
                              static_cast<uint64_t>(placement.masked ? 0 : share.cancelling(reach)));
}

/// The ranks that share one reduction, on however many axes.
struct Sharers {
  Placement placement;
  int position = 0;
  int parts = 1;
};

/// Averages come first, so that the pieces of each are then split once, as sums.
std::vector<Sharers> sharers_of(const TensorSpec& spec, int rank) {
  std::vector<Sharers> groups;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (!placement.is_partial() || spec.mesh.size(axis) == 1) continue;
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Sharers& g) { return g.placement == placement; });
    if (group == groups.end())
      group = groups.insert(placement.is_partial(Reduction::avg) ? groups.begin() : groups.end(), {placement});
    group->position = group->position * spec.mesh.size(axis) + spec.mesh.coordinate(rank, axis);
    group->parts *= spec.mesh.size(axis);
  }
  return groups;
}

}  // namespace

Domain::Range default_range(DType dtype) {
  if (is_floating(dtype)) return {-1, 1};
  if (dtype == DType::boolean) return {0, 2};
  return {dtype == DType::uint8 ? 0.0 : -8.0, 9};
}

double size_of_zeros(const Domain& domain, DType dtype) {
  dtype = real_dtype(dtype);
  if (!is_floating(dtype)) return 1;
  double size = INFINITY;
  if (domain.values.defined()) {
    for (const double value : as_real(domain.values).to_doubles()) {
      if (value != 0) size = std::min(size, std::abs(value));
    }
  } else {
    const Domain::Range range = domain.range.value_or(default_range(dtype));
    size = std::max(std::abs(range.low), std::abs(range.high)) / 4;
  }
  if (!std::isfinite(size) || size == 0) size = kSizeOfZeros;
  return std::ldexp(1.0, std::ilogb(std::clamp(size, smallest_normal(dtype), highest_value(dtype) / 4)));
}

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

Tensor sized_contribution(const Tensor& part, const TensorSpec& spec, uint64_t key, int rank, double zero_size) {
  if (!has_partial(spec.placements)) return part;
  const DType dtype = part.dtype();
  if (is_complex(dtype)) {
    return as_complex(
        sized_contribution(as_real(part), {as_real(spec.meta), spec.mesh, spec.placements}, key, rank, zero_size));
  }
  const Layout layout = layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank);
  const Tensor wide = Tensor::empty(part.shape(), is_floating(dtype) ? DType::float64 : DType::int64);
  wide.copy_from(part);
  zero_size = std::max(zero_size, is_floating(dtype) ? smallest_normal(dtype) : 0);
  for (const Sharers& sharers : sharers_of(spec, rank)) {
    key = mix(~key, 0);
    for_each_stretch(spec.meta.shape(), layout, [&](int64_t local, int64_t global, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        const Share share(mix(key, global + i), sharers.position, sharers.parts);
        if (is_floating(dtype)) {
          double& value = wide.data<double>()[local + i];
          value = float_contribution(value, dtype, sharers.placement, share, zero_size);
        } else {
          int64_t& value = wide.data<int64_t>()[local + i];
          value = integer_contribution(value, dtype, sharers.placement, share);
        }
      }
    });
    key = mix(key, ~static_cast<uint64_t>(sharers.position));
  }
  return wide.to(dtype);
}

}  // namespace shardsim
