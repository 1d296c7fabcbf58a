#include "sim/report/outcome.hpp"

#include <bit>
#include <chrono>

#include "sim/report/terminal.hpp"
#include "sim/runtime/wire.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Gives the error with its place.
std::string make_invalid(Outcome& outcome, const std::string& error) {
  Row& row = outcome.row;
  row.status = Row::Status::invalid;
  row.message = error;
  std::string placed = (row.file.empty() ? "" : to_string(SourceLocation{row.file, row.line}) + ": ") + error;
  outcome.text = fmt::format("{} {}\n  {}\n", paint(Color::red, "INVALID"), printable(row.name), printable(placed));
  return placed;
}

/// Calls `visit` with each text of an outcome, in the order of the wire.
template <class MaybeConstOutcome, class Visit>
void for_each_text(MaybeConstOutcome& outcome, const Visit& visit) {
  auto& row = outcome.row;
  for (auto* text : {&row.name, &row.file, &row.message, &row.details, &outcome.json, &outcome.text, &outcome.scenarios,
                     &outcome.error_text, &outcome.html}) {
    visit(*text);
  }
  for (auto& finding : row.findings) visit(finding);
}

}  // namespace

Outcome timed_outcome(const std::string& name, const SourceLocation& source, FunctionRef<void(Outcome&, Node&)> work,
                      const Node& when_invalid) {
  const auto start = std::chrono::steady_clock::now();
  Outcome outcome{{.name = name, .file = source.file, .line = source.line}};
  Node fields = Node::map();
  const auto invalid = [&](const std::string& error) {
    fields = Node::map();
    for (const Node::Entry& entry : when_invalid.entries("")) fields.set(entry.key, entry.value);
    fields.set("error", make_invalid(outcome, error));
  };
  try {
    work(outcome, fields);
  } catch (const InvalidAt& error) {
    if (error.line() > 0) outcome.row.line = error.line();
    invalid(error.what());
  } catch (const Error& error) {
    invalid(error.what());
  } catch (const std::bad_alloc&) {
    invalid("it is past the limit of memory that the system allows this process");
  } catch (const std::exception& error) {
    invalid(fmt::format("the op's code threw: {}", error.what()));
  } catch (...) {
    invalid("the op's code threw something that is no std::exception");
  }
  outcome.row.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  set_json(outcome, fields);
  return outcome;
}

Outcome outcome_of_record(const Record& record, DocumentKind kind, std::string_view filter,
                          FunctionRef<void(Document&, Outcome&, Node&)> work, const Node& when_invalid) {
  Document document = record.open(kind, filter);
  if (document.state == Document::State::filtered_out || document.state == Document::State::other_kind)
    return {.state = document.state};
  const auto on_document = [&](Outcome& outcome, Node& json) {
    if (document.state == Document::State::ready) work(document, outcome, json);
    if (document.state == Document::State::invalid) throw InvalidAt(document.source.line, document.error);
  };
  return timed_outcome(document.name, document.source, on_document, when_invalid);
}

void set_json(Outcome& outcome, const Node& fields) {
  Row& row = outcome.row;
  if (row.status == Row::Status::untested && row.unchecked.empty()) row.unchecked = {{row.name, row.message}};
  const Node* own_word = fields.find("status");
  Node json = Node::map().set("name", row.name).set("status", own_word != nullptr ? *own_word : to_string(row.status));
  for (const auto& [key, line, value] : fields.entries("a row")) {
    if (key != "name" && key != "status" && key != "unchecked" && key != "seconds") json.set(key, value);
  }
  outcome.json = to_json(json.set("unchecked", unchecked_json(row.unchecked)).set("seconds", row.seconds)) + '\n';
}

Node unchecked_json(const std::vector<Unchecked>& unchecked) {
  Node list = Node::list();
  for (const auto& [subject, reason] : unchecked) list.add(Node::map().set("subject", subject).set("reason", reason));
  return list;
}

void pack_outcome(WireWriter& wire, const Outcome& outcome) {
  const Row& row = outcome.row;
  wire.integer(static_cast<int64_t>(outcome.state));
  wire.integer(static_cast<int64_t>(row.status));
  wire.integer(row.line);
  wire.integer(std::bit_cast<int64_t>(row.seconds));
  wire.unchecked(row.unchecked);
  wire.integer(std::ssize(row.findings));
  for_each_text(outcome, [&](const std::string& text) { wire.text(text); });
}

Outcome unpack_outcome(WireReader& wire) {
  Outcome outcome{.state = static_cast<Document::State>(wire.integer())};
  Row& row = outcome.row;
  row.status = static_cast<Row::Status>(wire.integer());
  row.line = static_cast<int>(wire.integer());
  row.seconds = std::bit_cast<double>(wire.integer());
  row.unchecked = wire.unchecked();
  row.findings.resize(static_cast<size_t>(wire.integer()));
  for_each_text(outcome, [&](std::string& text) { text = wire.text(); });
  return outcome;
}

std::string indented(std::string_view text, std::string_view prefix) {
  std::string result;
  for (const std::string_view line : split_lines(text)) result += fmt::format("{}{}\n", prefix, printable(line));
  return result;
}

}  // namespace shardsim
