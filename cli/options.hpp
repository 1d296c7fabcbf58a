#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collectives/plan.hpp"

namespace shardsim::cli {

enum class Command : uint8_t { run, check, discover, explain, ops, fuzz };

/// The command line. Text that was not given is empty.
struct Options {
  Command command = Command::run;
  /// The program as it was called, for commands that the user can paste.
  std::string program = "shardsim";
  std::vector<std::string> paths;

  // Every command.
  uint64_t seed = 0;
  std::string filter;
  /// Seconds that a rank may be silent.
  std::optional<double> timeout;
  bool json = false;
  std::vector<std::string> plugins;
  /// Already passed to `set_thread_count` when a command starts.
  std::optional<int> threads;

  // run and explain; fuzz takes the planner too.
  Planner planner = Planner::direct;
  bool strict = false;
  std::vector<int> mesh;

  // run
  bool drift = false;
  /// How many seeded schedules to repeat each scenario under.
  int schedules = 0;
  std::optional<uint64_t> schedule_seed;
  /// Bytes.
  std::optional<int64_t> memory_limit;
  std::string html;

  // run and check
  std::string junit;
  std::string baseline;
  std::string write_baseline;

  /// `check --op`, `discover --op`, `fuzz --op`, and the name after `ops`.
  std::vector<std::string> ops;
  // check
  bool all = false;
  std::string emit;

  // fuzz
  std::optional<int64_t> count;
  std::optional<double> seconds;
  std::string out;

  // ops
  bool markdown = false;
};

/// Options to act on; or else text to print (help, the version, a usage error) and an exit status.
struct CommandLine {
  std::optional<Options> options;
  std::string text;
  int status = 0;
};

CommandLine parse_command_line(int argc, const char* const* argv);

}  // namespace shardsim::cli
