#include <algorithm>
#include <map>

#include "cli/commands.hpp"
#include "cli/together.hpp"
#include "sim/report/reporter.hpp"
#include "sim/scenario/reader.hpp"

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

}  // namespace

int run_command(const Context& context) {
  const Options& options = context.options;
  Transport& job = context.job;
  const std::vector<Record> records = find_records_together(context);
  std::unique_ptr<Reporter> reporter;
  run_together(job, [&] {
    if (context.prints()) reporter = make_reporter(report_options(options, records.size()));
  });

  ScenarioRunner runner(context.registry, run_options(options));
  std::map<int, std::unique_ptr<Transport>> teams;
  for (const Record& record : records) {
    Document document = record.open(DocumentKind::scenario, options.filter);
    const std::optional<Scenario> scenario = read_scenario(document, context.registry, {options.mesh});
    if (scenario) {
      const int processes = std::min(job.processes(), scenario->mesh.size());
      if (job.process() >= processes) continue;
      std::unique_ptr<Transport>& team = teams[processes];
      if (!team) team = job.team(0, processes);
      const ScenarioResult result = runner.run(*scenario, *team);
      if (reporter) reporter->add(result, options.schedule_seed);
    } else if (reporter && document.state == Document::State::invalid) {
      reporter->add(invalid_result(document));
    } else if (reporter) {
      reporter->pass_over(document.state);
    }
  }
  return reporter ? reporter->finish() : kExitPassed;
}

}  // namespace shardsim::cli
