#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sim/checker/inputs.hpp"

namespace shardsim {

enum class Flavour : uint8_t {
  fractions,
  ties,
  mostly_zero,
  never_zero,
  positive,
  negative,
  below_one,
  from_one,
  large,
  fine,
  constant,
  thresholds,
  extremes,
  // The rest may lie far from one.
  around_constants,
  one_magnitude,
  all_magnitudes,
};

/// A flavour whose numbers lie near one, and a flavour whose numbers need not.
Flavour draw_flavour(Random& random);
Flavour draw_far_flavour(Random& random);

/// As `Random::integer`, but with no division, and only for a range far below 2^32.
inline int64_t draw_integer(Random& random, int64_t low, int64_t high) {
  return high <= low ? low : low + static_cast<int64_t>((random.bits() >> 32) * (high - low + 1) >> 32);
}

/// `value` rounded to the dtype.
double held_as(double value, DType dtype);

/// A stream of numbers of one flavour that a dtype holds exactly.
class Numbers {
 public:
  /// `thresholds` must outlive the stream.
  Numbers(Flavour flavour, DType dtype, const Bounds& bounds, const std::vector<double>& thresholds, uint64_t key);

  double next() { return is_exact_ ? steps(grid_) : next_of_any_flavour(); }
  void fill(std::span<double> values);
  /// The nearest number to `value` that the stream could give.
  double held(double value) const;

 private:
  /// The multiples of `step`, from `low` to `high` times it.
  struct Grid {
    int low = 0;
    int high = 0;
    double step = 0;
  };

  /// None for a flavour whose numbers are not evenly spread.
  std::optional<Grid> grid_of(Flavour flavour) const;
  double next_of_any_flavour();
  double steps(const Grid& grid) { return steps(grid.low, grid.high, grid.step); }
  double steps(int low, int high, double step) { return static_cast<double>(draw_integer(random_, low, high)) * step; }
  double sign() { return random_.chance() ? 1 : -1; }
  double draw_threshold() {
    return thresholds_[static_cast<size_t>(draw_integer(random_, 0, std::ssize(thresholds_) - 1))];
  }
  double raw(Flavour flavour);
  double raw_near_one(Flavour flavour);
  double around(double threshold);
  int draw_exponent();

  Flavour flavour_;
  DType dtype_;
  Bounds bounds_;
  const std::vector<double>& thresholds_;
  Random random_;
  /// Whether the numbers are those of `grid_`, and the dtype holds them as they are.
  bool is_exact_ = false;
  Grid grid_;
  double constant_ = 0;
  double rarity_ = 0;
  /// For the flavours that scale another one.
  Flavour scaled_ = Flavour::fractions;
  int exponent_ = 0;
  int highest_exponent_ = 0;
};

}  // namespace shardsim
