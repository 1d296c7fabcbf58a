#include "sim/scenario/interpreter.hpp"

#include <algorithm>
#include <unordered_set>

namespace shardsim {
namespace {

/// Names may hold lists, and a list of such names would let each line double a value's size.
void check_flat(const Value& item) {
  if (item.is_list()) refuse("a list cannot hold a name that is bound to a list");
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

void Interpreter::execute(const Statement& statement, bool is_read) {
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
  std::unordered_set<std::string> needed(kept.begin(), kept.end());
  std::vector<std::string> read;
  std::vector<std::string> touched;
  for (size_t index = program.size(); index-- > 0;) {
    const Line& line = program[index];
    read.clear();
    touched.clear();
    for (const Statement* statement : statements_of(line)) {
      collect_names(statement->value, read);
      touched.insert(touched.end(), statement->targets.begin(), statement->targets.end());
    }
    touched.insert(touched.end(), read.begin(), read.end());
    for (const std::string& name : touched) {
      if (needed.insert(name).second) unused[index].push_back(name);
    }
    // The value that a name held before this line is dead, unless some ranks skip the line.
    for (const std::string& name : unused[index]) needed.erase(name);
    if (!line.condition) {
      for (const std::string& target : line.statement.targets) needed.erase(target);
    }
    needed.insert(read.begin(), read.end());
  }
  return unused;
}

std::vector<bool> results_read(const Program& program) {
  std::vector<bool> is_read(program.size());
  std::unordered_set<std::string> needed;
  std::vector<std::string> read;
  for (size_t index = program.size(); index-- > 0;) {
    read.clear();
    for (const Statement* statement : statements_of(program[index])) {
      collect_names(statement->value, read);
      for (const std::string& name : statement->targets) is_read[index] = is_read[index] || needed.contains(name);
    }
    if (!program[index].condition) {
      for (const std::string& target : program[index].statement.targets) needed.erase(target);
    }
    needed.insert(read.begin(), read.end());
  }
  return is_read;
}

}  // namespace shardsim
