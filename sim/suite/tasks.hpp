#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sim/report/outcome.hpp"
#include "sim/suite/suite.hpp"

namespace shardsim {

/// A row of a report that one process computes by itself, on any thread.
struct Task {
  std::function<Outcome()> compute;
  /// What to call it if its process is lost: a name, or else the place.
  std::string name = {};
  SourceLocation source = {};
  /// A guess at its running time, beside that of its fellows.
  int64_t work = 1;
};

/// `run_suite` for tasks in place of scenarios.
int run_tasks(const std::vector<Task>& tasks, Monitor& monitor, const SuiteOptions& options);

}  // namespace shardsim
