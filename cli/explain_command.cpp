#include "cli/record_loop.hpp"
#include "sim/explain/summary.hpp"
#include "sim/report/terminal.hpp"

namespace shardsim::cli {
namespace {

Outcome explain_record(const Context& context, const Record& record) {
  const Options& options = context.options;
  Document document = record.open(DocumentKind::scenario, options.filter);
  const std::optional<Scenario> scenario = read_scenario(document, context.registry, {options.mesh});
  if (!scenario && document.state != Document::State::invalid) return {.state = document.state};

  const Explanation found = scenario ? explain(*scenario, context.registry, {options.planner, options.strict})
                                     : Explanation{.name = document.name,
                                                   .source = document.source,
                                                   .outcome = Explanation::Outcome::invalid,
                                                   .message = document.error};
  Outcome outcome{{.name = found.name, .file = found.source.file, .line = found.source.line, .message = found.message}};
  if (found.outcome == Explanation::Outcome::refused) outcome.row.status = Row::Status::fail;
  if (found.outcome == Explanation::Outcome::invalid) outcome.row.status = Row::Status::invalid;
  // A long program's explanation is large, so only the form that is wanted is made.
  if (options.json || context.embedding != nullptr) outcome.json = to_json(found) + '\n';
  if (scenario && !options.json) outcome.text = options.summary ? to_summary_text(found) : to_text(found);
  if (!scenario) outcome.error_text = printable(fmt::format("{}: {}", to_string(found.source), found.message)) + '\n';
  return outcome;
}

}  // namespace

int explain_command(const Context& context) {
  RecordLoop loop(context, "scenario");
  loop.options().report.summary = ReportOptions::Summary::if_needed;
  loop.options().report.spaced = true;
  loop.for_each_record([&](const Record& record) { return explain_record(context, record); });
  return loop.run();
}

}  // namespace shardsim::cli
