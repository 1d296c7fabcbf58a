#include <algorithm>
#include <filesystem>

#include "cli/record_loop.hpp"
#include "sim/plan/plan_outcome.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim::cli {
namespace {

ScenarioFormat format_of(const Options& options, const std::vector<Record>& records) {
  if (options.out.empty()) return ScenarioFormat::none;
  const std::string extension = lower_case(std::filesystem::path(options.out).extension().string());
  if (extension == ".yaml" || extension == ".yml") return ScenarioFormat::yaml;
  if (extension != ".json" && extension != ".jsonl")
    reject("--out: '{}' must end in .yaml, .json or .jsonl", options.out);
  const auto is_wanted = [&](const Record& record) {
    return record.open(DocumentKind::scenario, options.filter).state == Document::State::ready;
  };
  if (extension == ".json" && records.size() > 1 && std::count_if(records.begin(), records.end(), is_wanted) > 1) {
    reject("--out: a .json file holds one scenario, and there are several; use .jsonl or .yaml");
  }
  return ScenarioFormat::json;
}

}  // namespace

int plan_command(const Context& context) {
  const Options& options = context.options;
  RecordLoop loop(context, "scenario");
  PlanRequest request{{options.planner, options.fit, options.flops},
                      {options.mesh},
                      options.filter,
                      format_of(options, loop.records()),
                      context.embedding != nullptr};
  request.options.time_limit = options.seconds.value_or(request.options.time_limit);
  ReportOptions& report = loop.options().report;
  report.summary = ReportOptions::Summary::if_needed;
  report.spaced = true;
  report.emit = {options.out, fmt::format("the planned scenarios are in {}\n", printable(options.out)),
                 fmt::format("nothing was planned, so {} was not written\n", printable(options.out))};
  loop.for_each_record([&](const Record& record) { return plan_record(record, context.registry, request); });
  return loop.run();
}

}  // namespace shardsim::cli
