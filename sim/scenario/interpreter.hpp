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
  explicit Interpreter(Tracer& tracer) : tracer_(tracer) {}

  void bind(const std::string& name, Value value);
  /// Null if the name is not bound.
  const Value* find(const std::string& name) const;
  void forget(const std::string& name);

  /// Evaluates the statement and binds its targets. Refuses an unbound name and a wrong count of targets.
  void execute(const Statement& statement);

  /// Evaluates an expression. Its tensors that no name holds are the caller's to release.
  Value evaluate(const Expression& expression);

 private:
  Value evaluate(const Expression& expression, std::vector<TensorRef>& temporaries);
  void hold(const Value& value);
  void let_go(TensorRef tensor);

  Tracer& tracer_;
  std::unordered_map<std::string, Value> names_;
  /// How many names hold each tensor.
  std::unordered_map<int, int> holders_;
};

/// For each line, the names that no later line reads, those in `kept` aside.
std::vector<std::vector<std::string>> last_uses(const Program& program, const std::vector<std::string>& kept);

}  // namespace shardsim
