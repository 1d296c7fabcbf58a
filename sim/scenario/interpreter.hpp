#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "propagator/tracer.hpp"
#include "sim/scenario/program.hpp"

namespace shardsim {

/// Runs statements on a tracer, and releases each tensor when no name holds it any more.
class Interpreter {
 public:
  /// Inside a decomposition nothing is released, since its caller owns the tensors.
  enum class Releases : bool { no, yes };

  explicit Interpreter(Tracer& tracer, Releases releases = Releases::yes) : tracer_(tracer), releases_(releases) {}

  void bind(const std::string& name, Value value);
  /// Null if the name is not bound.
  const Value* find(const std::string& name) const;
  void forget(const std::string& name);

  /// Evaluates the statement and binds its targets. Refuses an unbound name and a wrong count of targets.
  void execute(const Statement& statement) { execute_in_program(statement, false); }
  /// `is_read` says that a later statement reads one of them.
  void execute_in_program(const Statement& statement, bool is_read);

 private:
  /// Holds each call's result, and adds it to `results`.
  Value evaluate(const Expression& expression, Values& results, bool is_read = true);
  void hold(const Value& value);
  void let_go(const Value& value);

  Tracer& tracer_;
  Releases releases_;
  std::unordered_map<std::string, Value> names_;
  /// How many names hold each tensor.
  std::unordered_map<int, int> holders_;
};

/// For each line, the names that no later line reads, those in `kept` aside.
std::vector<std::vector<std::string>> last_uses(const Program& program, const std::vector<std::string>& kept);

/// For each line, whether a later one reads a name that it binds.
std::vector<bool> results_read(const Program& program);

}  // namespace shardsim
