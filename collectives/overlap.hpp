#pragma once

#include <cstdint>

#include "collectives/move.hpp"

namespace shardsim {

/// How many elements are needed at the position where they are held, along every exchanged axis.
///
/// Even cuts mostly have a closed form. Otherwise each dim is walked on its own, from one cut to the
/// next, so time follows the cuts of single dims and not the number of ranks.
int64_t staying_elements(const Move& move);

}  // namespace shardsim
