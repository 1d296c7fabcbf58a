#pragma once

#include "propagator/registry.hpp"

namespace shardsim::ops {

/// Element-wise ops, reductions, sorting and matrix products.
void register_math(Registry& registry);
/// Views, copies, factories, indexing and embeddings.
void register_structure(Registry& registry);
/// Softmax, losses, norms, convolution, pooling, optimizers and random ops.
void register_nn(Registry& registry);
/// Ops that have only a decomposition.
void register_decomposed(Registry& registry);
/// Declares the schemas of ATen's in-place, `out=`, functional and foreach relatives.
void declare_relatives(Registry& registry);
/// The same for the ops of the registry's parent, each family when it is first asked for.
void declare_relatives_on_demand(Registry& registry);

}  // namespace shardsim::ops
