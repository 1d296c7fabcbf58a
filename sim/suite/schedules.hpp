#pragma once

#include "sim/suite/outcome.hpp"

namespace shardsim {

/// Runs a scenario as `options` say, then under `count` more schedules whose seeds follow from
/// `options.seed`. A schedule is an order of ranks and a pattern of message delays. Gives the first run
/// that does not pass, or else the very first. All processes of `team` call it; its process 0 gets the outcome.
ScenarioOutcome run_schedules(ScenarioRunner& runner, const Scenario& scenario, Transport& team,
                              const RunOptions& options, int count);

}  // namespace shardsim
