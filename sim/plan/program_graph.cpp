#include "sim/plan/program_graph.hpp"

#include <algorithm>
#include <unordered_map>

#include "propagator/arguments.hpp"
#include "propagator/evaluate.hpp"
#include "sim/runtime/dispatcher.hpp"
#include "sim/scenario/interpreter.hpp"

namespace shardsim::planning {
namespace {

using Task = ProgramGraph::Task;
using Use = ProgramGraph::Use;
using Variable = ProgramGraph::Variable;

Expression name_expression(std::string name) {
  Expression expression;
  expression.kind = Expression::Kind::name;
  expression.name = std::move(name);
  return expression;
}

bool is_call(const Expression& expression) {
  return expression.kind == Expression::Kind::call || expression.kind == Expression::Kind::redistribute;
}

/// Gives each call inside `expression` a line of its own.
void lift_calls(Expression& expression, int number, NameSource& names, Program& steps) {
  for (Expression& operand : expression.operands) {
    lift_calls(operand, number, names, steps);
    if (!is_call(operand)) continue;
    Line& line = steps.emplace_back();
    line.number = number;
    line.statement.targets = {names.fresh("step")};
    line.statement.value = std::exchange(operand, name_expression(line.statement.targets.front()));
  }
}

Program one_call_a_line(const Scenario& scenario) {
  NameSource names(scenario);
  Program steps;
  for (Line line : scenario.program) {
    lift_calls(line.statement.value, line.number, names, steps);
    steps.push_back(std::move(line));
  }
  return steps;
}

/// Whether the call's results depend on its line's number.
bool draws(const Call& call) { return call.op().random && !(call.has("dropout_p") && call.real("dropout_p") == 0); }

/// Runs the steps on metadata, and notes what the outermost calls do.
class Recorder : public Dispatcher {
 public:
  Recorder(const Scenario& scenario, Runtime& runtime)
      : Dispatcher(runtime, nullptr), scenario_(scenario), interpreter_(*this) {
    guess_numbers();
    runtime.on_decision = [this](const Query& query, const Decision& decision, int /*depth*/) {
      if (nesting_ > 1) return;
      task_.query = query;
      task_.decision = decision;
    };
  }

  ProgramGraph run() {
    graph_.steps = one_call_a_line(scenario_);
    graph_.program_steps = static_cast<int>(graph_.steps.size());
    for (const TensorInput& input : scenario_.tensors) {
      const TensorRef ref = add_input(input.spec, input.name, [] { return Tensors(); });
      const int variable = add_variable(ref, -1);
      graph_.variables[variable].input = variable;
      graph_.variables[variable].can_be_replaced = false;
      interpreter_.bind(input.name, ref);
    }
    const std::vector<bool> is_read = results_read(graph_.steps);
    for (step_ = 0; step_ < graph_.program_steps; ++step_) run_step(graph_.steps[step_], is_read[step_]);
    mark_results();
    for (const ExpectedTensor& expected : scenario_.expect.tensors) add_expectation(expected);
    mark_rigid_uses();
    return std::move(graph_);
  }

  void foresee(bool is_read) override {
    is_read_ = is_read;
    Dispatcher::foresee(is_read);
  }

  TensorRef redistribute(TensorRef tensor, const Placements& placements) override {
    if (nesting_ > 0) return Dispatcher::redistribute(tensor, placements);
    Task task{.kind = Task::Kind::redistribute, .step = step_, .uses = {use_of(tensor, 0)}, .viewed = {-1}};
    const TensorRef moved = Dispatcher::redistribute(tensor, placements);
    task.target = held(moved).spec.placements;
    task.outputs = {add_variable(moved, -1)};
    graph_.tasks.push_back(std::move(task));
    return moved;
  }

 private:
  /// What is known of a variable's memory.
  struct History {
    int parent = -1;
    int maker = -1;
    /// The count of writes that a view reflects.
    int version = 0;
    /// Of a base: the steps that write to it.
    std::vector<int> writes = {};
  };

  void run_step(const Line& line, bool is_read) {
    begin({.line = line.number}, 0);
    const Statement& statement = line.statement;
    if (statement.value.kind == Expression::Kind::call) find_operands(statement.value);
    const size_t first_new = graph_.variables.size();
    interpreter_.execute_in_program(statement, is_read);
    for (const std::string& target : statement.targets) {
      const Value& value = *interpreter_.find(target);
      if (!value.is_tensor()) continue;
      const auto variable = static_cast<size_t>(variables_.at(value.tensor().id));
      if (variable >= first_new) graph_.variables[variable].name = target;
    }
  }

  /// Binds the call with each name's position in the place of its tensor, to learn which slot it fills.
  void find_operands(const Expression& call) {
    int position = 0;
    Values positional;
    Keywords keywords;
    for (const Expression& operand : call.operands) {
      Value value = tagged(operand, position);
      if (positional.size() + call.keywords.size() < call.operands.size()) {
        positional.push_back(std::move(value));
      } else {
        keywords.emplace_back(call.keywords[keywords.size()], std::move(value));
      }
    }
    Binding binding = registry().bind(call.name, positional, keywords);
    operands_ = assign_slots(binding.arguments);
  }

  Value tagged(const Expression& expression, int& position) const {
    if (expression.kind == Expression::Kind::literal) return expression.literal;
    if (expression.kind == Expression::Kind::name) {
      const Value& value = *interpreter_.find(expression.name);
      const TensorRef tag{value.is_tensor() ? position : -1};
      ++position;
      return map_tensors(value, [&](TensorRef /*tensor*/) { return Value(tag); });
    }
    Values items;
    for (const Expression& item : expression.operands) items.push_back(tagged(item, position));
    return Value::list(std::move(items));
  }

  Refs dispatch(const BaseCall& base, const Refs& refs) override {
    if (nesting_ > 0) return nested([&] { return Dispatcher::dispatch(base, refs); });
    task_ = {.step = step_, .is_read = is_read_};
    for (const int slot : base.slots) task_.uses.push_back(use_of(refs[slot], operands_[slot].id));
    Refs outputs = nested([&] { return Dispatcher::dispatch(base, refs); });

    for (size_t slot = 0; slot < base.slots.size(); ++slot) {
      // The dispatcher completes some pending values before it asks.
      task_.is_frozen |= task_.query.placements[slot] != graph_.variables[task_.uses[slot].variable].spec.placements;
      task_.uses[slot].is_rigid |= !takes_a_copy(base.call, slot);
    }
    task_.outputs.assign(outputs.size(), -1);
    task_.viewed.assign(outputs.size(), -1);
    std::vector<bool> is_new(outputs.size(), !returns_number(base.call.op()));
    for (const BaseCall::Write& write : base.writes) {
      if (!is_none(outputs[write.output])) is_new[write.output] = note_write(base, write, refs, outputs[write.output]);
    }
    for (size_t output = 0; output < outputs.size(); ++output) {
      if (is_new[output] && !is_none(outputs[output])) add_output(output, outputs[output], base, refs);
    }
    if (draws(base.call)) last_draw_ = step_;
    graph_.tasks.push_back(std::move(task_));
    return outputs;
  }

  /// Whether the written tensor becomes another variable, as under an in-place view or when it is resized.
  bool note_write(const BaseCall& base, const BaseCall::Write& write, const Refs& refs, TensorRef output) {
    const TensorRef target = refs[write.slot];
    int use = query_write(base, write, {}).slot;
    if (use < 0) {
      use = static_cast<int>(task_.uses.size());
      task_.uses.push_back(use_of(target, operands_[write.slot].id));
    }
    task_.uses[use].is_rigid = true;
    const auto is_it = [&](const Query::Write& asked) { return asked.output == write.output; };
    if (std::any_of(task_.query.writes.begin(), task_.query.writes.end(), is_it)) task_.written.push_back(use);
    if (base.rebinds) return true;
    const bool is_resized = meta(output).shape() != meta(target).shape();
    task_.is_frozen |= is_resized || task_.written.empty() || task_.written.back() != use;
    return is_resized;
  }

  void add_output(size_t output, TensorRef ref, const BaseCall& base, const Refs& refs) {
    for (size_t slot = base.slots.size(); slot-- > 0;) {
      if (&held(refs[base.slots[slot]]).base() == &held(ref).base()) task_.viewed[output] = static_cast<int>(slot);
    }
    const int viewed = task_.viewed[output];
    const int variable = add_variable(ref, viewed < 0 ? -1 : task_.uses[viewed].variable);
    history_[variable].maker = static_cast<int>(graph_.tasks.size());
    task_.outputs[output] = variable;
  }

  void store(const BaseCall& base, TensorRef output, TensorRef target) override {
    nested([&] {
      if (!is_same(output, target)) Dispatcher::store(base, output, target);
      return Refs();
    });
    if (nesting_ > 0) return;
    const auto made = variables_.find(output.id);
    if (made == variables_.end()) return count_write(variables_.at(target.id));
    const int variable = made->second;
    // Other names may hold the same ref, so nothing can take this tensor's place.
    graph_.variables[variable].spec = held(target).spec;
    graph_.variables[variable].can_be_replaced = false;
    if (!base.rebinds) bases_[held(target).base().id] = variable;
    variables_[target.id] = variable;
  }

  bool is_same(TensorRef output, TensorRef target) const override {
    // All outermost writes must come to `store`, to be counted.
    return nesting_ > 0 && Dispatcher::is_same(output, target);
  }

  Refs nested(FunctionRef<Refs()> work) {
    ++nesting_;
    Refs refs = work();
    --nesting_;
    return refs;
  }

  int add_variable(TensorRef ref, int parent) {
    const int variable = static_cast<int>(graph_.variables.size());
    const auto [base, is_new] = bases_.try_emplace(held(ref).base().id, variable);
    // Two results of one call may share their memory.
    if (!is_new && parent < 0) graph_.variables[base->second].can_be_replaced = false;
    graph_.variables.push_back(
        {.spec = held(ref).spec, .base = base->second, .can_be_replaced = is_new && copies_alike(meta(ref))});
    history_.push_back({.parent = parent});
    history_.back().version = write_count(variable);
    variables_[ref.id] = variable;
    return variable;
  }

  std::vector<int>& writes_of(int variable) { return history_[graph_.variables[variable].base].writes; }
  int write_count(int variable) { return static_cast<int>(writes_of(variable).size()); }

  Use use_of(TensorRef ref, int operand) {
    const int variable = variables_.at(ref.id);
    const int writes = write_count(variable);
    for (int link = variable; history_[link].parent >= 0 && history_[link].version != writes;
         link = history_[link].parent) {
      ++graph_.tasks[history_[link].maker].refreshes;
      history_[link].version = writes;
    }
    return {variable, operand, operand < 0, writes};
  }

  void count_write(int variable) {
    writes_of(variable).push_back(step_);
    for (int link = variable; history_[link].parent >= 0; link = history_[link].parent) {
      ++graph_.tasks[history_[link].maker].write_backs;
      history_[link].version = write_count(variable);
    }
  }

  Tensor meta_of_copy(const Tensor& tensor) {
    const Mesh& mesh = scenario_.mesh;
    const Executor::Ptr source = executor().make_tensor({tensor, mesh, replicated(mesh)});
    return executor().redistribute(*source, replicated(mesh), Executor::Request::checking)->spec.meta;
  }

  bool copies_alike(const Tensor& tensor) { return meta_of_copy(tensor).strides() == tensor.strides(); }

  /// A copy has no gaps or repeats, and strides decide what is a view. So they must not show in the results.
  bool takes_a_copy(const Call& call, size_t slot) {
    if (copies_alike(call.tensors()[slot])) return true;
    const auto aliases = [](const Parameter& result) { return !result.alias.empty(); };
    const std::vector<Parameter>& results = call.op().schema.results;
    if (task_.decision.outputs.empty() || std::any_of(results.begin(), results.end(), aliases)) return false;
    Tensors tensors = call.tensors();
    tensors[slot] = meta_of_copy(tensors[slot]);
    try {
      const Tensors outputs = infer_outputs(registry(), call.with_tensors(std::move(tensors)));
      return std::equal(outputs.begin(), outputs.end(), task_.decision.outputs.begin(), task_.decision.outputs.end(),
                        [](const Tensor& now, const TensorSpec& before) {
                          return !now.defined() || now.strides() == before.meta.strides();
                        });
    } catch (const Refusal&) {
      return false;
    }
  }

  void mark_results() {
    std::vector<bool> is_used(graph_.variables.size());
    for (const Task& task : graph_.tasks) {
      for (const Use& use : task.uses) is_used[use.variable] = true;
    }
    for (size_t index = 0; index < graph_.variables.size(); ++index) {
      Variable& variable = graph_.variables[index];
      const Value* value = is_used[index] ? nullptr : interpreter_.find(variable.name);
      variable.is_result =
          value != nullptr && value->is_tensor() && std::cmp_equal(variables_.at(value->tensor().id), index);
    }
  }

  void add_expectation(const ExpectedTensor& expected) {
    const Value* value = interpreter_.find(expected.name);
    if ((!expected.placements && !expected.locals) || value == nullptr || !value->is_tensor()) return;
    const int variable = variables_.at(value->tensor().id);
    const Variable& found = graph_.variables[variable];
    // An input keeps its placements, and a line that read a stale view would move data.
    const bool is_rigid = found.input >= 0 || (found.base != variable && write_count(variable) > 0);
    graph_.tasks.push_back({.kind = Task::Kind::expectation,
                            .step = static_cast<int>(graph_.steps.size()),
                            .uses = {{variable, 0, is_rigid, write_count(variable)}},
                            .target = expected.placements
                                          ? checked_placements(*expected.placements, found.spec.meta, found.spec.mesh)
                                          : found.spec.placements});
    graph_.steps.emplace_back().statement.value = name_expression(expected.name);
    // A pending value's pieces depend on all that led to it.
    if (expected.locals && has_partial(graph_.tasks.back().target))
      graph_.first_open_step = static_cast<int>(graph_.steps.size());
  }

  void mark_rigid_uses() {
    const auto has_values = [](const ExpectedTensor& expected) { return expected.values.defined() || expected.locals; };
    if (last_draw_ >= 0 && std::any_of(scenario_.expect.tensors.begin(), scenario_.expect.tensors.end(), has_values)) {
      int after = last_draw_;
      while (after < graph_.program_steps && graph_.steps[after].number == graph_.steps[last_draw_].number) ++after;
      graph_.first_open_step = std::max(graph_.first_open_step, after);
    }
    for (Task& task : graph_.tasks) {
      task.is_frozen |= task.kind == Task::Kind::call && task.step < graph_.first_open_step;
      for (size_t index = 0; index < task.uses.size(); ++index) {
        Use& use = task.uses[index];
        const std::vector<int>& writes = writes_of(use.variable);
        const bool is_viewed = std::count(task.viewed.begin(), task.viewed.end(), static_cast<int>(index)) > 0;
        // A view must see later writes, and one element of a list op may write what another reads.
        use.is_rigid |= task.is_frozen || task.step < graph_.first_open_step ||
                        (is_viewed && std::ssize(writes) > use.writes_before) ||
                        std::binary_search(writes.begin(), writes.end(), task.step);
      }
    }
  }

  const Scenario& scenario_;
  Interpreter interpreter_;
  ProgramGraph graph_;
  std::vector<History> history_;
  /// Variables by ref, and bases by the id of their tensor.
  std::unordered_map<int, int> variables_;
  std::unordered_map<int, int> bases_;
  /// For each slot of the current call, as `tagged` marks it.
  Refs operands_;
  Task task_;
  int step_ = 0;
  int nesting_ = 0;
  int last_draw_ = -1;
  bool is_read_ = false;
};

}  // namespace

NameSource::NameSource(const Scenario& scenario) {
  for (const TensorInput& input : scenario.tensors) taken_.insert(input.name);
  for (const Line& line : scenario.program) taken_.insert(line.statement.targets.begin(), line.statement.targets.end());
}

std::string NameSource::fresh(const std::string& stem) {
  while (true) {
    std::string name = fmt::format("{}_{}", stem, ++count_);
    if (taken_.insert(name).second) return name;
  }
}

ProgramGraph trace_graph(const Scenario& scenario, Propagator& propagator) {
  Runtime runtime{.propagator = propagator, .mesh = scenario.mesh};
  return Recorder(scenario, runtime).run();
}

}  // namespace shardsim::planning
