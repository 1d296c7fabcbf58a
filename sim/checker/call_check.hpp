#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "sim/checker/evidence.hpp"
#include "sim/checker/strategy_check.hpp"

namespace shardsim {

/// What trying an op's strategy on some of its calls has shown.
struct StrategyFindings {
  using EvidenceByLabel = std::map<std::string, Evidence>;

  EvidenceByLabel rules;
  /// Strategies and whole programs that went wrong with no one rule to blame.
  EvidenceByLabel whole_mesh_faults;
  /// Trials of whole programs under random placements.
  int64_t runs = 0;

  /// Only a few are kept, and none beside a refuted rule, which spoils many combinations.
  bool takes_whole_mesh_faults() const;
  void merge(StrategyFindings later);
};

/// The call that the propagator is asked about on behalf of `example`.
Example lowered(const Example& example);

/// Tries the rules, the cheapest strategies and a whole program for each call of `op`. The result depends
/// on the arguments alone, so batches of calls may be checked side by side.
StrategyFindings check_calls(const Registry& registry, const Op& op, std::span<const Example> examples,
                             const StrategyOptions& options, uint64_t key);

}  // namespace shardsim
