#include "sim/checker/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tensor/element.hpp"

namespace shardsim {
namespace {

/// For the exponents of normal doubles.
double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

}  // namespace

Flavour draw_flavour(Random& random) {
  if (random.chance(0.15)) return Flavour::fractions;
  return static_cast<Flavour>(random.integer(0, static_cast<int>(Flavour::extremes)));
}

Flavour draw_far_flavour(Random& random) {
  if (random.chance()) return Flavour::around_constants;
  return random.chance() ? Flavour::one_magnitude : Flavour::all_magnitudes;
}

double held_as(double value, DType dtype) {
  switch (dtype) {
    case DType::float64:
      return value;
    case DType::float32:
      return static_cast<float>(value);
    case DType::float16:
      return float16_to_float(float_to_float16(static_cast<float>(value)));
    case DType::bfloat16:
      return bfloat16_to_float(float_to_bfloat16(static_cast<float>(value)));
    default:
      break;
  }
  const DTypeTraits& traits = traits_of(dtype);
  if (is_integer(dtype) && value >= traits.lowest && value <= traits.highest) {
    return value == 0 ? value : static_cast<double>(static_cast<int64_t>(value));
  }
  return Scalar(value).cast(dtype).to_double();
}

Numbers::Numbers(Flavour flavour, DType dtype, const Bounds& bounds, const std::vector<double>& thresholds,
                 uint64_t key)
    : flavour_(flavour), dtype_(dtype), bounds_(bounds), thresholds_(thresholds), random_(key) {
  constant_ = steps(-2, 2, 1);
  rarity_ = random_.chance() ? 0.2 : 0.02;
  if (const std::optional<Grid> grid = grid_of(flavour)) {
    grid_ = *grid;
    const bool fits = bounds.contain(grid_.low * grid_.step) && bounds.contain(grid_.high * grid_.step);
    // Half types have digits enough for all grids but one.
    const bool has_digits = item_size(dtype) >= (flavour == Flavour::fine ? 4 : 2);
    is_exact_ = fits && (is_floating(dtype) ? has_digits : is_integer(dtype) && grid_.step == 1);
  }
  if (flavour < Flavour::one_magnitude) return;
  constexpr Flavour kScaled[] = {Flavour::fractions, Flavour::fractions, Flavour::positive, Flavour::negative};
  scaled_ = kScaled[draw_integer(random_, 0, std::ssize(kScaled) - 1)];
  highest_exponent_ = std::max(std::ilogb(bounds_.high) - 1, 0);
  exponent_ = draw_exponent();
}

[[gnu::flatten]] double Numbers::next_of_any_flavour() { return held(raw(flavour_)); }

[[gnu::flatten]] void Numbers::fill(std::span<double> values) {
  // A copy's state can stay in registers, since no store to `values` can change it.
  Numbers stream = *this;
  for (double& value : values) value = stream.raw(flavour_);
  for (double& value : values) value = stream.held(value);
  random_ = stream.random_;
}

double Numbers::held(double value) const {
  if (dtype_ == DType::boolean) return value > 0 ? 1 : 0;
  if (!is_floating(dtype_)) value = std::copysign(std::ceil(std::abs(value)), value);
  if (bounds_.low == 0) value = std::abs(value);
  value = std::clamp(value, bounds_.low, bounds_.high) + 0.0;
  return is_floating(dtype_) ? held_as(value, dtype_) + 0.0 : value;
}

double Numbers::raw(Flavour flavour) {
  if (flavour < Flavour::around_constants) return raw_near_one(flavour);
  if (flavour == Flavour::around_constants) return around(draw_threshold());
  const int exponent = flavour == Flavour::one_magnitude ? exponent_ : draw_exponent();
  return raw_near_one(scaled_) * power_of_two(exponent);
}

std::optional<Numbers::Grid> Numbers::grid_of(Flavour flavour) const {
  switch (flavour) {
    case Flavour::fractions:
      return Grid{-32, 32, 0.125};
    case Flavour::ties:
      return Grid{-2, 2, 1};
    case Flavour::positive:
      return Grid{1, 32, 0.125};
    case Flavour::negative:
      return Grid{-32, -1, 0.125};
    case Flavour::below_one:
      return Grid{constant_ < 0 ? -15 : 1, 15, 0.0625};
    case Flavour::from_one:
      return Grid{4, 20, 0.25};
    case Flavour::large:
      return Grid{-48, 48, is_floating(dtype_) && item_size(dtype_) > 2 ? 0.75 : 0.25};
    case Flavour::fine:
      return Grid{-4096, 4096, 0x1p-11};
    default:
      return std::nullopt;
  }
}

double Numbers::raw_near_one(Flavour flavour) {
  if (const std::optional<Grid> grid = grid_of(flavour)) return steps(*grid);
  switch (flavour) {
    case Flavour::mostly_zero:
      return random_.chance(rarity_) ? steps(-6, 6, 0.5) : 0;
    case Flavour::never_zero:
      return sign() * steps(1, 16, 0.25);
    case Flavour::constant:
      return random_.chance(rarity_ / 2) ? steps(-2, 2, 1) : constant_;
    case Flavour::thresholds:
      return draw_threshold() + steps(-2, 2, constant_ < 0 ? 1 : 0.125);
    case Flavour::extremes:
      if (!is_integer(dtype_) || dtype_ == DType::int64 || bounds_.narrowed || random_.chance(0.3)) break;
      return random_.chance() ? bounds_.high - steps(0, 3, 1) : bounds_.low + steps(0, 3, 1);
    default:
      break;
  }
  return steps(*grid_of(Flavour::fractions));
}

double Numbers::around(double threshold) {
  if (random_.chance(0.25)) threshold = -threshold;
  if (random_.chance(0.3)) return threshold;
  // Some streams keep to the size of their thresholds, which numbers near one would drown.
  if (constant_ < 2 && random_.chance(0.3))
    return threshold + steps(-2, 2, is_floating(dtype_) && constant_ < 0 ? 0.125 : 1);
  return threshold * (random_.chance() ? 1 + steps(-2, 2, 0.125) : steps(-8, 12, 0.25));
}

int Numbers::draw_exponent() {
  // Most constants lie between 1e-8 and 1e8.
  constexpr int kUsual = 27;
  const int most = random_.chance(0.7) ? std::min(kUsual, highest_exponent_) : highest_exponent_;
  return static_cast<int>(draw_integer(random_, is_floating(dtype_) ? -kUsual : 0, most));
}

}  // namespace shardsim
