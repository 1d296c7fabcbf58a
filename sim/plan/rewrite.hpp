#pragma once

#include <vector>

#include "sim/plan/model.hpp"

namespace shardsim::planning {

struct Rewritten {
  Scenario scenario;
  /// For each line of its program, the last step that it holds or the one that it serves.
  std::vector<int> steps;
};

/// The scenario with the inputs placed and the `redistribute` lines added that `labels` stands for. A line that needs
/// none stays as it was written.
Rewritten rewrite(const Scenario& scenario, const ProgramGraph& graph, const Choices& choices, const Model& model,
                  const Labels& labels);

}  // namespace shardsim::planning
