#pragma once

#include <string>

#include "sim/checker/check.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// A scenario of one line that makes the counterexample's call on its pieces.
Scenario replay_of(const Counterexample& counterexample, const std::string& name);

/// Whether a program failed for values that its tensors cannot hold, which no strategy could mend: a
/// negative one written to a `_NormP` tensor, or a pending value whose pieces overflowed.
bool ran_out_of_range(const Failure& failure);

}  // namespace shardsim
