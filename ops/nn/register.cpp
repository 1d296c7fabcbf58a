#include "ops/families.hpp"
#include "ops/nn/families.hpp"

namespace shardsim::ops {

void register_nn(Registry& registry) {
  nn::register_inner_ops(registry);
  nn::register_softmax(registry);
  nn::register_nll_loss(registry);
  nn::register_layer_norm(registry);
  nn::register_batch_norm(registry);
  nn::register_group_norm(registry);
  nn::register_convolution(registry);
  nn::register_pooling(registry);
  nn::register_patches(registry);
  nn::register_fused_attention(registry);
  nn::register_optimizer(registry);
  nn::register_random(registry);
}

}  // namespace shardsim::ops
