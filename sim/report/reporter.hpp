#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/report/ledger.hpp"
#include "sim/scenario/records.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// Is fed the results of `run`, by one thread at a time, on the one process that prints.
class Reporter {
 public:
  virtual ~Reporter() = default;

  /// Prints the result at once. `schedule` is the seed of the schedule under which it failed, if any.
  virtual void add(const ScenarioResult& result, std::optional<uint64_t> schedule = {}) = 0;
  /// Counts a result that has been printed already, by a process that could not finish.
  virtual void recall(const ScenarioResult& result) = 0;
  /// Counts a record that was filtered out, or is a rule file.
  virtual void pass_over(Document::State why) = 0;
  /// Prints the summary, writes the files, and returns the exit status.
  virtual int finish() = 0;
};

struct ReportOptions {
  bool json = false;
  LedgerFiles files = {};
  /// The page needs results with `RunOptions::trace`.
  std::string html = {};
  /// The words that start the command which repeats a failure, and those that follow the file.
  std::vector<std::string> command = {"shardsim", "run"};
  std::vector<std::string> flags = {};
  /// How many records there are, for the progress bar.
  int64_t records = 0;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
};

/// Rejects a bad baseline and files that cannot be written.
std::unique_ptr<Reporter> make_reporter(ReportOptions options);

/// The result that stands for an invalid document.
ScenarioResult invalid_result(const Document& document);

}  // namespace shardsim
