#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/report/ledger.hpp"
#include "sim/scenario/records.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

struct Outcome;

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
  /// The words that start the command which repeats a failure, and those that follow the file. With no
  /// command the flags are a Python call's keywords.
  std::vector<std::string> command = {"shardsim", "run"};
  std::vector<std::string> flags = {};
  /// How many records there are, for the progress bar.
  int64_t records = 0;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();

  /// Where there is no room for the summary on standard output, it goes to standard error: `always`, or else only if
  /// it tells of bad input, a baseline or a file. With `if_needed` there is never room, and otherwise not with `json`.
  enum class Summary : uint8_t { always, unless_json, if_needed };
  /// A file for the scenarios that the outcomes bring, and the summary's last line in either case.
  struct Emit {
    std::string path = {};
    std::string if_written = {};
    std::string if_empty = {};
  };

  /// The command, and what the summary calls one of its rows.
  std::string name = "run";
  std::string noun = "scenario";
  Summary summary = Summary::unless_json;
  /// A blank line parts the rows' texts.
  bool spaced = false;
  /// A row that leaves something unchecked fails.
  bool fail_unchecked = false;
  /// Files that no report may replace.
  std::vector<std::string> inputs = {};
  Emit emit = {};
  /// Stand for standard output and standard error, if given.
  std::function<void(std::string_view)> out = {};
  std::function<void(std::string_view)> error = {};
  /// Gets each outcome as it is reported, and whether the baseline lists its failure.
  std::function<void(const Outcome&, bool known)> collect = {};
  /// What is known to be unchecked in a row besides what its own work finds, as in an exported model.
  std::function<std::vector<Unchecked>(const Row&)> also_unchecked = {};
};

/// Rejects a bad baseline and files that cannot be written.
std::unique_ptr<Reporter> make_reporter(ReportOptions options);

/// The result that stands for an invalid document.
ScenarioResult invalid_result(const Document& document);

}  // namespace shardsim
