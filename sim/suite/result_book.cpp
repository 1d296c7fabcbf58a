#include "sim/suite/result_book.hpp"

#include <algorithm>
#include <map>

#include "collectives/hosting.hpp"
#include "collectives/together.hpp"
#include "sim/monitor/frame.hpp"
#include "sim/report/report.hpp"
#include "sim/report/terminal.hpp"

namespace shardsim {
namespace {

/// A note starts with its kind and an index.
enum class Note : uint8_t { outcome, abridged_outcome, printed_up_to };

using Result = std::variant<ScenarioOutcome, Outcome>;

void write_result(WireWriter& wire, const Result& result) {
  wire.integer(static_cast<int64_t>(result.index()));
  if (const auto* scenario = std::get_if<ScenarioOutcome>(&result)) {
    write_outcome(wire, *scenario);
  } else {
    pack_outcome(wire, std::get<Outcome>(result));
  }
}

Result read_result(WireReader& wire, Planner planner) {
  return wire.integer() == 0 ? Result(read_outcome(wire, planner)) : Result(unpack_outcome(wire));
}

/// Keeps what a report after an incident needs.
void abridge(Result& result) {
  if (auto* scenario = std::get_if<ScenarioOutcome>(&result)) return scenario->drop_pictures();
  auto& outcome = std::get<Outcome>(result);
  outcome.scenarios = std::string();
  outcome.html = std::string();
}

void report(Reporter& reporter, Result result, bool is_printed) {
  if (const auto* scenario = std::get_if<ScenarioOutcome>(&result))
    return is_printed ? reporter.recall(scenario->result) : reporter.add(scenario->result, scenario->schedule);
  auto& any_command = dynamic_cast<Report&>(reporter);
  if (is_printed) return any_command.recall(std::get<Outcome>(std::move(result)));
  any_command.add(std::get<Outcome>(std::move(result)));
}

Bytes make_note(Note kind, size_t index, const Result* result = nullptr) {
  WireWriter wire;
  wire.integer(static_cast<int64_t>(kind));
  wire.integer(static_cast<int64_t>(index));
  if (result != nullptr) write_result(wire, *result);
  return wire.take();
}

Bytes outcome_note(size_t index, const Result& result) {
  Bytes note = make_note(Note::outcome, index, &result);
  if (note.size() <= monitor::kMaxPayload) return note;
  Result abridged = result;
  abridge(abridged);
  return make_note(Note::abridged_outcome, index, &abridged);
}

void print_picture(const monitor::Incident& incident) {
  Failure failure = incident.as_failure(0, incident.last_known_ranks());
  for (auto& [label, text] : failure.details) text = printable(text);
  print_error(monitor::picture(failure));
}

}  // namespace

ResultBook::ResultBook(const std::vector<Record>& records, Monitor& monitor, Reporter* reporter, ReportOptions options,
                       Planner planner)
    : monitor_(monitor),
      job_(monitor.transport()),
      reporter_(reporter),
      options_(std::move(options)),
      planner_(planner) {
  entries_.reserve(records.size());
  for (const Record& record : records) entries_.push_back({record.source, to_string(record.source)});
}

void ResultBook::expect(size_t index, TeamRange team, std::string name, int ranks) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[index];
  entry.team = team;
  entry.name = std::move(name);
  entry.ranks = ranks;
}

void ResultBook::set_running(size_t index, std::shared_ptr<const Scenario> scenario) {
  const std::lock_guard lock(mutex_);
  entries_[index].running.swap(scenario);
}

void ResultBook::pass_over(size_t index, Document::State why) {
  const std::lock_guard lock(mutex_);
  entries_[index].passed_over = why;
}

void ResultBook::add(size_t index, ScenarioOutcome outcome) {
  if (options_.html.empty()) outcome.drop_pictures();
  share(index, std::move(outcome));
}

void ResultBook::add_outcome(size_t index, Outcome outcome) { share(index, std::move(outcome)); }

void ResultBook::share(size_t index, Result result) {
  if (job_.processes() > 1) monitor_.post_note(outcome_note(index, result));
  if (job_.process() != 0) {
    const std::lock_guard lock(mutex_);
    own_results_.integer(static_cast<int64_t>(index));
    write_result(own_results_, result);
  }
  store(index, std::move(result), false);
}

void ResultBook::store(size_t index, Result result, bool abridged) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(index);
  if (entry.outcome && !entry.abridged) return;
  if (reporter_ == nullptr) abridge(result);
  entry.outcome = std::move(result);
  entry.abridged = abridged;
}

void ResultBook::print_ready() {
  if (reporter_ == nullptr) return;
  const std::lock_guard printing(printing_);
  std::unique_lock lock(mutex_);
  while (printed_ < entries_.size() && entries_[printed_].done() && !entries_[printed_].abridged) {
    Entry& entry = entries_[printed_++];
    if (entry.passed_over) {
      reporter_->pass_over(*entry.passed_over);
      continue;
    }
    Result result = *entry.outcome;
    abridge(*entry.outcome);
    // Told first, so that a successor never repeats a line.
    if (job_.processes() > 1) monitor_.post_note(make_note(Note::printed_up_to, printed_));
    lock.unlock();
    monitor_.excuse([&] { report(*reporter_, std::move(result), false); });
    lock.lock();
  }
}

int ResultBook::close() {
  const std::vector<Bytes> messages = job_.gather(own_results_.take());
  int status = kExitPassed;
  run_together(job_, [&] {
    for (const Bytes& message : messages) {
      for (WireReader wire(message); !wire.at_end();) {
        const auto index = static_cast<size_t>(wire.integer());
        store(index, read_result(wire, planner_), false);
      }
    }
    print_ready();
    if (reporter_ != nullptr) monitor_.excuse([&] { status = reporter_->finish(); });
  });
  return status;
}

void ResultBook::on_note(std::string_view note) {
  WireReader wire(note);
  const auto kind = static_cast<Note>(wire.integer());
  const auto index = static_cast<size_t>(wire.integer());
  if (kind != Note::printed_up_to) return store(index, read_result(wire, planner_), kind == Note::abridged_outcome);
  const std::lock_guard lock(mutex_);
  printed_ = index;
}

std::optional<size_t> ResultBook::running_on(int process) const {
  // A heartbeat may be many short scenarios old; the missing results tell better.
  std::optional<size_t> first_unfinished;
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].done()) continue;
    if (entries_[index].team.has(process)) return index;
    if (!first_unfinished) first_unfinished = index;
  }
  return first_unfinished;
}

bool ResultBook::blame(const monitor::Incident& incident) {
  constexpr int kNobody = -1;
  std::map<size_t, std::vector<int>> guilty_ranks;
  for (const int process : incident.culprits.empty() ? std::vector{kNobody} : incident.culprits) {
    const std::optional<size_t> index = running_on(process);
    if (!index) return false;
    const Entry& entry = entries_[*index];
    std::vector<int>& ranks = guilty_ranks[*index];
    if (!entry.team.has(process)) continue;
    const Hosting hosting{entry.ranks, entry.team.count};
    const int member = process - entry.team.first;
    for (int rank = hosting.first_rank(member); rank < hosting.first_rank(member + 1); ++rank) ranks.push_back(rank);
  }

  for (const auto& [index, ranks] : guilty_ranks) {
    Entry& entry = entries_[index];
    ScenarioResult result{.name = entry.name,
                          .source = entry.source,
                          .status = Status::fail,
                          .failure = incident.as_failure(static_cast<int64_t>(index), ranks)};
    if (entry.running) locate_failure(*entry.running, result);
    entry.outcome = ScenarioOutcome{std::move(result)};
  }
  return true;
}

void ResultBook::on_incident(const monitor::Incident& incident) {
  // Never unlocked: the other threads print nothing more, and the process exits after this call.
  mutex_.lock();
  const bool interrupted = incident.cause == monitor::Incident::Cause::interrupted;
  const bool blamed = !interrupted && blame(incident);

  // A new reporter, since the usual one may be on the lost process, or in the hands of a stuck thread.
  ReportOptions options = options_;
  options.files.write_baseline.clear();
  options.emit = {};
  options.collect = nullptr;
  options.records = 0;
  const std::unique_ptr<Reporter> reporter = make_reporter(std::move(options));
  int64_t unfinished = 0;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.passed_over) {
      reporter->pass_over(*entry.passed_over);
    } else if (!entry.outcome) {
      unfinished += index >= printed_ ? 1 : 0;
    } else {
      report(*reporter, *entry.outcome, index < printed_);
    }
  }
  // JSON has no room for where everyone was, and a caller that collects the results will get none.
  if (!blamed || options_.json || options_.collect) print_picture(incident);
  if (unfinished > 0) print_error(fmt::format("shardsim: {} did not finish\n", counted(unfinished, "record")));
  if (blamed) reporter->finish();
}

}  // namespace shardsim
