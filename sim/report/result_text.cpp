#include "sim/report/result_text.hpp"

#include <algorithm>

#include "sim/report/outcome.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Names the statement, not its number or its comment, so that edits elsewhere do not make a failure new.
std::string finding_of(const ScenarioResult& result) {
  std::string finding(to_string(result.failure->kind));
  const std::string_view text = result.failing_text;
  if (!text.empty()) finding += fmt::format(" at {}", trimmed(text.substr(0, text.find('#'))));
  return finding;
}

/// `; equal to the reference: y [S(0), R], loss [R, R]`
std::string layouts_text(const ScenarioResult& result) {
  constexpr size_t kNamesShown = 6;
  std::string text;
  for (size_t i = 0; i < std::min(result.layouts.size(), kNamesShown); ++i) {
    const auto& [name, placements] = result.layouts[i];
    text += fmt::format("{} {} {}", i == 0 ? "; equal to the reference:" : ",", name, to_string(placements));
  }
  return result.layouts.size() > kNamesShown ? fmt::format("{} and {} more", text, result.layouts.size() - kNamesShown)
                                             : text;
}

}  // namespace

std::string labelled_lines(const std::vector<std::pair<std::string, std::string>>& rows) {
  size_t width = 0;
  for (const auto& [label, value] : rows) width = std::max(width, label.size());
  std::string text;
  for (const auto& [label, value] : rows) {
    std::string_view shown = label;
    for (const std::string_view line : split_lines(value)) {
      text += fmt::format("  {:{}}  {}\n", printable(std::exchange(shown, "")), width, printable(line));
    }
  }
  return text;
}

SourceLocation location_of(const ScenarioResult& result) {
  return {result.source.file, result.failing_file_line > 0 ? result.failing_file_line : result.source.line};
}

std::string headline(const Failure& failure) {
  std::string text(to_string(failure.kind));
  if (failure.line > 0) text += fmt::format(" at line {}", failure.line);
  if (!failure.ranks.empty()) text += " on " + describe_ranks(failure.ranks);
  return text;
}

std::string traffic_text(const ScenarioResult& result) {
  if (result.collectives == 0) return "no traffic";
  return fmt::format("{} in {}", format_bytes(result.traffic), counted(result.collectives, "collective"));
}

std::string explain_result(const ScenarioResult& result, const std::string& repeat_command) {
  const std::string place = printable(result.source.file.empty() ? result.name : to_string(location_of(result)));
  if (result.status == Status::invalid || !result.failure)
    return fmt::format("{}: error: {}\n", place, printable(result.error));

  const Failure& failure = *result.failure;
  std::vector<std::pair<std::string, std::string>> rows = {{fmt::format("line {}", failure.line), result.failing_text}};
  rows.insert(rows.end(), failure.details.begin(), failure.details.end());
  rows.emplace_back("repeat", repeat_command);
  return fmt::format("{}: {}: {}\n{}", place, headline(failure), printable(failure.message), labelled_lines(rows));
}

Row row_of(const ScenarioResult& result, const std::string& repeat_command) {
  Row row{.name = result.name,
          .file = result.source.file,
          .line = location_of(result).line,
          .seconds = result.seconds,
          .unchecked = result.unchecked};
  if (result.failure || result.status == Status::invalid) row.details = explain_result(result, repeat_command);
  if (result.status == Status::invalid) {
    row.status = Row::Status::invalid;
    row.message = result.error;
  } else if (result.status == Status::fail) {
    row.status = Row::Status::fail;
    row.findings = {finding_of(result)};
    row.message = fmt::format("{}: {}", headline(*result.failure), result.failure->message);
  } else {
    row.message = result.failure ? fmt::format("as expected, {}", headline(*result.failure)) : traffic_text(result);
    if (result.drift) row.message += fmt::format(", drift {:.2g}", *result.drift);
    if (!result.failure) row.message += layouts_text(result);
  }
  return row;
}

Node failure_json(const Failure& failure) {
  Node ranks = Node::list();
  for (const int rank : failure.ranks) ranks.add(rank);
  return Node::map()
      .set("kind", to_string(failure.kind))
      .set("line", failure.line)
      .set("ranks", ranks)
      .set("message", failure.message);
}

std::string to_json(const ScenarioResult& result) {
  constexpr const char* kStatusNames[] = {"pass", "fail", "invalid"};
  Node row = Node::map();
  row.set("name", result.name).set("status", kStatusNames[static_cast<int>(result.status)]);
  row.set("failure", result.failure ? failure_json(*result.failure) : Node());
  row.set("traffic", result.traffic).set("collectives", result.collectives).set("seconds", result.seconds);
  row.set("unchecked", unchecked_json(result.unchecked));
  if (!result.failing_text.empty()) row.set("statement", result.failing_text);
  if (result.drift) row.set("drift", *result.drift);
  if (!result.layouts.empty()) {
    Node layouts = Node::map();
    for (const auto& [name, placements] : result.layouts) layouts.set(name, to_string(placements));
    row.set("layouts", layouts);
  }
  if (result.status == Status::invalid) row.set("error", result.error);
  return to_json(row);
}

}  // namespace shardsim
