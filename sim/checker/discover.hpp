#pragma once

#include <string>
#include <vector>

#include "sim/checker/check.hpp"
#include "sim/checker/outcome.hpp"

namespace shardsim {

struct Discovery {
  /// The one-axis rules that hold on every example which they fit, each under its weakest condition.
  Rules rules;
  /// Those of them that the op's strategy lacks, and that no stronger one implies.
  Rules missing;
  /// Rules that fail only under a condition which a rule cannot state, each with that condition.
  std::vector<std::pair<Rule, std::string>> nearly;
};

/// Tries `R`, each `S(d)` and `P(sum)`, `P(avg)`, `P(max)`, `P(min)` on every input and result. Rejects
/// a call with too many combinations of those.
Discovery discover(const Registry& registry, const std::vector<Example>& examples, const CheckOptions& options);

// The rows of `shardsim discover`. Their text is a rule file.
Outcome discover_record(const Registry& registry, const Record& record, uint64_t seed, std::string_view filter);
Outcome discover_op(const Registry& registry, const Op& op, uint64_t seed);

}  // namespace shardsim
