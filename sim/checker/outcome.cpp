#include "sim/checker/outcome.hpp"

#include <algorithm>
#include <numeric>

#include "sim/report/terminal.hpp"
#include "sim/runtime/wire.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// Enough tasks a round that threads seldom wait for the last one, and few enough that output flows.
constexpr int64_t kTasksForEachRound = 48;

/// On process 0, every process's outcomes, dealt back into the order of their tasks.
std::vector<Outcome> gathered(Transport& job, std::vector<Outcome> own) {
  if (job.processes() == 1) return own;
  WireWriter message;
  for (const Outcome& outcome : own) pack_outcome(message, outcome);
  const std::vector<Bytes> messages = job.gather(message.take());
  std::vector<WireReader> readers(messages.begin(), messages.end());
  std::vector<Outcome> all;
  for (size_t index = 0; index < own.size(); ++index) {
    for (WireReader& wire : readers) {
      if (!wire.at_end()) all.push_back(unpack_outcome(wire));
    }
  }
  return all;
}

Node no_rules() { return Node::map().set("rules", Node::list()); }

}  // namespace

Outcome guarded(const std::string& name, const SourceLocation& source, FunctionRef<void(Outcome&, Node&)> work) {
  return timed_outcome(name, source, work, no_rules());
}

Outcome guarded(const Record& record, std::string_view filter, FunctionRef<void(const Node&, Outcome&, Node&)> work) {
  const auto on_root = [&](Document& document, Outcome& outcome, Node& json) { work(document.root, outcome, json); };
  return outcome_of_record(record, DocumentKind::rule_file, filter, on_root, no_rules());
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

}  // namespace shardsim
