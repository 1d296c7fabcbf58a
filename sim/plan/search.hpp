#pragma once

#include <optional>
#include <vector>

#include "sim/plan/blending.hpp"
#include "sim/plan/folding.hpp"
#include "sim/plan/solver.hpp"

namespace shardsim::planning {

struct Effort {
  int sweeps = 0;
  /// The gap, as a share of the cost, at which to stop.
  double gap = 0;
  /// It gives up if its first few sweeps do not reach this bound.
  double early_bound = -kImpossible;
};

/// Finds good labellings of a model, and proves how good. Most of the work is done on the folded network; only bounds
/// from the whole one count.
class Search {
 public:
  Search(Model& model, const Choices& choices, const Deadline& deadline);

  /// With memory free. Nothing if no labelling is possible.
  std::optional<Candidate> cheapest();
  /// The best that it finds within the bytes that `limits` gives each step; or else the nearest.
  Candidate within(const std::vector<double>& limits);
  /// Ever smaller and dearer plans, from the cheapest on: to the smallest that it can find, or as far as is worthwhile.
  std::vector<Candidate> trade_offs(bool to_the_smallest);

  /// Raises the bound on the plans within `limit`, by the prices that `within` ended on, if any. On the way it may
  /// find a plan that is cheaper at those prices.
  std::optional<Candidate> prove(double limit);
  /// The same for a limit that binds, where `best` is what `within` gave. A plan that it finds beats that.
  std::optional<Candidate> prove_within(double limit, const Candidate& best);
  /// Tries all plans if the model is small; see `Branching`. `best` is the real cost to beat.
  bool try_all(double limit, double best, FunctionRef<double(const Labels&)> offer);

  /// On the real cost of the plans within the limit that was last proven, if any.
  double lower_bound() const;
  /// Costs that differ by no more may be ranked by how many lines they take.
  double slack() const { return slack_; }

 private:
  void set_prices(const std::vector<double>& prices);
  /// Improves `labels`, and gives the solver's bound.
  double improve(Solver& solver, const Network& network, Labels& labels, Effort effort);
  /// Adds the best plan at these prices to the pool, and gives the folded network's bound.
  double solve(const std::vector<double>& prices, Effort effort);
  /// The best parts of all plans so far, at the current prices.
  Labels best_known() const;
  bool is_folded() const { return folding_.network.nodes.size() < model_.network.nodes.size(); }
  /// The bound that these prices would give if the pool held the best plan for them.
  double worth(const std::vector<double>& prices, const std::vector<double>& limits) const;
  std::optional<Candidate> prove_at(const std::vector<double>& prices, double limit, double early_bound);
  void adjust_prices(const std::vector<double>& limits, int growths);
  /// The plan that is cheapest at the best prices, of those that meet `limits` or else of those that do not; or null.
  const Candidate* nearest(const std::vector<double>& limits, bool fits) const;
  Candidate best_blend(const std::vector<double>& limits);

  Model& model_;
  Mesh mesh_;
  const Deadline& deadline_;
  double tolerance_;
  double slack_ = 0;
  /// What a byte of memory may be worth, to begin with.
  double first_price_ = 0;
  Folding folding_;
  Solver folded_solver_;
  /// The plans met so far, also as labellings of the folded network.
  std::vector<Candidate> pool_;
  std::vector<Labels> folded_pool_;
  /// For each step: the prices of memory that the solver has now, and the best so far.
  std::vector<double> prices_;
  std::vector<double> best_prices_;
  double bound_ = 0;
  uint64_t forests_ = 0;
};

}  // namespace shardsim::planning
