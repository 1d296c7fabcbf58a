#include "sim/checker/outcome.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "sim/report/terminal.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// Enough tasks a round that threads seldom wait for the last one, and few enough that output flows.
constexpr int64_t kTasksForEachRound = 48;

Node to_node(const Outcome& outcome) {
  const Row& row = outcome.row;
  Node findings = Node::list();
  for (const std::string& finding : row.findings) findings.add(finding);
  return Node::list({row.name, row.file, row.line, static_cast<int>(row.status), findings, row.message, row.details,
                     row.seconds, outcome.json, outcome.text, outcome.scenarios});
}

Outcome from_node(const Node& node) {
  const std::vector<Node>& fields = node.items("");
  const auto text = [&](size_t index) { return fields[index].text(""); };
  Row row{
      text(0), text(1), static_cast<int>(fields[2].integer("")), static_cast<Row::Status>(fields[3].integer("")), {},
      text(5), text(6), fields[7].number("").to_double()};
  for (const Node& finding : fields[4].items("")) row.findings.push_back(finding.text(""));
  return {std::move(row), text(8), text(9), text(10)};
}

/// On process 0, every process's outcomes, dealt back into the order of their tasks.
std::vector<Outcome> gathered(Transport& job, std::vector<Outcome> own) {
  if (job.processes() == 1) return own;
  Node message = Node::list();
  for (const Outcome& outcome : own) message.add(to_node(outcome));
  std::vector<Node> lists;
  for (const Bytes& bytes : job.gather(to_json(message))) lists.push_back(parse_json(bytes));
  std::vector<Outcome> all;
  for (size_t index = 0; index < own.size(); ++index) {
    for (const Node& list : lists) {
      if (index < list.items("").size()) all.push_back(from_node(list.items("")[index]));
    }
  }
  return all;
}

void make_invalid(Outcome& outcome, Node& json, const std::string& error) {
  Row& row = outcome.row;
  row.status = Row::Status::invalid;
  row.message = error;
  const std::string where = row.file.empty() ? "" : to_string(SourceLocation{row.file, row.line}) + ": ";
  outcome.text =
      fmt::format("{} {}\n  {}\n", paint(Color::red, "INVALID"), printable(row.name), printable(where + error));
  json = Node::map().set("rules", Node::list()).set("error", where + error);
}

}  // namespace

Outcome guarded(const std::string& name, const SourceLocation& source, FunctionRef<void(Outcome&, Node&)> work) {
  const auto start = std::chrono::steady_clock::now();
  Outcome outcome{{.name = name, .file = source.file, .line = source.line}};
  Node fields = Node::map();
  try {
    work(outcome, fields);
  } catch (const InvalidAt& error) {
    if (error.line() > 0) outcome.row.line = error.line();
    make_invalid(outcome, fields, error.what());
  } catch (const Error& error) {
    make_invalid(outcome, fields, error.what());
  } catch (const std::exception& error) {
    make_invalid(outcome, fields, fmt::format("the op's code threw: {}", error.what()));
  } catch (...) {
    make_invalid(outcome, fields, "the op's code threw something that is no std::exception");
  }
  outcome.row.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  Node json = Node::map().set("name", name).set("status", to_string(outcome.row.status));
  for (const Node::Entry& entry : fields.entries("")) json.set(entry.key, entry.value);
  outcome.json = to_json(json.set("seconds", outcome.row.seconds)) + '\n';
  return outcome;
}

Outcome guarded(const Record& record, std::string_view filter, FunctionRef<void(const Node&, Outcome&, Node&)> work) {
  const Document document = record.open(DocumentKind::rule_file, filter);
  if (document.state == Document::State::filtered_out || document.state == Document::State::other_kind) return {};
  return guarded(document.name, document.source, [&](Outcome& outcome, Node& json) {
    if (document.state == Document::State::invalid) throw InvalidInput(document.error);
    work(document.root, outcome, json);
  });
}

void spread_over_job(Transport& job, int64_t count, FunctionRef<Outcome(int64_t)> compute,
                     FunctionRef<bool(Outcome)> consume, const std::function<int(int64_t)>& weight) {
  const int64_t processes = job.processes();
  const int64_t round = kTasksForEachRound * processes;
  const bool shows_progress = job.process() == 0 && count < INT64_MAX;
  ProgressBar progress(ceil_div(count, processes));
  for (int64_t first = 0; first < count; first += round) {
    const int64_t tasks = std::min(round, count - first);
    std::vector<Outcome> own(static_cast<size_t>(ceil_div(std::max<int64_t>(tasks - job.process(), 0), processes)));
    const auto task_of = [&](size_t index) { return first + job.process() + static_cast<int64_t>(index) * processes; };
    std::vector<size_t> order(own.size());
    std::iota(order.begin(), order.end(), size_t{0});
    const auto heavier = [&](size_t a, size_t b) { return weight(task_of(a)) > weight(task_of(b)); };
    if (weight) std::stable_sort(order.begin(), order.end(), heavier);
    parallel_for(std::ssize(own), [&](int64_t position) {
      const size_t index = order[static_cast<size_t>(position)];
      own[index] = compute(task_of(index));
      if (shows_progress) progress.advance();
    });
    bool goes_on = true;
    for (Outcome& outcome : gathered(job, std::move(own))) goes_on = goes_on && consume(std::move(outcome));
    if (job.broadcast(goes_on ? "more" : "").empty()) return;
  }
}

std::string indented(std::string_view text, std::string_view prefix) {
  std::string result;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    result += fmt::format("{}{}\n", prefix, printable(text.substr(start, end - start)));
    start = end + 1;
  }
  return result;
}

}  // namespace shardsim
