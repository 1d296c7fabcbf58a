#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "collectives/move.hpp"

namespace shardsim {

/// Combines the pieces along a move's reduced axes, always from the first position to the last.
/// Floats accumulate in float64 and are rounded once; integers wrap; NaN survives `max` and `min`.
class Reducer {
 public:
  explicit Reducer(const Move& move);
  /// For the tensors of a group's `members`.
  Reducer(Reduction reduction, DType dtype, int members);

  /// Reduces `length` dense elements of each input into `out`.
  void reduce(std::span<const std::byte* const> inputs, int64_t length, std::byte* out) const;

 private:
  Placement pending_;
  DType dtype_;
  int averaged_over_ = 1;
};

/// The value that leaves the pending reduction of a move's target unchanged.
Scalar target_identity(const Move& move);

}  // namespace shardsim
