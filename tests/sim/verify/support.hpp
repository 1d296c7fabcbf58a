#pragma once

#include <gtest/gtest.h>

#include <string>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

inline ScenarioResult run_text(const std::string& text, const RunOptions& options = {}, int processes = 1,
                               const Registry& registry = builtin_ops()) {
  const Scenario scenario = parse_scenario(text, registry);
  ScenarioResult result;
  run_on_threads(processes, [&](Transport& team) {
    ScenarioResult own = ScenarioRunner(registry, options).run(scenario, team);
    if (team.process() == 0) result = std::move(own);
  });
  return result;
}

/// `pass`, `invalid`, or the failure as in `divergence at 2 on rank 1`.
inline std::string outcome(const ScenarioResult& result, bool with_ranks = true) {
  if (result.status != Status::fail) return result.status == Status::pass ? "pass" : "invalid";
  const Failure& failure = *result.failure;
  return fmt::format("{} at {}{}", to_string(failure.kind), failure.line,
                     with_ranks && !failure.ranks.empty() ? " on " + describe_ranks(failure.ranks) : "");
}

inline testing::AssertionResult passes(const ScenarioResult& result) {
  if (result.status == Status::pass) return testing::AssertionSuccess();
  return testing::AssertionFailure() << outcome(result) << ": "
                                     << (result.failure ? result.failure->message : result.error);
}

}  // namespace shardsim
