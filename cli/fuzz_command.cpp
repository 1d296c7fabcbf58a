#include <chrono>
#include <filesystem>

#include "cli/commands.hpp"
#include "sim/checker/fuzz.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/report/files.hpp"
#include "sim/report/terminal.hpp"
#include "sim/suite/job_setup.hpp"

namespace shardsim::cli {
namespace {

constexpr int64_t kDefaultPrograms = 1000;
/// Further failures are most likely the same fault again.
constexpr int64_t kMostFailures = 20;

/// Saves a failing program, and says how to run it again.
std::string save(const Outcome& outcome, const Options& options) {
  const std::filesystem::path folder = options.out.empty() ? "fuzz-failures" : options.out;
  const std::string path = (folder / (outcome.row.name + ".yaml")).string();
  write_file_atomically(path, outcome.scenarios);
  std::vector<std::string> replay = {options.program, "run", path, "--seed", std::to_string(options.seed)};
  if (options.planner == Planner::stepwise) replay.insert(replay.end(), {"--planner", "stepwise"});
  for (std::string& word : plugin_flags(options)) replay.push_back(std::move(word));
  return fmt::format("  replay: {}\n", shell_command(replay));
}

}  // namespace

int fuzz_command(const Context& context) {
  const Options& options = context.options;
  prepare_job(context.job, options.threads);
  std::vector<const Op*> favoured = select_ops(context.registry, options.ops, true);
  for (const Op* op : options.filter.empty() ? std::vector<const Op*>() : context.registry.ops()) {
    if (op->name.find(options.filter) != std::string::npos) favoured.push_back(op);
  }
  if (favoured.empty() && !options.filter.empty()) reject("no op's name holds '{}'", options.filter);
  if (options.by_hand && !favoured.empty())
    reject("--by-hand draws collectives, not ops, so it takes no --op or --filter");
  const ProgramGenerator generator(context.registry, std::move(favoured));
  const RunOptions run{.seed = options.seed, .planner = options.planner};

  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [start] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  int64_t programs = 0;
  int64_t failures = 0;
  std::string write_error;
  const auto consume = [&](const Outcome& outcome) {
    ++programs;
    if (outcome.row.status != Row::Status::pass) ++failures;
    print_out(options.json ? outcome.json : outcome.text);
    try {
      if (!outcome.scenarios.empty()) (options.json ? print_error : print_out)(save(outcome, options));
    } catch (const Error& error) {
      // The other processes must first be told to stop.
      write_error = error.what();
    }
    return write_error.empty() && failures < kMostFailures && (!options.seconds || seconds() < *options.seconds);
  };
  spread_over_job(
      context.job, options.count.value_or(options.seconds ? INT64_MAX : kDefaultPrograms),
      [&](int64_t index) {
        return options.by_hand ? fuzz_one_by_hand(context.registry, run, index)
                               : fuzz_one(context.registry, generator, run, index);
      },
      consume);
  if (!context.prints()) return kExitPassed;
  if (!write_error.empty()) reject("{}", write_error);

  (options.json ? print_error
                : print_out)(fmt::format("{} in {:.1f} s, {} failed{}\n", counted(programs, "program"), seconds(),
                                         failures, failures == kMostFailures ? "; stopped at that many" : ""));
  return failures > 0 ? kExitFailed : kExitPassed;
}

}  // namespace shardsim::cli
