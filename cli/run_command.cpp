#include <unistd.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "sim/suite/job_input.hpp"
#include "sim/suite/job_setup.hpp"
#include "sim/suite/suite.hpp"

namespace shardsim::cli {
namespace {

RunOptions run_options(const Options& options) {
  RunOptions run;
  run.seed = options.seed;
  run.planner = options.planner;
  run.strict = options.strict;
  run.drift = options.drift;
  run.schedule = options.schedule_seed;
  run.trace = !options.html.empty();
  run.memory_limit = options.memory_limit.value_or(run.memory_limit);
  return run;
}

/// The flags that a failure may depend on.
std::vector<std::string> flags_to_repeat(const Options& options) {
  std::vector<std::string> flags = {"--seed", std::to_string(options.seed)};
  if (!options.mesh.empty()) flags.insert(flags.end(), {"--mesh", to_string(Mesh::of(options.mesh))});
  if (options.planner == Planner::stepwise) flags.insert(flags.end(), {"--planner", "stepwise"});
  if (options.strict) flags.emplace_back("--strict");
  if (options.memory_limit) flags.insert(flags.end(), {"--memory-limit", std::to_string(*options.memory_limit)});
  for (const std::string& plugin : options.plugins) flags.insert(flags.end(), {"--plugin", plugin});
  return flags;
}

ReportOptions report_options(const Options& options, size_t records) {
  return {.json = options.json,
          .files = {options.junit, options.baseline, options.write_baseline},
          .html = options.html,
          .command = {options.program, "run"},
          .flags = flags_to_repeat(options),
          .records = static_cast<int64_t>(records)};
}

int run_watched(const Context& context, const MonitorOptions& monitor_options) {
  const Options& options = context.options;
  Monitor monitor(context.job, monitor_options);
  Transport& job = monitor.transport();
  prepare_job(job, options.threads);

  std::vector<Record> records;
  // A path may be a pipe that is slow to fill.
  monitor.excuse([&] { records = find_records_together(job, options.paths); });
  return run_suite(records, context.registry, monitor,
                   {.run = run_options(options),
                    .read = {options.mesh},
                    .report = report_options(options, records.size()),
                    .filter = options.filter,
                    .schedules = options.schedules});
}

}  // namespace

int run_command(const Context& context) {
  MonitorOptions monitor_options;
  monitor_options.timeout = context.options.timeout.value_or(monitor_options.timeout);
  const int status = run_watched(context, monitor_options);
  // Only MPI's shutdown is left, which would wait for ever for a process that stops now.
  constexpr double kShutdownSeconds = 5;
  constexpr double kDay = 86400;
  if (context.job.processes() > 1)
    alarm(static_cast<unsigned>(std::min(monitor_options.timeout + kShutdownSeconds, kDay)));
  return status;
}

}  // namespace shardsim::cli
