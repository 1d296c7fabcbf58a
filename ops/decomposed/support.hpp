#pragma once

#include <string>

#include "ops/nn/support.hpp"

namespace shardsim::ops::decomposed {

using nn::narrowed;
using nn::require_dtype;
using nn::require_floating;
using nn::require_shape;
using nn::sample_optional;
using nn::widened;

/// Registers `aten::<signature> -> Tensor` with a decomposition and samples, and nothing else.
void define(Registry& registry, const std::string& signature, Traced (*body)(const TracedCall&),
            Values (*samples)(Sampler&));

/// The promoted dtype of some arguments. Refuses one that is not floating point.
DType floating_result_type(const Call& call, const std::vector<Arg>& operands);
/// An argument in the dtype in which results of `dtype` are computed. `None` stays `None`.
Traced operand(const TracedCall& call, Arg arg, DType dtype);

Traced where(const Traced& condition, const Traced& chosen, const Traced& otherwise);
/// 1 - x
Traced complement(const Traced& x);
/// The calls of `matmul`, without the cost of propagating one more decomposition.
Traced matrix_product(const Traced& a, const Traced& b);

/// `count` floating point tensors of one shape and dtype.
Values sample_alike(Sampler& sampler, int count, const Domain& domain = {});
Values followed_by(Values first, const Values& more);

}  // namespace shardsim::ops::decomposed
