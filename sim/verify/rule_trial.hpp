#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "propagator/propagator.hpp"
#include "sim/verify/step_judge.hpp"

namespace shardsim {

struct TrialInput {
  Tensor value;
  /// Where other values would have served as well, the range that they come from.
  std::optional<Domain::Range> range = {};
};

/// The range that a tensor's elements span; none if there is nothing to vary, or some are not finite.
std::optional<Domain::Range> range_of(const Tensor& tensor);

/// Random values hide a wrong rule, since all shards of a large tensor look alike, and so does rounding to 16 bits.
/// This runs the decision's strategy again at the call's real size: in float32 or wider, and with values that differ
/// from shard to shard. The verdict has no results.
StepVerdict try_strategy(const Registry& registry, const Call& call, const Decision& decision,
                         const std::vector<TrialInput>& inputs, uint64_t key);

}  // namespace shardsim
