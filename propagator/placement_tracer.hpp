#pragma once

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

}  // namespace shardsim
