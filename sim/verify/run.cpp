#include "sim/verify/run.hpp"

#include <algorithm>
#include <chrono>

#include "sim/scenario/node.hpp"
#include "sim/scenario/text.hpp"
#include "sim/verify/by_hand/hand_run.hpp"
#include "sim/verify/drift.hpp"
#include "sim/verify/expectations.hpp"
#include "sim/verify/memory_guard.hpp"
#include "sim/verify/plain_split.hpp"

namespace shardsim {
namespace {

/// Such code may crash or hang, and the monitor then names the line by where the other processes wait.
bool runs_users_code(const Registry& registry) { return !registry.users_ops().empty(); }

/// One process's part in one run. Process 0 hosts rank 0 and the judge.
class Run {
 public:
  Run(const Scenario& scenario, const RunOptions& options, Propagator& propagator, Transport& team, bool ranks_apart,
      ScenarioResult& result)
      : scenario_(scenario),
        options_(options),
        team_(team),
        result_(result),
        ranks_apart_(ranks_apart),
        runtime_{.propagator = propagator,
                 .mesh = scenario.mesh,
                 .strict = options.strict,
                 .records_steps = true,
                 .replicas_share_memory = !ranks_apart,
                 .observer = options.observer},
        memory_(scenario, runtime_, options.memory_limit),
        scheduler_(team, {scenario.mesh.world_size(), options.schedule, options.observer,
                          team.processes() > 1 && !runs_users_code(propagator.registry())}),
        judge_(propagator.registry(), options.seed) {
    runtime_.check_memory = [this](int64_t bytes) { memory_.grant(bytes); };
    judge_.learn(scenario);
    if (options.drift) drift_.emplace(scenario, propagator.registry(), options.seed);
  }

  void execute() {
    std::vector<std::vector<int>> cohorts;
    if (ranks_apart_) {
      for (const int rank : scheduler_.hosted_ranks()) cohorts.push_back({rank});
    } else {
      cohorts = form_cohorts(scenario_, scheduler_.hosted_ranks());
    }
    cohort_count_ = cohorts.size();
    scheduler_.run(
        cohorts, [&](Cohort& cohort) { run_cohort(cohort); }, [&] { judge_line(); });
  }

 private:
  void run_cohort(Cohort& cohort) {
    // Looking ahead asks users' rules, which must not happen on a fiber.
    if (ranks_apart_) cohort.off_fiber([&] { memory_.look_ahead(); });
    RankProgram program(scenario_, options_.seed, runtime_, &cohort);
    if (cohort.ranks().front() == 0) first_program_ = &program;
    if (cohort.ranks().front() == 0 && options_.trace) program.keep_results();
    const auto submit = [&](LineReport report) {
      const std::optional<Failure> cause = report.cause;
      const int line = report.line;
      reports_.push_back(std::move(report));
      // Packing now overlaps with the judge's work; after the checkpoint the judge would wait for it.
      if (team_.process() != 0 && reports_.size() == cohort_count_)
        cohort.off_fiber([&] { scheduler_.leave_message(pack_reports(take_reports())); });
      cohort.checkpoint(line, cause);
      return !cause;
    };
    submit(program.make_inputs());
    for (size_t index = 0; index < scenario_.program.size(); ++index) {
      if (!submit(program.run_line(index))) return;
    }
    submit(program.show_expected());
  }

  /// This process's reports, the lowest rank's first.
  std::vector<LineReport> take_reports() {
    std::vector<LineReport> reports = std::exchange(reports_, {});
    if (reports.size() == 1 && team_.processes() == 1) return reports;
    std::sort(reports.begin(), reports.end(),
              [](const LineReport& a, const LineReport& b) { return a.ranks[0] < b.ranks[0]; });
    for (LineReport& report : reports) hash_steps(report);
    return reports;
  }

  /// All cohorts' reports on process 0, rank 0's first; none elsewhere.
  std::vector<LineReport> gather_reports() {
    std::vector<LineReport> reports = take_reports();
    if (team_.processes() == 1) return reports;
    for (Bytes& message : scheduler_.gather_messages()) unpack_reports(std::exchange(message, {}), reports);
    return reports;
  }

  void judge_line() {
    const std::vector<LineReport> reports = gather_reports();
    if (reports.empty()) return;
    const size_t stage = stages_++;
    const bool is_end = stage > scenario_.program.size();
    const Line* line = stage == 0 || is_end ? nullptr : &scenario_.program[stage - 1];
    if (!is_end) note_progress(line);
    judge_.verify(line, reports);
    result_.unchecked = judge_.unchecked();
    if (is_end) {
      for (Unchecked& rule : judge_.unused_rules()) result_.unchecked.push_back(std::move(rule));
      return check_expectations(scenario_, reports, judge_, *first_program_);
    }
    if (!drift_) return;
    drift_->follow(line, reports[0], judge_);
    result_.drift = drift_->largest();
  }

  void note_progress(const Line* line) {
    const Executor& executor = first_program_->dispatcher().executor();
    result_.traffic = executor.total_cost().traffic;
    result_.collectives = executor.total_cost().collectives;
    if (!options_.trace) return;
    LineTrace& trace = result_.lines.emplace_back(LineTrace{
        line != nullptr ? line->number : 0, line != nullptr ? line->text : "", first_program_->results(), {}});
    for (const auto& plan : executor.plans()) trace.plans.push_back(*plan);
  }

  const Scenario& scenario_;
  const RunOptions& options_;
  Transport& team_;
  ScenarioResult& result_;
  /// Whether each rank runs on its own.
  bool ranks_apart_;
  Runtime runtime_;
  MemoryGuard memory_;
  Scheduler scheduler_;
  Judge judge_;
  std::optional<DriftMeter> drift_;
  RankProgram* first_program_ = nullptr;
  size_t cohort_count_ = 0;
  std::vector<LineReport> reports_;
  /// Checkpoints so far: the inputs, then each line, then the end.
  size_t stages_ = 0;
};

}  // namespace

void locate_failure(const Scenario& scenario, ScenarioResult& result) {
  for (const Line& line : scenario.program) {
    if (!result.failure || line.number != result.failure->line) continue;
    result.failing_text = trimmed(line.text);
    result.failing_file_line = line.file_line;
  }
}

ScenarioRunner::ScenarioRunner(const Registry& registry, RunOptions options)
    : options_(options),
      propagator_(registry, {.planner = options.planner, .strict = options.strict}),
      has_user_strategies_(
          std::ranges::any_of(registry.users_ops(), [](const Op* op) { return has_user_strategy(*op); })) {}

ScenarioResult ScenarioRunner::run(const Scenario& scenario) { return run(scenario, *single_process_transport()); }

ScenarioResult ScenarioRunner::run(const Scenario& scenario, Transport& team) {
  const auto started = std::chrono::steady_clock::now();
  ScenarioResult result{.name = scenario.name, .source = scenario.source, .mesh = scenario.mesh};
  std::optional<Propagator> own_propagator;
  if (scenario.own_registry) own_propagator.emplace(*scenario.own_registry, propagator_.options());
  const auto invalid = [&](std::string error) {
    result.status = Status::invalid;
    result.error = std::move(error);
  };
  try {
    Propagator& propagator = own_propagator ? *own_propagator : propagator_;
    if (scenario.by_hand) {
      by_hand::run(scenario, options_, propagator, team, result);
    } else {
      Run(scenario, options_, propagator, team, has_user_strategies_ || options_.schedule.has_value(), result)
          .execute();
    }
  } catch (const RunFailed& failed) {
    result.failure = failed.failure();
  } catch (const InvalidAt& error) {
    invalid(error.what());
    result.failing_file_line = error.line();
  } catch (const Error& error) {
    invalid(error.what());
  } catch (const std::bad_alloc&) {
    invalid("the run is past the memory that the system allows this process");
  } catch (const std::exception& error) {
    invalid(fmt::format("a kernel or a rule threw: {}", error.what()));
    result.exception = std::current_exception();
  } catch (...) {
    invalid("a kernel or a rule threw an exception of an unknown type");
    result.exception = std::current_exception();
  }
  if (result.status != Status::invalid && !ends_as_expected(scenario.expect.failure, result.failure))
    result.status = Status::fail;
  locate_failure(scenario, result);
  const bool overflowed = result.status == Status::fail && result.failure->cause == FailureCause::overflow;
  if (const std::optional<Scenario> plain = overflowed ? with_plain_pieces(scenario, options_.seed) : std::nullopt) {
    const int line = result.failure->line;
    result = run(*plain, team);
    if (!result.failure || result.failure->line > line) {
      result.unchecked.push_back(
          {fmt::format("line {} and later", line),
           "inputs split into pieces of both signs overflow there, so it ran on pieces that hide wrong rules"});
    }
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  return result;
}

}  // namespace shardsim
