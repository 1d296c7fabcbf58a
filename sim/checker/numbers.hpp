#pragma once

#include <cstdint>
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

/// `value` rounded to the dtype.
double held_as(double value, DType dtype);

/// A stream of numbers of one flavour that a dtype holds exactly.
class Numbers {
 public:
  /// `thresholds` must outlive the stream.
  Numbers(Flavour flavour, DType dtype, const Bounds& bounds, const std::vector<double>& thresholds, uint64_t key);

  double next() { return held(raw(flavour_)); }
  /// The nearest number to `value` that the stream could give.
  double held(double value) const;

 private:
  double steps(int low, int high, double step) { return static_cast<double>(random_.integer(low, high)) * step; }
  double sign() { return random_.chance() ? 1 : -1; }
  double raw(Flavour flavour);
  double around(double threshold);
  int draw_exponent();

  Flavour flavour_;
  DType dtype_;
  Bounds bounds_;
  const std::vector<double>& thresholds_;
  Random random_;
  double constant_ = 0;
  double rarity_ = 0;
  /// For the flavours that scale another one.
  Flavour scaled_ = Flavour::fractions;
  int exponent_ = 0;
};

}  // namespace shardsim
