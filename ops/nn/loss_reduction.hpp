#pragma once

#include <cstdint>

#include "propagator/call.hpp"

namespace shardsim::ops::nn {

/// The values of a loss's `reduction` argument.
enum LossReduction : int { kNoReduction = 0, kMean = 1, kSum = 2 };

inline LossReduction loss_reduction(const Call& call) {
  const int64_t reduction = call.integer("reduction");
  if (reduction < kNoReduction || reduction > kSum) {
    refuse("reduction is {}, but must be 0 (none), 1 (mean) or 2 (sum)", reduction);
  }
  return static_cast<LossReduction>(reduction);
}

}  // namespace shardsim::ops::nn
