#include "sim/suite/suite.hpp"

#include <algorithm>
#include <atomic>
#include <shared_mutex>
#include <system_error>
#include <thread>

#include "collectives/together.hpp"
#include "sim/suite/result_book.hpp"
#include "sim/suite/schedules.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

bool is_passed_over(Document::State state) {
  return state == Document::State::filtered_out || state == Document::State::other_kind;
}

/// Whether a scenario's own kernels can keep all threads busy, or its memory should not be doubled.
bool is_large(const Scenario& scenario) {
  constexpr int64_t kManyElements = 1 << 18;
  constexpr int kManyRanks = 1024;
  return input_elements(scenario) >= kManyElements || scenario.mesh.size() >= kManyRanks;
}

class Suite {
 public:
  Suite(const std::vector<Record>& records, const Registry& registry, Monitor& monitor, const SuiteOptions& options,
        ResultBook& book)
      : records_(records),
        registry_(registry),
        monitor_(monitor),
        job_(monitor.transport()),
        options_(options),
        book_(book) {}

  void run() {
    if (job_.processes() == 1) return run_on_own_threads();
    run_worker([&](Worker& worker) {
      const std::vector<TeamRange> teams = plan_teams();
      for (size_t index = 0; index < teams.size(); ++index) {
        if (teams[index].has(job_.process())) run_in_team(worker, index, teams[index]);
      }
    });
  }

 private:
  /// What one thread runs scenarios with.
  struct Worker {
    monitor::Tracker& tracker;
    ScenarioRunner runner;
  };

  struct Opened {
    Document document;
    /// Null unless the document is ready.
    std::shared_ptr<const Scenario> scenario;
  };

  Opened open(size_t index) const {
    Opened opened{records_[index].open(DocumentKind::scenario, options_.filter), nullptr};
    if (std::optional<Scenario> scenario = read_scenario(opened.document, registry_, options_.read)) {
      opened.scenario = std::make_shared<const Scenario>(std::move(*scenario));
    }
    return opened;
  }

  /// A scenario's own errors are in its result. Any other would leave the remaining processes waiting.
  void run_worker(FunctionRef<void(Worker&)> work) {
    try {
      monitor::Tracker& tracker = monitor_.add_tracker();
      RunOptions options = options_.run;
      options.observer = &tracker;
      Worker worker{tracker, ScenarioRunner(registry_, options)};
      work(worker);
    } catch (const std::exception& error) {
      if (job_.processes() == 1) throw;
      monitor_.give_up(error.what());
    }
  }

  void run_scenario(Worker& worker, size_t index, const std::shared_ptr<const Scenario>& scenario, Transport& team) {
    book_.set_running(index, scenario);
    worker.tracker.begin(static_cast<int64_t>(index), scenario->name);
    ScenarioOutcome outcome = run_schedules(worker.runner, *scenario, team, options_.run, options_.schedules);
    if (team.process() == 0) book_.add(index, std::move(outcome));
    worker.tracker.end();
    book_.set_running(index, nullptr);
  }

  void run_on_own_threads() {
    std::atomic<size_t> next = 0;
    const auto take_records = [&](Worker& worker) {
      for (size_t index = next++; index < records_.size(); index = next++) run_alone(worker, index);
    };
    std::vector<std::exception_ptr> errors(std::clamp<size_t>(records_.size(), 1, thread_count()));
    const auto work = [&](size_t thread) {
      try {
        run_worker(take_records);
      } catch (...) {
        errors[thread] = std::current_exception();
        next = records_.size();
      }
    };
    // Not `parallel_for`, inside which a large scenario would have only one thread.
    std::vector<std::thread> threads;
    try {
      for (size_t thread = 1; thread < errors.size(); ++thread) threads.emplace_back(work, thread);
    } catch (const std::system_error&) {
      // Under a tight ulimit, the threads that there are do the work.
    }
    work(0);
    for (std::thread& thread : threads) thread.join();
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  }

  void run_alone(Worker& worker, size_t index) {
    const auto [document, scenario] = open(index);
    if (scenario) {
      std::unique_lock whole_machine(machine_, std::defer_lock);
      std::shared_lock one_thread(machine_, std::defer_lock);
      is_large(*scenario) ? whole_machine.lock() : one_thread.lock();
      book_.expect(index, {0, 1}, scenario->name, scenario->mesh.size());
      run_scenario(worker, index, scenario, job_);
    } else if (is_passed_over(document.state)) {
      book_.pass_over(index, document.state);
    } else {
      book_.add(index, {invalid_result(document)});
    }
    book_.print_ready();
  }

  /// Each process reads its share of the records, and tells the others what they need.
  std::vector<TeamRange> plan_teams() {
    WireWriter survey;
    std::vector<std::pair<size_t, ScenarioResult>> invalid;
    for (size_t index = job_.process(); index < records_.size(); index += job_.processes()) {
      const auto [document, scenario] = open(index);
      survey.integer(static_cast<int64_t>(document.state));
      survey.text(document.name);
      survey.integer(scenario ? scenario->mesh.size() : 1);
      survey.integer(scenario ? estimate_work(*scenario) : 0);
      if (document.state == Document::State::invalid) invalid.emplace_back(index, invalid_result(document));
    }
    const std::vector<Bytes> surveys = share_with_all(job_, survey.take());
    std::vector<WireReader> readers(surveys.begin(), surveys.end());
    // Only now do all processes listen for results.
    for (auto& [index, result] : invalid) book_.add(index, {std::move(result)});

    TeamPlanner planner(job_.processes());
    std::vector<TeamRange> teams(records_.size());
    for (size_t index = 0; index < records_.size(); ++index) {
      WireReader& wire = readers[index % readers.size()];
      const auto state = static_cast<Document::State>(wire.integer());
      std::string name = wire.text();
      const auto ranks = static_cast<int>(wire.integer());
      const int64_t work = wire.integer();
      if (is_passed_over(state)) book_.pass_over(index, state);
      if (state == Document::State::ready) teams[index] = planner.assign(ranks, work);
      book_.expect(index, teams[index], std::move(name), ranks);
    }
    return teams;
  }

  void run_in_team(Worker& worker, size_t index, TeamRange range) {
    const std::unique_ptr<Transport> team = job_.team(range.first, range.count);
    auto [document, scenario] = open(index);
    const bool alike = team->all_equal(scenario ? scenario->mesh.hash() : 0);
    if (alike && scenario) {
      run_scenario(worker, index, scenario, *team);
    } else if (team->process() == 0) {
      document.error = "the processes read this scenario differently; all need the same flags and plugins";
      book_.add(index, {invalid_result(document)});
    }
    book_.print_ready();
  }

  const std::vector<Record>& records_;
  const Registry& registry_;
  Monitor& monitor_;
  Transport& job_;
  const SuiteOptions& options_;
  ResultBook& book_;
  /// A large scenario holds it alone.
  std::shared_mutex machine_;
};

}  // namespace

int run_suite(const std::vector<Record>& records, const Registry& registry, Monitor& monitor,
              const SuiteOptions& options) {
  Transport& job = monitor.transport();
  std::unique_ptr<Reporter> reporter;
  run_together(job, [&] {
    if (job.process() == 0) reporter = make_reporter(options.report);
  });
  ResultBook book(records, monitor, reporter.get(), options.report, options.run.planner);
  int status = kExitPassed;
  monitor.with_listener(book, [&] {
    Suite(records, registry, monitor, options, book).run();
    status = book.close();
  });
  return status;
}

}  // namespace shardsim
