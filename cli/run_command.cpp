#include "cli/record_loop.hpp"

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
  for (std::string& word : plugin_flags(options)) flags.push_back(std::move(word));
  return flags;
}

}  // namespace

int run_command(const Context& context) {
  const Options& options = context.options;
  RecordLoop loop(context, "scenario");
  SuiteOptions& suite = loop.options();
  suite.run = run_options(options);
  suite.schedules = options.schedules;
  if (context.embedding == nullptr) {
    suite.report.command = {options.program, "run"};
    suite.report.flags = flags_to_repeat(options);
  } else {
    suite.report.command.clear();
    suite.report.flags = {fmt::format("seed={}", options.seed)};
  }
  return loop.run_scenarios();
}

}  // namespace shardsim::cli
