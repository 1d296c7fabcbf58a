#pragma once

#include <cstdint>
#include <string>

#include "sim/report/html_page.hpp"
#include "sim/report/outcome.hpp"
#include "sim/report/reporter.hpp"
#include "sim/report/terminal.hpp"

namespace shardsim {

/// Turns any command's outcomes into text or JSON, the files that were asked for, and the exit status.
///
///     Report report({.json = true, .files = {.junit = "plans.xml"}, .name = "plan"});
///     report.add(timed_outcome(name, source, [](Outcome& outcome, Node& json) { ... }));
///     return report.finish();
class Report final : public Reporter {
 public:
  /// Rejects a bad baseline, and a file that cannot be written or would replace an input.
  explicit Report(ReportOptions options);

  /// Prints the outcome at once. Returns whether it fails only as the baseline lists.
  bool add(Outcome outcome);
  void recall(Outcome outcome);

  void add(const ScenarioResult& result, std::optional<uint64_t> schedule = {}) override;
  void recall(const ScenarioResult& result) override;
  void pass_over(Document::State why) override;
  /// Rejects a file that could not be written, once the summary and all other files are out.
  int finish() override;

 private:
  /// `scenario` is the result that the outcome was made from, if any, whose pictures the page draws.
  bool take(Outcome outcome, bool prints, const ScenarioResult* scenario = nullptr);
  void print(const Outcome& outcome, bool known);
  void print_summary(const std::string& summary, bool needs_attention) const;
  std::string repeat_command(const ScenarioResult& result, std::optional<uint64_t> schedule) const;

  ReportOptions options_;
  Ledger ledger_;
  HtmlPage page_;
  ProgressBar progress_;
  std::string scenarios_;
  bool has_printed_ = false;
  int64_t filtered_out_ = 0;
  int64_t other_kind_ = 0;
};

}  // namespace shardsim
