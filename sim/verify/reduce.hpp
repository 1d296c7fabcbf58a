#pragma once

#include "sim/verify/assemble.hpp"

namespace shardsim {

/// Combines all contributions to one shard of a pending tensor. It shares no code with the
/// collectives, so that it can judge them.
Assembled reduce_contributions(const TensorSpec& spec, const Tensors& contributions);

/// Below this size, a float starts to lose digits.
double smallest_normal(DType dtype);

}  // namespace shardsim
