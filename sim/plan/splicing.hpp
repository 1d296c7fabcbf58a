#pragma once

#include <vector>

#include "sim/plan/blending.hpp"

namespace shardsim::planning {

/// Two plans may differ throughout, so that `blend` finds no parts to take. This runs the first layers as one does and
/// the others as the other does, with the seam where `limits` are just met. `fitting` meets them, and `cheaper` does
/// not. Gives the cheapest that it finds, or `fitting`.
Candidate splice(const Model& model, const Candidate& fitting, const Candidate& cheaper,
                 const std::vector<double>& limits, const Deadline& deadline);

}  // namespace shardsim::planning
