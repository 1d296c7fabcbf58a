#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/monitor/monitor.hpp"
#include "sim/report/reporter.hpp"
#include "sim/scenario/reader.hpp"

namespace shardsim {

struct SuiteOptions {
  /// Its observer is replaced by the monitor's.
  RunOptions run = {};
  ReadOptions read = {};
  ReportOptions report = {};
  /// Only records whose name holds this text run.
  std::string filter = {};
  /// How many seeded schedules to repeat each scenario under.
  int schedules = 0;
  /// Works on no two records at once, for ops that would only queue for one lock.
  bool one_at_a_time = false;
  /// Called on any thread before each record and before the summary. It may throw to end a lone process's work.
  std::function<void()> between_records = {};
};

/// Runs the records on the monitor's job. Every process makes the same call; process 0 prints the
/// results, in order, and returns the exit status. An error is thrown on all processes or on none.
///
/// A scenario takes one process for each rank, or all if there are fewer, and spare processes run other
/// scenarios meanwhile. A process that is alone runs small scenarios side by side on its threads.
int run_suite(const std::vector<Record>& records, const Registry& registry, Monitor& monitor,
              const SuiteOptions& options);

}  // namespace shardsim
