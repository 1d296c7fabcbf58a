#pragma once

#include <vector>

#include "sim/plan/model.hpp"
#include "sim/plan/solver.hpp"

namespace shardsim::planning {

/// The search through all plans of a small model.
struct Branching {
  const Model& model;
  /// What the memory limit is worth at the network's current prices.
  double limit_price = 0;
  double limit = kImpossible;
  /// A bound on the network's cost, ties and all, overstates a plan's real cost by at most this.
  double slack = 0;
  /// The real cost of the best plan that fits.
  double best = kImpossible;
  /// Takes a labelling that looks better. Gives its real cost, or `kImpossible` if it does not fit.
  FunctionRef<double(const Labels&)> offer;
};

/// Branch and bound, with the solver's bounds. It takes a fixed number of steps at most, and says whether it got
/// through, which proves that nothing beats the best plan.
bool search_all(Branching branching, const Solver& solver, const Deadline& deadline);

}  // namespace shardsim::planning
