#include "sim/verify/rank_program.hpp"

#include <algorithm>
#include <map>

#include "sim/runtime/refusal.hpp"
#include "sim/verify/given_rules.hpp"
#include "sim/verify/rank_inputs.hpp"

namespace shardsim {
namespace {

std::vector<std::string> expected_names(const Scenario& scenario) {
  std::vector<std::string> names;
  for (const ExpectedTensor& expected : scenario.expect.tensors) names.push_back(expected.name);
  return names;
}

std::vector<std::string> targets_of(const Line& line) {
  std::vector<std::string> names = line.statement.targets;
  if (line.otherwise) names.insert(names.end(), line.otherwise->targets.begin(), line.otherwise->targets.end());
  return names;
}

std::vector<std::string> mentioned_names(const Line& line) {
  std::vector<std::string> names = targets_of(line);
  collect_names(line.statement.value, names);
  if (line.otherwise) collect_names(line.otherwise->value, names);
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

/// Calls `visit` with each item of a value that is no list.
void for_each_item(const Value& value, FunctionRef<void(const Value&)> visit) {
  if (!value.is_list()) return visit(value);
  for (const Value& item : value.items()) for_each_item(item, visit);
}

Value with_ids(const Value& value, const Dispatcher& dispatcher) {
  if (value.is_tensor()) return TensorRef{dispatcher.held(value.tensor()).id};
  if (!value.is_list()) return value;
  Values items;
  for (const Value& item : value.items()) items.push_back(with_ids(item, dispatcher));
  return Value::list(std::move(items));
}

}  // namespace

const Statement* majority_statement(const Line& line, int world_size) {
  if (!line.condition) return &line.statement;
  int with_rank_zero = 0;
  int dissenter = 0;
  for (int rank = 0; rank < world_size; ++rank) {
    const bool alike = line.condition->holds(rank) == line.condition->holds(0);
    with_rank_zero += alike ? 1 : 0;
    if (!alike) dissenter = rank;
  }
  return line.statement_for(2 * with_rank_zero >= world_size ? 0 : dissenter);
}

uint64_t random_key_of(uint64_t seed, int line) { return mix(~seed, static_cast<uint64_t>(line)); }

std::vector<std::vector<int>> form_cohorts(const Scenario& scenario, const std::vector<int>& ranks) {
  std::vector<const RankCondition*> conditions;
  for (const Line& line : scenario.program) {
    if (line.condition) conditions.push_back(&*line.condition);
  }
  if (conditions.empty() && scenario.faults.empty()) return {ranks};
  std::map<std::vector<bool>, size_t> positions;
  std::vector<std::vector<int>> cohorts;
  for (const int rank : ranks) {
    std::vector<bool> behaviour;
    for (const RankCondition* condition : conditions) behaviour.push_back(condition->holds(rank));
    for (const Fault& fault : scenario.faults) behaviour.push_back(fault.rank == rank);
    const auto [position, is_new] = positions.try_emplace(std::move(behaviour), cohorts.size());
    if (is_new) cohorts.emplace_back();
    cohorts[position->second].push_back(rank);
  }
  return cohorts;
}

RankProgram::RankProgram(const Scenario& scenario, uint64_t seed, Runtime& runtime, Cohort* cohort)
    : scenario_(scenario),
      seed_(seed),
      cohort_(cohort),
      dispatcher_(runtime, cohort),
      interpreter_(dispatcher_),
      has_branches_(std::any_of(scenario.program.begin(), scenario.program.end(),
                                [](const Line& line) { return line.condition.has_value(); })),
      is_read_(results_read(scenario.program)) {
  // A rank that skips a line still shows what it holds under that line's names, so with branches nothing is dropped.
  if (!has_branches_) last_uses_ = last_uses(scenario.program, expected_names(scenario));
}

void RankProgram::keep_inputs_and_unread_results() {
  std::vector<std::string> inputs;
  for (const TensorInput& input : scenario_.tensors) inputs.push_back(input.name);
  last_uses_ = last_uses(scenario_.program, inputs);
  for (size_t index = 0; index < last_uses_.size(); ++index) {
    for (const std::string& target : targets_of(scenario_.program[index])) std::erase(last_uses_[index], target);
  }
}

void RankProgram::collect_steps(LineReport& report) {
  Executor& executor = dispatcher_.executor();
  report.line = executor.site().line;
  if (cohort_ != nullptr) report.ranks = cohort_->ranks();
  if (!executor.records_steps()) return;
  if (report.steps.empty()) {
    report.steps = executor.take_steps();
  } else {
    for (Step& step : executor.take_steps()) report.steps.push_back(std::move(step));
  }
  if (scenario_.own_registry && cohort_ != nullptr && gives_rules(scenario_))
    cohort_->off_fiber([&] { report.rules_used = rules_used_by(*scenario_.own_registry, report.steps); });
  for (const int id : executor.take_released()) report.released.push_back(id);
}

std::vector<std::pair<std::string, Value>> RankProgram::bindings(const std::vector<std::string>& names) const {
  std::vector<std::pair<std::string, Value>> bound;
  for (const std::string& name : names) {
    if (const Value* value = interpreter_.find(name)) bound.emplace_back(name, with_ids(*value, dispatcher_));
  }
  return bound;
}

LineReport RankProgram::make_inputs() {
  dispatcher_.begin({}, 0);
  LineReport report;
  for (const TensorInput& input : scenario_.tensors) {
    const TensorRef tensor =
        dispatcher_.add_input(input.spec, input.name, [&] { return input_pieces(input, seed_, cohort_->ranks()); });
    interpreter_.bind(input.name, tensor);
    report.after.emplace_back(input.name, with_ids(tensor, dispatcher_));
    if (keeps_results_) results_.emplace_back(input.name, input.spec);
  }
  collect_steps(report);
  return report;
}

void RankProgram::simulate_stops(const Line& line) const {
  for (const Fault& fault : scenario_.faults) {
    if (fault.kind == Fault::Kind::corrupt || fault.line != line.number || fault.rank != cohort_->ranks().front())
      continue;
    throw RunFailed(simulated_stop(fault));
  }
}

void RankProgram::show(const DistributedTensor& tensor, const std::string& name) {
  dispatcher_.executor().record({.kind = Step::Kind::show, .outputs = {snapshot_of(tensor)}, .name = name});
}

void RankProgram::simulate_corruption(const Line& line, const Statement* statement, LineReport& report) {
  const auto strikes = [&](const Fault& fault) {
    return fault.kind == Fault::Kind::corrupt && fault.line == line.number;
  };
  if (statement == nullptr || std::none_of(scenario_.faults.begin(), scenario_.faults.end(), strikes)) return;
  const bool is_victim = std::any_of(scenario_.faults.begin(), scenario_.faults.end(),
                                     [&](const Fault& f) { return strikes(f) && f.rank == cohort_->ranks().front(); });
  // The result is the first tensor that the line binds; if it binds none, the last that it computes.
  std::vector<TensorRef> bound;
  for (const std::string& name : statement->targets) collect_tensors(*interpreter_.find(name), bound);
  if (!bound.empty()) {
    DistributedTensor& result = dispatcher_.read(bound[0]);
    if (is_victim && result.pieces[0].numel() > 0)
      result.pieces[0] = corrupted(result.pieces[0], result.spec.placements);
    show(result, result.label);
    return;
  }
  const auto computes = [](const Step& step) { return !step.outputs.empty() && step.outputs[0].spec.meta.defined(); };
  const auto last = std::find_if(report.steps.rbegin(), report.steps.rend(), computes);
  if (!is_victim || last == report.steps.rend() || last->outputs[0].pieces[0].numel() == 0) return;
  last->outputs[0].pieces[0] = corrupted(last->outputs[0].pieces[0], last->outputs[0].spec.placements);
  if (!line.condition) return;
  // On a line with branches the judge looks at names, so the change must reach the tensor that was written.
  const auto final_step = std::find_if(report.steps.rbegin(), report.steps.rend(),
                                       [](const Step& step) { return step.kind != Step::Kind::leave; });
  for (const std::string& name : mentioned_names(line)) {
    const Value* value = interpreter_.find(name);
    if (value == nullptr || !value->is_tensor() || final_step->kind != Step::Kind::write) continue;
    DistributedTensor& tensor = dispatcher_.held(value->tensor());
    if (tensor.id == final_step->inputs[0] && !tensor.view) tensor.pieces[0] = last->outputs[0].pieces[0];
  }
}

void RankProgram::execute(const Statement& statement, bool is_read, LineReport& report) {
  try {
    interpreter_.execute_in_program(statement, is_read);
  } catch (const RunFailed& failed) {
    report.cause = failed.failure();
    report.kernel_failed = failed.failure().kind == FailureKind::refused;
    return;
  } catch (const Refusal& refusal) {
    report.cause = failure_of(refusal, dispatcher_.executor().site().line,
                              cohort_ != nullptr ? cohort_->ranks() : std::vector<int>());
    return;
  }
  for (const std::string& name : statement.targets) {
    int position = 0;
    const Value& value = *interpreter_.find(name);
    for_each_item(value, [&](const Value& item) {
      if (item.is_tensor())
        dispatcher_.held(item.tensor()).label = value.is_list() ? fmt::format("{}[{}]", name, position++) : name;
      if (item.is_number()) number_dtypes_[name] = dispatcher_.number_dtype();
    });
  }
}

void RankProgram::note_results(const Statement& statement, const LineReport& report) {
  std::vector<std::string> names = statement.targets;
  const size_t targets = names.size();
  collect_names(statement.value, names);
  for (size_t i = 0; i < names.size(); ++i) {
    const Value* value = interpreter_.find(names[i]);
    if (value == nullptr) continue;
    for_each_item(*value, [&](const Value& item) {
      if (!item.is_tensor()) return;
      const DistributedTensor& tensor = dispatcher_.held(item.tensor());
      const auto writes_it = [&](const Step& step) {
        return step.kind == Step::Kind::write && step.inputs[0] == tensor.id;
      };
      if (i < targets || (targets == 0 && std::any_of(report.steps.begin(), report.steps.end(), writes_it))) {
        results_.emplace_back(value->is_list() ? tensor.label : names[i], tensor.spec);
      }
    });
  }
}

Sighting RankProgram::sight(const std::string& name, bool is_target) {
  Sighting sighting{.name = name};
  const Value* value = interpreter_.find(name);
  if (value == nullptr) return {name, "not bound"};
  for_each_item(*value, [&](const Value& item) {
    if (!sighting.metadata.empty()) sighting.metadata += ", ";
    if (item.is_tensor()) {
      const DistributedTensor& tensor = dispatcher_.held(item.tensor());
      const bool shows_base = tensor.view && (!is_target || tensor.is_stale());
      sighting.metadata += to_string(tensor.spec) + (shows_base ? ", a view of " + to_string(tensor.base().spec) : "");
      sighting.shown.push_back(snapshot_of(shows_base ? tensor.base() : tensor));
      sighting.shows_base.push_back(shows_base);
    } else if (item.is_number()) {
      const Mesh& mesh = scenario_.mesh;
      const Tensor number = Tensor::full({}, item.number(), item.number().dtype());
      sighting.metadata += fmt::format("a number of type {}", to_string(number.dtype()));
      sighting.shown.push_back(
          {-1, {number.as_meta(), mesh, replicated(mesh)}, Tensors(cohort_->ranks().size(), number)});
      sighting.shows_base.push_back(false);
    } else {
      sighting.metadata += to_string(item);
    }
  });
  return sighting;
}

LineReport RankProgram::run_line(size_t index) {
  const Line& line = scenario_.program[index];
  // Names go only now, so that the judge still had them for the line before.
  if (index > 0 && !last_uses_.empty()) {
    for (const std::string& name : last_uses_[index - 1]) interpreter_.forget(name);
  }
  dispatcher_.begin({.line = line.number}, random_key_of(seed_, line.number), line.condition.has_value());
  if (cohort_ != nullptr) simulate_stops(line);
  const Statement* statement = cohort_ != nullptr ? line.statement_for(cohort_->ranks().front())
                                                  : majority_statement(line, scenario_.mesh.world_size());
  const bool shows_names = has_branches_ && cohort_ != nullptr;
  const std::vector<std::string> names = shows_names ? mentioned_names(line) : line.statement.targets;

  LineReport report;
  results_.clear();
  if (shows_names) report.before = bindings(names);
  if (statement != nullptr) execute(*statement, is_read_[index], report);
  collect_steps(report);
  if (report.cause) return report;
  if (cohort_ != nullptr && !scenario_.faults.empty()) {
    simulate_corruption(line, statement, report);
    collect_steps(report);
  }
  report.after = bindings(names);
  if (keeps_results_ && statement != nullptr) note_results(*statement, report);
  const std::vector<std::string> targets = shows_names ? targets_of(line) : std::vector<std::string>();
  for (size_t i = 0; shows_names && i < names.size(); ++i) {
    report.sightings.push_back(sight(names[i], std::find(targets.begin(), targets.end(), names[i]) != targets.end()));
  }
  return report;
}

LineReport RankProgram::show_expected() {
  dispatcher_.begin({.line = scenario_.program.empty() ? 0 : scenario_.program.back().number}, 0);
  // Looking at a stale view is the harness's doing, not the program's.
  dispatcher_.executor().stop_counting();
  LineReport report;
  for (const ExpectedTensor& expected : scenario_.expect.tensors) {
    const Value* value = interpreter_.find(expected.name);
    if (value != nullptr && value->is_tensor()) show(dispatcher_.read(value->tensor()), expected.name);
  }
  report.after = bindings(expected_names(scenario_));
  collect_steps(report);
  return report;
}

DType RankProgram::number_dtype(const std::string& name) const {
  const auto known = number_dtypes_.find(name);
  return known == number_dtypes_.end() ? DType::float64 : known->second;
}

}  // namespace shardsim
