#include <algorithm>

#include "cli/commands.hpp"
#include "sim/explain/explain.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/reader.hpp"

namespace shardsim::cli {
namespace {

using Outcome = Explanation::Outcome;

Explanation of_invalid(const Document& document) {
  Explanation explanation;
  explanation.name = document.name;
  explanation.source = document.source;
  explanation.outcome = Outcome::invalid;
  explanation.message = document.error;
  return explanation;
}

int exit_status_of(Outcome outcome) {
  if (outcome == Outcome::invalid) return kExitBadInput;
  return outcome == Outcome::refused ? kExitFailed : kExitPassed;
}

}  // namespace

int explain_command(const Context& context) {
  if (!context.prints()) return kExitPassed;
  const Options& options = context.options;
  int status = kExitPassed;
  bool found_any = false;
  for (const Record& record : find_records(options.paths)) {
    Document document = record.open(DocumentKind::scenario, options.filter);
    const std::optional<Scenario> scenario = read_scenario(document, context.registry, {options.mesh});
    if (!scenario && document.state != Document::State::invalid) continue;
    const Explanation explanation =
        scenario ? explain(*scenario, context.registry, {options.planner, options.strict}) : of_invalid(document);
    if (options.json) print_out(to_json(explanation) + "\n");
    if (!scenario) {
      print_error(printable(fmt::format("{}: {}", to_string(document.source), document.error)) + "\n");
    } else if (!options.json) {
      print_out((found_any ? "\n" : "") + to_text(explanation));
    }
    status = std::max(status, exit_status_of(explanation.outcome));
    found_any = true;
  }
  if (!found_any)
    reject("there is no scenario to explain{}", options.filter.empty() ? "" : " whose name matches --filter");
  return status;
}

}  // namespace shardsim::cli
