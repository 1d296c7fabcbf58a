#pragma once

#include <vector>

#include "sim/plan/model.hpp"

namespace shardsim::planning {

/// A labelling of a model, with what it costs and holds.
struct Candidate {
  Candidate(const Model& model, Labels chosen);

  /// The bytes above `limits`, summed over the steps.
  double excess(const std::vector<double>& limits) const;
  /// Whether it overflows less, or as little and is cheaper.
  bool beats(const Candidate& other, const std::vector<double>& limits) const;

  Labels labels;
  double cost;
  std::vector<double> memory;
  double peak;
};

/// `start` with those parts of `other` that bring it within `limits` most cheaply, and then those that save the most
/// without leaving them. So some layers may spend memory that there is not enough of for all.
Candidate blend(const Model& model, const Candidate& start, const Candidate& other, const std::vector<double>& limits);

}  // namespace shardsim::planning
