#include "sim/report/result_text.hpp"

#include <algorithm>

#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Two columns; a value of several lines stays in its column.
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

}  // namespace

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
  const std::string place = printable(to_string(location_of(result)));
  if (result.status == Status::invalid || !result.failure)
    return fmt::format("{}: error: {}\n", place, printable(result.error));

  const Failure& failure = *result.failure;
  std::vector<std::pair<std::string, std::string>> rows = {{fmt::format("line {}", failure.line), result.failing_text}};
  rows.insert(rows.end(), failure.details.begin(), failure.details.end());
  rows.emplace_back("repeat", repeat_command);
  return fmt::format("{}: {}: {}\n{}", place, headline(failure), printable(failure.message), labelled_lines(rows));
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

Node unchecked_json(const std::vector<Unchecked>& unchecked) {
  Node list = Node::list();
  for (const auto& [subject, reason] : unchecked) list.add(Node::map().set("subject", subject).set("reason", reason));
  return list;
}

std::string to_json(const ScenarioResult& result) {
  constexpr const char* kStatusNames[] = {"pass", "fail", "invalid"};
  Node row = Node::map();
  row.set("name", result.name).set("status", kStatusNames[static_cast<int>(result.status)]);
  row.set("failure", result.failure ? failure_json(*result.failure) : Node());
  row.set("traffic", result.traffic).set("collectives", result.collectives).set("seconds", result.seconds);
  row.set("unchecked", unchecked_json(result.unchecked));
  if (result.drift) row.set("drift", *result.drift);
  if (result.status == Status::invalid) row.set("error", result.error);
  return to_json(row);
}

}  // namespace shardsim
