#pragma once

#include <string>

#include "sim/scenario/node.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// Where the failing line stands in its file; else where the scenario or its error does.
SourceLocation location_of(const ScenarioResult& result);

/// `wrong-result at line 2 on ranks 0-3`
std::string headline(const Failure& failure);

/// `1.5 KiB in 2 collectives`
std::string traffic_text(const ScenarioResult& result);

/// For a failure or an invalid scenario: the place and the cause; then the program line, the details
/// and the command that repeats it, one a line.
std::string explain_result(const ScenarioResult& result, const std::string& repeat_command);

Node failure_json(const Failure& failure);
Node unchecked_json(const std::vector<Unchecked>& unchecked);

/// The row of `run --json`.
std::string to_json(const ScenarioResult& result);

}  // namespace shardsim
