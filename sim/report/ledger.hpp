#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/report/baseline.hpp"
#include "sim/report/exit_status.hpp"
#include "sim/runtime/unchecked.hpp"

namespace shardsim {

/// The outcome of one scenario, rule file or op, as JUnit files and baselines see it.
struct Row {
  enum class Status : uint8_t { pass, fail, invalid, untested };

  std::string name;
  /// Empty for an op.
  std::string file = {};
  int line = 0;
  Status status = Status::pass;
  /// What is wrong, in words that stay the same from run to run: a failure's kind, each refuted rule.
  /// A failing row is known to a baseline if all of these are.
  std::vector<std::string> findings = {};
  /// One sentence, and the whole report.
  std::string message = {};
  std::string details = {};
  double seconds = 0;
  std::vector<Unchecked> unchecked = {};
};

std::string_view to_string(Row::Status status);

/// Paths; empty where the file is not wanted.
struct LedgerFiles {
  std::string junit = {};
  std::string baseline = {};
  std::string write_baseline = {};
};

/// Collects a command's rows, and turns them into files, a summary and the exit status.
class Ledger {
 public:
  /// `command` names the JUnit suite, and `noun` a row: `run` and `scenario`.
  /// Rejects a bad baseline and files that cannot be written.
  Ledger(std::string command, std::string noun, LedgerFiles files);

  /// Whether the row fails, but only in ways that the baseline lists.
  bool is_known(const Row& row) const;
  void add(Row row) { rows_.push_back(std::move(row)); }

  struct Closing {
    int exit_status = kExitPassed;
    /// Lines for a person: the counts, and how the findings compare with the baseline.
    std::string summary;
    /// Why files could not be written. One such file does not stop the others.
    std::vector<std::string> errors = {};
  };
  /// Writes the files. No row at all, an invalid one or an error gives `kExitBadInput`. A failure that is not
  /// known gives `kExitFailed`, and so do rows that are all untested.
  Closing close() const;

 private:
  std::string compare_with_baseline() const;
  std::string junit_xml() const;

  std::string command_;
  std::string noun_;
  LedgerFiles files_;
  /// Sorted.
  std::vector<BaselineEntry> known_;
  std::vector<Row> rows_;
};

}  // namespace shardsim
