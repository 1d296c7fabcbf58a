#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "sim/monitor/monitor.hpp"
#include "sim/report/outcome.hpp"
#include "sim/report/reporter.hpp"
#include "sim/suite/outcome.hpp"
#include "sim/suite/teams.hpp"

namespace shardsim {

/// Collects a suite's results as they come, and has process 0 print them in order. Any thread may call it.
///
/// Each process has a book. Results also go through the monitor to the two processes that may have to
/// report an incident, so that what has finished is kept when the job cannot go on.
class ResultBook final : public Monitor::Listener {
 public:
  /// Only process 0 has a `reporter`.
  ResultBook(const std::vector<Record>& records, Monitor& monitor, Reporter* reporter, ReportOptions options,
             Planner planner);

  /// Says which processes will run a record, and what to call it if they never finish.
  void expect(size_t index, TeamRange team, std::string name, int ranks);
  /// This process starts on a record, or with null, is done with it.
  void set_running(size_t index, std::shared_ptr<const Scenario> scenario);
  void pass_over(size_t index, Document::State why);
  void add(size_t index, ScenarioOutcome outcome);
  /// Any other command's result, which needs a reporter from `make_reporter`.
  void add_outcome(size_t index, Outcome outcome);

  /// On process 0, prints the results that are next in order.
  void print_ready();
  /// Brings the remaining results to process 0, which prints them and the summary and returns the exit status.
  /// All processes call it.
  int close();

  void on_note(std::string_view note) override;
  void on_incident(const monitor::Incident& incident) override;

 private:
  /// A scenario's result is put into words and pictures only where it is printed.
  using Result = std::variant<ScenarioOutcome, Outcome>;

  struct Entry {
    SourceLocation source;
    std::string name;
    TeamRange team = {};
    int ranks = 0;
    std::shared_ptr<const Scenario> running = {};

    std::optional<Document::State> passed_over = {};
    std::optional<Result> outcome = {};
    /// Whether the outcome came without its pictures, which `close` will bring.
    bool abridged = false;

    bool done() const { return passed_over || outcome; }
  };

  void share(size_t index, Result result);
  void store(size_t index, Result result, bool abridged);
  std::optional<size_t> running_on(int process) const;
  /// Fails the records that the culprits were running. False if nothing was left to run.
  bool blame(const monitor::Incident& incident);

  Monitor& monitor_;
  Transport& job_;
  Reporter* reporter_;
  ReportOptions options_;
  Planner planner_;
  /// This process's results, for `close`.
  WireWriter own_results_;

  /// Lets one thread print at a time. Nothing waits for the output while it holds `mutex_`.
  std::mutex printing_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
  /// How many entries process 0 has printed, or is about to.
  size_t printed_ = 0;
};

}  // namespace shardsim
