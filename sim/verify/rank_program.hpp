#pragma once

#include <string>
#include <vector>

#include "sim/runtime/dispatcher.hpp"
#include "sim/scenario/interpreter.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/verify/line_report.hpp"

namespace shardsim {

/// A scenario as one cohort runs it, a line at a time. Without a cohort it runs on metadata, and
/// takes the branches that most ranks take.
class RankProgram {
 public:
  RankProgram(const Scenario& scenario, uint64_t seed, Runtime& runtime, Cohort* cohort);

  /// Line 0.
  LineReport make_inputs();
  /// The line at `index` of the program. A refusal ends it early, with the report's `cause`.
  /// A simulated crash or stall throws RunFailed.
  LineReport run_line(size_t index);
  /// Shows the tensors that `expect` names, as they stand at the end.
  LineReport show_expected();

  Dispatcher& dispatcher() { return dispatcher_; }
  /// The dtype of the tensor from which the number under `name` came.
  DType number_dtype(const std::string& name) const;
  /// The tensors that the latest line bound or wrote, if asked for beforehand.
  void keep_results() { keeps_results_ = true; }
  const std::vector<std::pair<std::string, TensorSpec>>& results() const { return results_; }
  /// For counting memory: inputs, and results that nothing reads, live to the end, and other tensors to their last use.
  void keep_inputs_and_unread_results();

 private:
  void execute(const Statement& statement, bool is_read, LineReport& report);
  void simulate_stops(const Line& line) const;
  void simulate_corruption(const Line& line, const Statement* statement, LineReport& report);
  void note_results(const Statement& statement, const LineReport& report);
  void show(const DistributedTensor& tensor, const std::string& name);
  Sighting sight(const std::string& name, bool is_target);
  std::vector<std::pair<std::string, Value>> bindings(const std::vector<std::string>& names) const;
  void collect_steps(LineReport& report);

  const Scenario& scenario_;
  uint64_t seed_;
  Cohort* cohort_;
  Dispatcher dispatcher_;
  Interpreter interpreter_;
  bool has_branches_;
  std::vector<std::vector<std::string>> last_uses_;
  /// For each line, whether a later one reads what it binds.
  std::vector<bool> is_read_;
  std::unordered_map<std::string, DType> number_dtypes_;
  bool keeps_results_ = false;
  std::vector<std::pair<std::string, TensorSpec>> results_;
};

/// The branch that most ranks take; on a tie, rank 0's. Null if they skip the line.
const Statement* majority_statement(const Line& line, int world_size);

/// The key from which a line's random ops draw.
uint64_t random_key_of(uint64_t seed, int line);

/// Groups ranks that behave alike throughout the scenario.
std::vector<std::vector<int>> form_cohorts(const Scenario& scenario, const std::vector<int>& ranks);

}  // namespace shardsim
