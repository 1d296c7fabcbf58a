#pragma once

#include "sim/explain/explain.hpp"

namespace shardsim {

/// `explain` for a scenario that has `by_hand`: it follows every rank on metadata, so it finds a deadlock too.
Explanation explain_by_hand(const Scenario& scenario, const Registry& registry, const ExplainOptions& options);

}  // namespace shardsim
