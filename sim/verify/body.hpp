#pragma once

#include <cstdint>
#include <vector>

#include "propagator/registry.hpp"

// Looks inside an op that is written in terms of others.

namespace shardsim {

/// Whether the op is nothing but its decomposition, and writes to no argument.
bool has_body(const Op& op);

/// The numbers that the call is given, and those that its body passes to other ops.
std::vector<double> constants_in(const Registry& registry, const Call& call);

/// Moves each float that a step reads by up to `size` times itself, as rounding in that step would.
struct Nudge {
  double size = 0;
  uint64_t key = 0;
};

/// In float64.
Tensor nudged(const Tensor& tensor, Nudge nudge);

struct BodyResult {
  Tensors outputs;
  /// Whether a step cast a value to an integer dtype that cannot hold it.
  bool cast_out_of_range = false;
};

/// Runs `body`, which is the op's, with every step in float64, whatever dtypes it names.
BodyResult run_body_in_float64(const Registry& registry, const Call& call, const Decomposition& body, Nudge nudge);

}  // namespace shardsim
