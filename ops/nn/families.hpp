#pragma once

#include "propagator/registry.hpp"

namespace shardsim::ops::nn {

void register_softmax(Registry& registry);
void register_nll_loss(Registry& registry);
void register_layer_norm(Registry& registry);
void register_batch_norm(Registry& registry);
void register_group_norm(Registry& registry);
void register_convolution(Registry& registry);
void register_pooling(Registry& registry);
void register_patches(Registry& registry);
void register_fused_attention(Registry& registry);
void register_optimizer(Registry& registry);
void register_random(Registry& registry);
/// The ops behind `completed` and `narrowed`.
void register_inner_ops(Registry& registry);

}  // namespace shardsim::ops::nn
