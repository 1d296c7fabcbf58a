#include "sim/suite/suite.hpp"

#include <algorithm>
#include <atomic>
#include <shared_mutex>
#include <system_error>
#include <thread>

#include "collectives/together.hpp"
#include "sim/suite/result_book.hpp"
#include "sim/suite/schedules.hpp"
#include "sim/suite/tasks.hpp"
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

/// A record's own errors are in its result. Any other would leave the remaining processes waiting.
void or_give_up(Monitor& monitor, FunctionRef<void()> work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (monitor.transport().processes() == 1) throw;
    monitor.give_up(error.what());
  }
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

  void run_worker(FunctionRef<void(Worker&)> work) {
    or_give_up(monitor_, [&] {
      monitor::Tracker& tracker = monitor_.add_tracker();
      RunOptions options = options_.run;
      options.observer = &tracker;
      Worker worker{tracker, ScenarioRunner(registry_, options)};
      work(worker);
    });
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
    std::vector<std::exception_ptr> errors(
        std::clamp<size_t>(records_.size(), 1, options_.one_at_a_time ? 1 : thread_count()));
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
    if (options_.between_records) options_.between_records();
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

/// Deals the tasks out as scenarios of one rank would be, and computes this process's on all its threads.
void compute_tasks(const std::vector<Task>& tasks, Monitor& monitor, const SuiteOptions& options, ResultBook& book) {
  Transport& job = monitor.transport();
  TeamPlanner planner(job.processes());
  std::vector<size_t> own;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    const TeamRange team = planner.assign(1, task.work);
    book.expect(index, team, task.name.empty() ? to_string(task.source) : task.name, 0);
    if (team.has(job.process())) own.push_back(index);
  }
  // After this all processes listen for results.
  if (!job.all_equal(tasks.size())) reject("the processes have different work; all need the same flags and plugins");
  const auto compute_own = [&] {
    parallel_for(std::ssize(own), [&](int64_t position) {
      if (options.between_records) options.between_records();
      const size_t index = own[static_cast<size_t>(position)];
      book.add_outcome(index, tasks[index].compute());
      book.print_ready();
    });
  };
  or_give_up(monitor, [&] { options.one_at_a_time ? on_this_thread_alone(compute_own) : compute_own(); });
}

/// The way of every command's results: `work` puts them in the book, from which process 0 reports them in order.
int report_on(const std::vector<Record>& records, Monitor& monitor, const SuiteOptions& options,
              FunctionRef<void(ResultBook&)> work) {
  Transport& job = monitor.transport();
  ReportOptions report = options.report;
  if (!report.collect) report.records = std::ssize(records);
  std::unique_ptr<Reporter> reporter;
  run_together(job, [&] {
    if (job.process() == 0) reporter = make_reporter(report);
  });
  ResultBook book(records, monitor, reporter.get(), std::move(report), options.run.planner);
  int status = kExitPassed;
  monitor.with_listener(book, [&] {
    work(book);
    if (options.between_records) options.between_records();
    status = book.close();
  });
  return status;
}

}  // namespace

int run_suite(const std::vector<Record>& records, const Registry& registry, Monitor& monitor,
              const SuiteOptions& options) {
  return report_on(records, monitor, options,
                   [&](ResultBook& book) { Suite(records, registry, monitor, options, book).run(); });
}

int run_tasks(const std::vector<Task>& tasks, Monitor& monitor, const SuiteOptions& options) {
  std::vector<Record> places;
  places.reserve(tasks.size());
  for (const Task& task : tasks) places.push_back({.source = task.source});
  return report_on(places, monitor, options, [&](ResultBook& book) { compute_tasks(tasks, monitor, options, book); });
}

}  // namespace shardsim
