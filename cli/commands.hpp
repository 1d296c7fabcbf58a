#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/options.hpp"
#include "collectives/transport.hpp"
#include "propagator/registry.hpp"
#include "sim/report/exit_status.hpp"
#include "sim/runtime/unchecked.hpp"

namespace shardsim {
struct Outcome;
}

namespace shardsim::cli {

/// What Python puts in the place of the paths and the terminal.
struct Embedding {
  /// A path; or a file name, and the text that stands for the file.
  using Source = std::pair<std::string, std::optional<std::string>>;

  std::vector<Source> sources;
  /// As in `ReportOptions` and `SuiteOptions`.
  std::function<void(const Outcome&, bool known)> collect;
  bool one_at_a_time = false;
  std::function<void()> between_records;
  /// By a source's file name.
  std::map<std::string, std::vector<Unchecked>> unchecked;
};

/// What `main` or Python hands to a command.
struct Context {
  const Options& options;
  /// The built-in ops, and those of the plugins.
  const Registry& registry;
  Transport& job;
  const Embedding* embedding = nullptr;

  /// Only one process of a job prints and writes files.
  bool prints() const { return job.process() == 0; }
};

/// Loads the plugins into `registry`, and runs the command.
int dispatch(const Options& options, Registry& registry, Transport& job, const Embedding* embedding = nullptr);

/// The words that load the same plugins in a command that the user can paste.
std::vector<std::string> plugin_flags(const Options& options);

// Each stands in cli/<name>_command.cpp, runs on every process of the job, and returns the exit status,
// of which process 0's counts. An `Error` that it throws is printed once and gives `kExitBadInput`.
int run_command(const Context& context);
int check_command(const Context& context);
int discover_command(const Context& context);
int explain_command(const Context& context);
int plan_command(const Context& context);
int ops_command(const Context& context);
int fuzz_command(const Context& context);

}  // namespace shardsim::cli
