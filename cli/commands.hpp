#pragma once

#include "cli/options.hpp"
#include "collectives/transport.hpp"
#include "propagator/registry.hpp"
#include "sim/report/exit_status.hpp"

namespace shardsim::cli {

/// What `main` hands to a command.
struct Context {
  const Options& options;
  /// The built-in ops, and those of the plugins.
  const Registry& registry;
  Transport& job;

  /// Only one process of a job prints and writes files.
  bool prints() const { return job.process() == 0; }
};

// Each stands in cli/<name>_command.cpp, runs on every process of the job, and returns the exit status,
// of which process 0's counts. An `Error` that it throws is printed once and gives `kExitBadInput`.
int run_command(const Context& context);
int check_command(const Context& context);
int discover_command(const Context& context);
int explain_command(const Context& context);
int ops_command(const Context& context);
int fuzz_command(const Context& context);

}  // namespace shardsim::cli
