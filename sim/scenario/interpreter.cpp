#include "sim/scenario/interpreter.hpp"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

namespace shardsim {
namespace {

/// Names may hold lists, and a list of such names would let each line double a value's size.
void check_flat(const Value& item) {
  if (item.is_list()) refuse("a list cannot hold a name that is bound to a list");
}

struct Variable {
  std::string_view name;
  /// Whether a later line reads the value that it holds after this one.
  bool is_needed = false;
  /// The line that was last found to end its life.
  size_t last_line = SIZE_MAX;
};
using Variables = std::vector<Variable*>;

/// Calls `visit` with each line's index, and the variables that it binds and reads.
void walk_backwards(const Program& program, const std::vector<std::string>& kept,
                    FunctionRef<void(size_t, const Variables&, const Variables&)> visit) {
  std::unordered_map<std::string_view, Variable> variables(program.size());
  const auto named = [&](std::string_view name) { return &variables.try_emplace(name, Variable{name}).first->second; };
  for (const std::string& name : kept) named(name)->is_needed = true;
  Variables targets;
  Variables read;
  for (size_t index = program.size(); index-- > 0;) {
    targets.clear();
    read.clear();
    for (const Statement* statement : statements_of(program[index])) {
      for (const std::string& name : statement->targets) targets.push_back(named(name));
      for_each_name(statement->value, [&](const std::string& name) { read.push_back(named(name)); });
    }
    visit(index, targets, read);
    // The value that a name held before this line is dead, unless some ranks skip the line.
    if (!program[index].condition) {
      for (Variable* target : targets) target->is_needed = false;
    }
    for (Variable* variable : read) variable->is_needed = true;
  }
}

}  // namespace

void Interpreter::bind(const std::string& name, Value value) {
  hold(value);
  std::swap(names_[name], value);
  let_go(value);
}

const Value* Interpreter::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &found->second;
}

void Interpreter::forget(const std::string& name) {
  if (const auto forgotten = names_.extract(name)) let_go(forgotten.mapped());
}

void Interpreter::execute_in_program(const Statement& statement, bool is_read) {
  Values results;
  const Value value = evaluate(statement.value, results, is_read);
  const std::vector<std::string>& targets = statement.targets;
  hold(value);
  if (statement.unpacks) {
    if (!value.is_list()) refuse("cannot unpack a result that is not a tuple or a list");
    if (value.items().size() != targets.size()) {
      refuse("cannot unpack {} results into {} names", value.items().size(), targets.size());
    }
    for (size_t i = 0; i < targets.size(); ++i) bind(targets[i], value.items()[i]);
  } else if (!targets.empty()) {
    bind(targets[0], value);
  }
  let_go(value);
  for (const Value& result : results) let_go(result);
}

Value Interpreter::evaluate(const Expression& expression, Values& results, bool is_read) {
  if (expression.kind == Expression::Kind::literal) return expression.literal;
  if (expression.kind == Expression::Kind::name) {
    const Value* value = find(expression.name);
    if (value == nullptr) refuse("'{}' is not bound here", expression.name);
    return *value;
  }

  if (expression.kind > Expression::Kind::redistribute) refuse("a program written by hand needs a ScenarioRunner");

  const size_t positional = expression.operands.size() - expression.keywords.size();
  Values operands;
  Keywords keywords;
  operands.reserve(positional);
  for (const Expression& operand : expression.operands) {
    Value value = evaluate(operand, results);
    if (expression.kind == Expression::Kind::list && operand.kind == Expression::Kind::name) check_flat(value);
    if (operands.size() < positional) {
      operands.push_back(std::move(value));
    } else {
      keywords.emplace_back(expression.keywords[keywords.size()], std::move(value));
    }
  }
  if (expression.kind == Expression::Kind::list) return Value::list(std::move(operands));

  if (expression.kind == Expression::Kind::call) {
    tracer_.foresee(is_read);
    results.push_back(tracer_.call(expression.name, operands, keywords));
  } else {
    if (!operands[0].is_tensor()) refuse("redistribute needs a tensor, not {}", to_string(operands[0]));
    results.emplace_back(tracer_.redistribute(operands[0].tensor(), expression.placements));
  }
  hold(results.back());
  return results.back();
}

void Interpreter::hold(const Value& value) {
  if (releases_ == Releases::no) return;
  if (value.is_tensor()) ++holders_[value.tensor().id];
  if (!value.is_list()) return;
  for (const Value& item : value.items()) hold(item);
}

void Interpreter::let_go(const Value& value) {
  if (releases_ == Releases::no) return;
  if (value.is_tensor() && --holders_[value.tensor().id] <= 0) {
    holders_.erase(value.tensor().id);
    tracer_.release(value.tensor());
  }
  if (!value.is_list()) return;
  for (const Value& item : value.items()) let_go(item);
}

std::vector<std::vector<std::string>> last_uses(const Program& program, const std::vector<std::string>& kept) {
  std::vector<std::vector<std::string>> unused(program.size());
  walk_backwards(program, kept, [&](size_t index, const Variables& targets, const Variables& read) {
    for (const Variables* variables : {&targets, &read}) {
      for (Variable* variable : *variables) {
        if (!variable->is_needed && std::exchange(variable->last_line, index) != index)
          unused[index].emplace_back(variable->name);
      }
    }
  });
  return unused;
}

std::vector<bool> results_read(const Program& program) {
  std::vector<bool> is_read(program.size());
  walk_backwards(program, {}, [&](size_t index, const Variables& targets, const Variables& /*read*/) {
    is_read[index] = std::any_of(targets.begin(), targets.end(), [](const Variable* one) { return one->is_needed; });
  });
  return is_read;
}

}  // namespace shardsim
