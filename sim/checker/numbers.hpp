#pragma once

#include <cstdint>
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

/// `Random::integer`, inline so that a constant range needs no division.
inline int64_t draw_integer(Random& random, int64_t low, int64_t high) {
  return high <= low ? low : low + static_cast<int64_t>(random.bits() % static_cast<uint64_t>(high - low + 1));
}

/// `value` rounded to the dtype.
double held_as(double value, DType dtype);

/// A stream of numbers of one flavour that a dtype holds exactly.
class Numbers {
 public:
  /// `thresholds` must outlive the stream.
  Numbers(Flavour flavour, DType dtype, const Bounds& bounds, const std::vector<double>& thresholds, uint64_t key);

  double next();
  void fill(std::span<double> values);
  /// The nearest number to `value` that the stream could give.
  double held(double value) const;

 private:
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
  double constant_ = 0;
  double rarity_ = 0;
  /// For the flavours that scale another one.
  Flavour scaled_ = Flavour::fractions;
  int exponent_ = 0;
  int highest_exponent_ = 0;
};

}  // namespace shardsim
