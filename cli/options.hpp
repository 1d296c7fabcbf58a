#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/plan.hpp"

namespace shardsim::cli {

struct Context;

/// The command line. Text that was not given is empty.
struct Options {
  std::string command;
  int (*action)(const Context&) = nullptr;
  /// Whether the command's work is spread over the processes of a job. No other starts MPI.
  bool spreads = false;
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

  // run, explain and plan; fuzz takes the planner too.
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

  // run and check
  std::string html;
  std::string junit;
  std::string baseline;
  std::string write_baseline;
  bool fail_unchecked = false;

  /// `check --op`, `discover --op`, `fuzz --op`, and the name after `ops`.
  std::vector<std::string> ops;
  // check
  bool all = false;
  bool no_variants = false;
  std::optional<int> calls;
  std::string emit;

  // explain
  bool summary = false;

  // plan
  /// Bytes.
  std::optional<int64_t> fit;
  double flops = 0;

  // fuzz; plan takes the seconds and `out` too.
  bool by_hand = false;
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

/// A command and its flags, for a caller that brings the input itself. Rejects bad ones.
Options parse_embedded_command(const std::vector<std::string>& arguments);

/// Whether it is a command that the Python package carries out.
bool is_python_command(std::string_view name);

}  // namespace shardsim::cli
