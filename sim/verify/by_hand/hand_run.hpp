#pragma once

#include "sim/verify/run.hpp"

namespace shardsim::by_hand {

/// One process's part in running a scenario that has `by_hand`. Throws RunFailed at its first failure.
void run(const Scenario& scenario, const RunOptions& options, Propagator& propagator, Transport& team,
         ScenarioResult& result);

}  // namespace shardsim::by_hand
