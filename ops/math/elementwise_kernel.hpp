#pragma once

#include "ops/math/elementwise.hpp"

namespace shardsim::ops::math {

/// The result as a meta tensor. Refuses bad arguments.
Tensor elementwise_meta(const Elementwise& op, const Call& call);
/// The result itself, with the same refusals.
Tensor elementwise_result(const Elementwise& op, const Call& call);

}  // namespace shardsim::ops::math
