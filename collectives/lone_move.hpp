#pragma once

#include "collectives/move.hpp"

namespace shardsim {

/// One rank's part in a move without traffic, from its own layouts alone. Ranks that run apart call this
/// in place of a schedule, which would list the blocks of all ranks for each of them.
Tensor move_alone(const Move& move, int rank, const Tensor& piece);

}  // namespace shardsim
