#pragma once

#include "collectives/schedule.hpp"
#include "collectives/transport.hpp"

namespace shardsim {

/// Moves and reduces elements as `schedule` says. Takes and gives one piece for each of its ranks.
Tensors execute(const Schedule& schedule, const Hosting& hosting, Transport& transport, Tensors pieces);

}  // namespace shardsim
