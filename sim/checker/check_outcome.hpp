#pragma once

#include <cstdint>
#include <string>

#include "sim/checker/outcome.hpp"
#include "sim/checker/strategy_check.hpp"

// The rows of `shardsim check`.

namespace shardsim {

struct RowOptions {
  uint64_t seed = 0;
  std::string filter = {};
  /// Lists every rule, and not only those that need attention.
  bool verbose = false;
  /// Also makes the scenarios that replay counterexamples.
  bool replays = false;
};

/// Checks a rule file's rules; if it lists none, the strategy that its op has.
Outcome check_record(const Registry& registry, const Record& record, const RowOptions& options);

/// Checks an op's strategy on `calls` samples.
Outcome check_op(const Registry& registry, const Op& op, int calls, const RowOptions& options);

}  // namespace shardsim
