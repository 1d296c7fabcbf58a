#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "sim/suite/tasks.hpp"

namespace shardsim::cli {

/// The way from a command's paths to its reports, in the program and in Python alike. A command says only what
/// becomes of one record:
///
///     RecordLoop loop(context, "scenario");
///     loop.for_each_record([&](const Record& record) { return outcome_of_record(record, ...); });
///     return loop.run();
class RecordLoop {
 public:
  /// Finds the records. `noun` is what the summary calls a row.
  RecordLoop(const Context& context, std::string noun);

  const std::vector<Record>& records() const { return records_; }
  /// Filled from the flags; a command may change them before it runs.
  SuiteOptions& options() { return options_; }

  void for_each_record(std::function<Outcome(const Record&)> compute);
  void add(Task task) { tasks_.push_back(std::move(task)); }

  // Each gives the exit status.
  int run();
  /// Runs the records as scenarios, each on as many processes as it can use.
  int run_scenarios();

 private:
  std::vector<Record> read_input();

  const Context& context_;
  Monitor monitor_;
  std::vector<Record> records_;
  SuiteOptions options_;
  std::function<Outcome(const Record&)> of_record_;
  std::vector<Task> tasks_;
};

}  // namespace shardsim::cli
