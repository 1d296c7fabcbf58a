#include "sim/verify/by_hand/hand_run.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "sim/verify/by_hand/final_checks.hpp"
#include "sim/verify/expectations.hpp"
#include "sim/verify/given_rules.hpp"
#include "sim/verify/memory_guard.hpp"

namespace shardsim::by_hand {
namespace {

/// The names that are looked at in the end.
std::vector<std::string> checked_names(const Scenario& scenario) {
  std::vector<std::string> names = compared_names(scenario);
  for (const ExpectedTensor& expected : scenario.expect.tensors) names.push_back(expected.name);
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool has_local_tensors(const HandProgram& program) {
  return std::any_of(program.code.begin(), program.code.end(), [](const Instruction& call) {
    return call.kind == Instruction::Kind::from_local ||
           (call.kind == Instruction::Kind::builtin && call.builtin >= Builtin::to_local &&
            call.builtin != Builtin::barrier);
  });
}

/// Process 0 hosts the judge and the reference.
class HandRun {
 public:
  HandRun(const Scenario& scenario, const RunOptions& options, Propagator& propagator, Transport& team,
          ScenarioResult& result)
      : scenario_(scenario),
        options_(options),
        team_(team),
        result_(result),
        runtime_{.propagator = propagator,
                 .mesh = scenario.mesh,
                 .strict = options.strict,
                 .records_steps = true,
                 .observer = options.observer},
        memory_(scenario, runtime_, options.memory_limit),
        scheduler_(team, {scenario.mesh.world_size(), std::nullopt, options.observer}),
        judge_(propagator.registry(), options.seed),
        names_(checked_names(scenario)) {
    runtime_.check_memory = [this](int64_t bytes) { memory_.grant((shared_bytes_ = bytes) + local_bytes_); };
    judge_.learn(scenario);
  }

  void execute() {
    scheduler_.run(
        {scheduler_.hosted_ranks()}, [&](Cohort& cohort) { run_ranks(cohort); }, [&] { (*joint_work_)(); });
  }

 private:
  void run_ranks(Cohort& cohort) {
    cohort_ = &cohort;
    Driver::Options options{
        .seed = options_.seed,
        .schedule = options_.schedule,
        .kept = names_,
        .judge = [this](LineReport report) { judge(std::move(report)); },
        .check_memory = [this](int64_t bytes) { memory_.grant(shared_bytes_ + (local_bytes_ = bytes)); }};
    if (options_.trace) trace(options);
    Driver driver(scenario_, runtime_, &cohort, team_, std::move(options));
    driver_ = &driver;
    try {
      driver.make_inputs();
      if (scenario_.reference) together({}, [&] { run_the_reference(); });
      driver.run();
    } catch (...) {
      note_progress();
      throw;
    }
    note_progress();
    together({}, [&] { check_results(); });
  }

  /// Runs `work` on all processes. If it throws on one, the run ends on all.
  void together(const std::optional<Failure>& cause, FunctionRef<void()> work) {
    joint_work_ = &work;
    const int line = cause ? cause->line : 0;
    cohort_->checkpoint(0, cause);
    cohort_->agree({scenario_.mesh, 0, line, [] { return std::string("waits for the judge"); }});
  }

  void judge(LineReport own) {
    const std::optional<Failure> cause = own.cause;
    if (scenario_.own_registry) own.rules_used = rules_used_by(*scenario_.own_registry, own.steps);
    std::vector<LineReport> reports;
    reports.push_back(std::move(own));
    together(cause, [&] {
      if (team_.processes() > 1) {
        hash_steps(reports[0]);
        for (const Bytes& message : team_.gather(team_.process() == 0 ? Bytes() : pack_reports(reports)))
          unpack_reports(message, reports);
      }
      if (team_.process() != 0) return;
      try {
        judge_.verify(nullptr, reports);
      } catch (const RunFailed& failed) {
        throw RunFailed(with_cause(failed.failure(), reports));
      }
    });
  }

  /// Where the claim of a `from_local` is false, the reference may tell why.
  Failure with_cause(Failure failure, const std::vector<LineReport>& reports) const {
    const std::vector<Step>& steps = reports[0].steps;
    if (failure.line == 0 || steps.size() != 1 || steps[0].kind != Step::Kind::input) return failure;
    const auto wanted = reference_.find(steps[0].name);
    if (wanted == reference_.end()) return failure;
    const Tensors pieces = collect_pieces(steps[0].outputs[0].spec, reports, [](const LineReport& r) -> const Tensors& {
      return r.steps[0].outputs[0].pieces;
    });
    if (const std::string cause = cause_of_false_claim(wanted->second, steps[0].outputs[0].spec, pieces);
        !cause.empty())
      failure.message += fmt::format("; {} {}", steps[0].name, cause);
    return failure;
  }

  void run_the_reference() {
    if (team_.process() != 0) return;
    Tensors inputs;
    for (int input = 0; input < std::ssize(scenario_.tensors); ++input)
      inputs.push_back(judge_.value(driver_->dispatcher().held({input}).id));
    reference_ = run_reference(
        scenario_, runtime_.propagator.registry(), inputs, options_.seed,
        [this](int64_t bytes) { memory_.grant(shared_bytes_ + bytes); }, [&] { show_life(); });
  }

  void show_life() const {
    if (options_.observer != nullptr) options_.observer->reached(cohort_->ranks(), {});
  }

  void check_results() {
    const HandProgram& program = *scenario_.by_hand;
    const std::vector<Bytes> messages =
        team_.gather(team_.process() == 0 ? Bytes() : pack_holdings(*driver_, program, names_));
    if (team_.process() != 0) return;
    for (Unchecked& rule : judge_.unused_rules()) result_.unchecked.push_back(std::move(rule));
    if (!scenario_.reference && scenario_.expect.tensors.empty() && has_local_tensors(program))
      result_.unchecked.push_back({"the values of local tensors", "there is no 'reference' to compare them with"});
    if (options_.drift) result_.unchecked.push_back({"drift", "it is not measured for a program written by hand"});
    const std::vector<Holdings> holdings = read_holdings(*driver_, program, names_, messages, judge_);
    if (scenario_.reference)
      compare_with_reference(scenario_.mesh, holdings, reference_, result_.layouts, result_.unchecked,
                             [&] { show_life(); });
    for (const ExpectedTensor& expected : scenario_.expect.tensors) {
      const auto position = std::lower_bound(names_.begin(), names_.end(), expected.name) - names_.begin();
      const auto wanted = reference_.find(expected.name);
      check_expected(expected, scenario_.mesh, holdings[position],
                     wanted == reference_.end() ? Tensor() : wanted->second.tensor);
    }
    check_max_traffic(scenario_.expect, result_.traffic, program.lines.empty() ? 0 : program.lines.back().number);
  }

  LineTrace& trace_of(const Line& line) {
    return traces_.try_emplace(line.number, LineTrace{line.number, line.text, {}, {}}).first->second;
  }

  /// A line shows what it did the first time.
  void trace(Driver::Options& options) {
    LineTrace& inputs = traces_[0];
    for (const TensorInput& input : scenario_.tensors) inputs.results.emplace_back(input.name, input.spec);
    options.on_shared_call = [this](const Line& line, const SharedTensors::Outcome& outcome) {
      if (!traced_calls_.insert(outcome.request.position).second) return;
      for (const auto& plan : outcome.plans) trace_of(line).plans.push_back(*plan);
    };
    options.on_statement = [this](int /*rank*/, const Machine& machine) {
      if (!traced_calls_.insert(machine.position()).second) return;
      trace_of(machine.line()).results = driver_->bound_tensors(machine).distributed;
    };
  }

  void note_progress() {
    result_.unchecked = judge_.unchecked();
    result_.traffic = driver_->traffic();
    result_.collectives = driver_->collectives();
    if (!options_.trace) return;
    const HandProgram& program = *scenario_.by_hand;
    for (const Line& line : program.lines) trace_of(line);
    for (const auto& [position, tally] : driver_->tallies()) {
      const Instruction& call = program.code[position];
      if (call.kind != Instruction::Kind::builtin) continue;
      trace_of(program.lines[call.line]).explicit_calls.emplace_back(tally.call).name = call.name;
    }
    for (auto& [number, line] : traces_) result_.lines.push_back(std::move(line));
  }

  const Scenario& scenario_;
  const RunOptions& options_;
  Transport& team_;
  ScenarioResult& result_;
  Runtime runtime_;
  MemoryGuard memory_;
  Scheduler scheduler_;
  Judge judge_;
  std::vector<std::string> names_;
  ReferenceValues reference_;
  Cohort* cohort_ = nullptr;
  Driver* driver_ = nullptr;
  const FunctionRef<void()>* joint_work_ = nullptr;
  int64_t shared_bytes_ = 0;
  int64_t local_bytes_ = 0;
  std::map<int, LineTrace> traces_;
  std::set<int> traced_calls_;
};

}  // namespace

void run(const Scenario& scenario, const RunOptions& options, Propagator& propagator, Transport& team,
         ScenarioResult& result) {
  HandRun(scenario, options, propagator, team, result).execute();
}

}  // namespace shardsim::by_hand
