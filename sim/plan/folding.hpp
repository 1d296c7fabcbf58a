#pragma once

#include <vector>

#include "sim/plan/model.hpp"

namespace shardsim::planning {

/// A model's network in which repeated layers share their nodes, and so their decisions.
struct Folding {
  Network network;
  /// The counterpart of each of the model's nodes and edges.
  std::vector<int> node_of;
  std::vector<int> edge_of;

  Labels unfolded(const Labels& labels) const;
};

/// Finds stretches in which the same tasks come again and again. A short program stays as it is.
Folding fold(const Model& model, const Choices& choices);

/// The model's own network, in which nothing is shared.
Folding unfolded(const Model& model);

}  // namespace shardsim::planning
