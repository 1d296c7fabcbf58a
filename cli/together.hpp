#pragma once

#include <vector>

#include "cli/commands.hpp"
#include "sim/scenario/records.hpp"

namespace shardsim::cli {

/// Runs `work` on every process. If it raises an `Error` on any, all raise it, so that none is left waiting.
void run_together(Transport& job, FunctionRef<void()> work);

/// The records of the command's paths. Rejects a job whose processes see different files.
std::vector<Record> find_records_together(const Context& context);

}  // namespace shardsim::cli
