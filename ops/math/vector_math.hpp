#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

// Functions for the bodies of vectorised loops. The float forms use plain arithmetic and no branches, so an
// element's result depends on neither its position nor the instruction set. The double forms are the C library's.
namespace shardsim::ops::math {

/// x as `power * ln 2 + r`, for |x| up to 128.
struct ExponentSplit {
  /// An integer in two's complement.
  uint32_t power;
  /// exp(r) - 1
  float excess;
};

[[gnu::always_inline]] inline ExponentSplit split_exponent(float x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  // ln 2 in two parts. The first is so short that its product with the power is exact.
  constexpr float kLn2High = 0x1.62ep-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float power = shifted - kRounder;
  const float r = (x - power * kLn2High) - power * kLn2Low;
  const float series = 1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)))));
  return {std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kRounder), r + r * r * series};
}

[[gnu::always_inline]] inline float power_of_two(uint32_t power) { return std::bit_cast<float>((power + 127) << 23); }

[[gnu::always_inline]] inline float exp_of(float x) {
  // Masked scores are common, and arithmetic that underflows is slow, so they skip it.
  const bool vanishes = x < -104.F;
  const float below_overflow = x > 89.F ? 89.F : x;
  const ExponentSplit split = split_exponent(vanishes ? 0.F : below_overflow);
  // Two factors reach the subnormal numbers and infinity.
  const auto half = static_cast<uint32_t>(static_cast<int32_t>(split.power) >> 1);
  const float result = (1 + split.excess) * power_of_two(half) * power_of_two(split.power - half);
  return vanishes ? 0.F : result;
}
inline double exp_of(double x) { return std::exp(x); }

[[gnu::always_inline]] inline float tanh_of(float x) {
  const float size = std::fabs(x);
  const ExponentSplit split = split_exponent(size > 10.F ? 20.F : 2 * size);
  const float scale = power_of_two(split.power);
  const float growth = scale * split.excess + (scale - 1);
  return std::copysign(growth / (growth + 2), x);
}
inline double tanh_of(double x) { return std::tanh(x); }

template <class T>
[[gnu::always_inline]] inline T sigmoid_of(T x) {
  return 1 / (1 + exp_of(-x));
}

/// The standard normal distribution function. The float form is formula 7.1.26 of Abramowitz and Stegun.
[[gnu::always_inline]] inline float normal_cdf(float x) {
  const float z = std::fabs(x) * (std::numbers::sqrt2_v<float> / 2);
  const float t = 1 / (1 + 0.3275911F * z);
  const float fit =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = fit * exp_of(-z * z) / 2;
  return x < 0 ? tail : 1 - tail;
}
inline double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

/// The larger of two values, or NaN if either is.
template <class T>
[[gnu::always_inline]] inline T larger(T a, T b) {
  const T ordered = a < b ? b : a;
  return std::isnan(b) ? b : ordered;
}

template <class T>
[[gnu::always_inline]] inline T smaller(T a, T b) {
  const T ordered = b < a ? b : a;
  return std::isnan(b) ? b : ordered;
}

}  // namespace shardsim::ops::math
