#pragma once

#include <span>

#include "collectives/move.hpp"

namespace shardsim {

/// The local arithmetic that a move owes to its pending placements once the elements are in place: the
/// factor between a sum and an average, and the signs and counts of norms.
class PendingFinish {
 public:
  explicit PendingFinish(const Move& move);

  /// Changes the pieces of `ranks`. Returns false if the target is a norm that cannot have their values.
  bool apply(std::span<const int> ranks, Tensors& pieces) const;

 private:
  bool finish(int rank, Tensor& piece) const;

  Mesh mesh_;
  double multiplier_ = 1;
  double divisor_ = 1;
  /// A norm over axes of size 1 alone, which no reduction has taken.
  Placement lone_norm_;
  bool becomes_norm_ = false;
  /// The axes that become `_NormP(0)`: a value v is then a 1 on each of the first v ranks.
  AxisSet counting_axes_ = 0;
};

}  // namespace shardsim
