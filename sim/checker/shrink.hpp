#pragma once

#include <functional>

#include "sim/checker/trial.hpp"

namespace shardsim {

/// What may change while a counterexample shrinks, besides its values.
struct Freedom {
  bool shapes = false;
  bool mesh = false;
  bool arguments = false;
  /// Whether the rule or the strategy still makes its claim for a changed case.
  std::function<bool(const Case&)> still_claimed = {};
};

/// A smaller refutation that fails in the same way: a small mesh, small shapes, default arguments, plain values.
Refutation shrink(const Registry& registry, Refutation refutation, const Freedom& freedom, uint64_t key);

}  // namespace shardsim
