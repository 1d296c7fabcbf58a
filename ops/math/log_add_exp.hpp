#pragma once

#include <cmath>
#include <numbers>

#include "ops/math/vector_math.hpp"

namespace shardsim::ops::math {

inline double log_add_exp(double a, double b) {
  // Equal infinities have no difference.
  if (a == b) return a + std::numbers::ln2;
  return larger(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
}

}  // namespace shardsim::ops::math
