#pragma once

#include <string>
#include <utility>
#include <vector>

#include "sim/report/ledger.hpp"
#include "sim/scenario/node.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// Two columns; a value of several lines stays in its column.
std::string labelled_lines(const std::vector<std::pair<std::string, std::string>>& rows);

/// Where the failing line stands in its file; else where the scenario or its error does.
SourceLocation location_of(const ScenarioResult& result);

/// `wrong-result at line 2 on ranks 0-3`
std::string headline(const Failure& failure);

/// `1.5 KiB in 2 collectives`
std::string traffic_text(const ScenarioResult& result);

/// For a failure or an invalid scenario: the place and the cause; then the program line, the details
/// and the command that repeats it, one a line.
std::string explain_result(const ScenarioResult& result, const std::string& repeat_command);

Row row_of(const ScenarioResult& result, const std::string& repeat_command);

Node failure_json(const Failure& failure);

/// The row of `run --json`.
std::string to_json(const ScenarioResult& result);

}  // namespace shardsim
