#pragma once

#include <optional>
#include <vector>

#include "propagator/propagator.hpp"

namespace shardsim {

/// What a decomposition or an expansion does to placements, found on metadata alone.
struct Trace {
  /// A `None` output has an undefined `meta`.
  std::vector<TensorSpec> outputs;
  /// Of all the redistributions inside.
  Cost cost;
  /// As in `Decision`, for any inner call.
  bool gives_up_placements = false;
  /// Whether some inner rule has that condition.
  bool even = false;
  bool nonempty = false;
};

/// Runs `body` for `call`, whose tensors lie as `inputs`, and propagates each inner call.
/// Throws `DataDependent` if it needs a value.
Trace trace_placements(Propagator& propagator, const Decomposition& body, const Call& call, const Mesh& mesh,
                       const std::vector<Placements>& inputs);

/// Traces the decomposition of `call` under each of several placements. The answer is nothing where an inner
/// call gives up a placement, refuses, or needs a value.
std::vector<std::optional<Trace>> traces_that_keep_placements(Propagator& propagator, const Call& call,
                                                              const Mesh& mesh,
                                                              const std::vector<std::vector<Placements>>& inputs);

}  // namespace shardsim
