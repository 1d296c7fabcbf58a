#pragma once

#include "propagator/propagator.hpp"

namespace shardsim {

/// The one-axis rules of an op that has only a decomposition: those combinations of the placements
/// that the inputs show under which it runs, on a stand-in mesh of one rank, without giving any up.
/// There are none if it reads data.
Rules derive_rules(Propagator& propagator, const Query& query);

}  // namespace shardsim
