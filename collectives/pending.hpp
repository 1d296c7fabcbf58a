#pragma once

#include "collectives/move.hpp"
#include "tensor/error.hpp"

namespace shardsim {

/// A negative value was to be held as `_NormP`.
class NegativeNorm : public Refusal {
 public:
  using Refusal::Refusal;
};

/// The local arithmetic that a move owes to its pending placements, apart from reducing.
class PendingArithmetic {
 public:
  explicit PendingArithmetic(const Move& move);

  /// Takes a norm that is pending only on axes of size 1, where nothing else would drop the signs.
  void before(Tensors& pieces) const;
  /// Applies the factor between a sum and an average.
  void after(Tensors& pieces) const;
  /// False if the target is a new norm and an element is negative.
  bool admits(const Tensors& pieces) const;

 private:
  double multiplier_ = 1;
  double divisor_ = 1;
  bool drops_signs_ = false;
  bool becomes_norm_ = false;
};

}  // namespace shardsim
