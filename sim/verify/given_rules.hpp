#pragma once

#include <string>
#include <vector>

#include "sim/runtime/step.hpp"
#include "sim/scenario/scenario.hpp"

// Which of a scenario's given rules a run used. A rule is named as in `rule 'S(0) -> S(0)' of aten.neg.default`.

namespace shardsim {

/// The given rules by which the ranks ran a step. Of an op whose strategy is derived from its decomposition, those
/// of all the ops inside.
std::vector<std::string> rules_behind(const Registry& registry, const Step& step);

/// Those behind any of the steps, each once.
std::vector<std::string> rules_used_by(const Registry& registry, const std::vector<Step>& steps);

bool gives_rules(const Scenario& scenario);

/// All that the scenario gives, but for those that are always implied.
std::vector<std::string> given_rule_names(const Scenario& scenario);

}  // namespace shardsim
