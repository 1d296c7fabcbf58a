#pragma once

#include <cstdint>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Draws programs that run unsharded with finite results: chains of calls with views, writes and
/// redistributions, under random meshes and placements.
class ProgramGenerator {
 public:
  /// About half of all calls are of the `favoured` ops, if there are any.
  ProgramGenerator(const Registry& registry, std::vector<const Op*> favoured);

  /// A program for a run with this `seed`, which decides what its random ops give. Any thread may call it.
  Scenario draw(uint64_t key, uint64_t seed = 0) const;

 private:
  const Op& draw_op(Random& random) const;

  const Registry& registry_;
  std::vector<const Op*> favoured_;
  std::vector<const Op*> bases_;
  std::vector<const Op*> views_;
  std::vector<const Op*> in_place_;
  std::vector<const Op*> variants_;
};

}  // namespace shardsim
