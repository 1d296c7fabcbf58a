#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "collectives/transport.hpp"
#include "sim/report/ledger.hpp"
#include "sim/scenario/records.hpp"

namespace shardsim {

/// What became of one rule file, op or random program, ready to print.
struct Outcome {
  Row row;
  /// For `--json`, and for a person. Both are empty for a record that was passed over.
  std::string json = {};
  std::string text = {};
  /// YAML documents that replay its failures.
  std::string scenarios = {};
};

/// Times `work`. An error that it raises, a plugin's too, makes the outcome invalid.
Outcome guarded(const std::string& name, const SourceLocation& source, FunctionRef<void(Outcome&, Node& json)> work);

/// The same for a record that should be a rule file.
Outcome guarded(const Record& record, std::string_view filter,
                FunctionRef<void(const Node& root, Outcome&, Node& json)> work);

/// Computes outcomes 0 to `count - 1` on all threads of all processes, which all make this call. Process 0
/// consumes them in order, and ends the work early by returning false. A terminal shows progress.
/// Tasks of greater `weight` start first, so that no core ends on a long one alone.
void spread_over_job(Transport& job, int64_t count, FunctionRef<Outcome(int64_t)> compute,
                     FunctionRef<bool(Outcome)> consume, const std::function<int(int64_t)>& weight = {});

/// Every line of `text` with `prefix` before it.
std::string indented(std::string_view text, std::string_view prefix);

}  // namespace shardsim
