#pragma once

#include <cstdint>
#include <optional>

#include "sim/runtime/wire.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// A scenario's result, and the seed of the schedule that gave it.
struct ScenarioOutcome {
  ScenarioResult result;
  std::optional<uint64_t> schedule = {};

  /// Drops what only the HTML page shows, which can be large.
  void drop_pictures();
};

void write_outcome(WireWriter& wire, const ScenarioOutcome& outcome);
/// The plans of a trace are made again, by `planner`.
ScenarioOutcome read_outcome(WireReader& wire, Planner planner);

}  // namespace shardsim
