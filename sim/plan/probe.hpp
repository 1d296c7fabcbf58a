#pragma once

#include <optional>
#include <vector>

#include "sim/plan/folding.hpp"

namespace shardsim::planning {

/// A tensor in each repeated layer, whose layout tells two kinds of layer apart: the wide, which keep more replicas of
/// their activations, and the narrow.
struct Probe {
  /// One in each layer.
  std::vector<int> nodes;
  int column = 0;
  /// For each of its layouts.
  std::vector<bool> is_wide;
};

/// The largest tensor of which `wide` keeps more replicas than `narrow` does, all the way from one layer to the next.
/// It is the dearest to lay out otherwise than the rest of its layer.
std::optional<Probe> find_probe(const Model& model, const Folding& folding, const Mesh& mesh, const Labels& wide,
                                const Labels& narrow);

}  // namespace shardsim::planning
