#pragma once

#include <cstdint>
#include <string>

namespace shardsim {

/// A scenario, as YAML, that must pass: a chain of `steps` collectives, sends and local ops that keep a tensor equal to
/// its reference under changing placements. Some have a planted fault, and expect its failure. With the same key,
/// fewer steps give the start of the same chain.
std::string draw_hand_scenario(uint64_t key, int steps);

}  // namespace shardsim
