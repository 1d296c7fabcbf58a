#pragma once

#include "propagator/registry.hpp"

namespace shardsim::ops::decomposed {

void register_activations(Registry& registry);
void register_statistics(Registry& registry);
void register_losses(Registry& registry);
void register_products(Registry& registry);
void register_einsum(Registry& registry);
void register_attention(Registry& registry);
/// The inner op behind `matmul` and `einsum`.
void register_sum_of_products(Registry& registry);

}  // namespace shardsim::ops::decomposed
