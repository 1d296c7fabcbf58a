#pragma once

#include <cstdint>

#include "sim/checker/outcome.hpp"
#include "sim/checker/random_program.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// Runs random program number `index` of the seed in `options`. A failure is shrunk, and kept in `scenarios`.
Outcome fuzz_one(const Registry& registry, const ProgramGenerator& generator, const RunOptions& options, int64_t index);

/// The same with a program that communicates by hand, and is held to its reference.
Outcome fuzz_one_by_hand(const Registry& registry, const RunOptions& options, int64_t index);

/// Whether the scenario failed only because rounding took a value just past what an op accepts, as a probability of
/// 0 that a pending sum completes to -1e-16.
bool is_refused_for_rounding(const Scenario& scenario, const Failure& failure, ScenarioRunner& runner);

/// A scenario with fewer lines, inputs, mesh axes and placements that fails at the same statement in the same way.
Scenario shrink_scenario(Scenario scenario, ScenarioRunner& runner);

}  // namespace shardsim
