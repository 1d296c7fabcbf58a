#pragma once

#include "propagator/call.hpp"

namespace shardsim::ops::nn {

/// The dim of `input` at which `normalized_shape` starts. Refuses a shape that does not end `input`'s,
/// and a `weight` or `bias` of another shape.
int first_normalized_dim(const Call& call);

}  // namespace shardsim::ops::nn
