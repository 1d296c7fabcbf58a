#pragma once

#include <string>
#include <vector>

#include "sim/runtime/failure.hpp"

namespace shardsim {

/// A <figure> with a row for each rank: its last calls, which line up where ranks made them together, and whom it then
/// waits for. Empty if there are no ranks.
std::string timeline_figure(const std::vector<RankTimeline>& ranks);

}  // namespace shardsim
