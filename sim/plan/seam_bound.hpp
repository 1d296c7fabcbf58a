#pragma once

#include "sim/plan/blending.hpp"
#include "sim/plan/folding.hpp"
#include "sim/plan/solver.hpp"

namespace shardsim::planning {

/// Two plans on either side of a memory limit, which cost the same at the network's current prices.
struct Tie {
  const Model& model;
  const Mesh& mesh;
  const Folding& folding;
  /// Its messages are a start.
  const Solver& folded_solver;
  const Candidate& fitting;
  const Candidate& cheaper;
  double limit = 0;
  /// What it is worth at those prices.
  double limit_price = 0;
  /// The cost of the best plan that fits.
  double best = 0;
};

struct SeamBound {
  /// On the network's cost within the limit; 0 if the two plans do not differ layer by layer.
  double bound = 0;
  /// Those with a seam that were met on the way, and fit.
  std::vector<Candidate> plans = {};
};

/// Prices alone allow a mixture of both plans, which pays for no seam between its two kinds of layer. So the plans are
/// split into cases that each get their own prices: all layers are of one kind, or two neighbours differ.
SeamBound bound_with_seam(const Tie& tie, const Deadline& deadline);

}  // namespace shardsim::planning
