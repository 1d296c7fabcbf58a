#include "ops/decomposed/families.hpp"
#include "ops/families.hpp"

namespace shardsim::ops {

void register_decomposed(Registry& registry) {
  decomposed::register_activations(registry);
  decomposed::register_statistics(registry);
  decomposed::register_losses(registry);
  decomposed::register_sum_of_products(registry);
  decomposed::register_products(registry);
  decomposed::register_einsum(registry);
  decomposed::register_attention(registry);
}

}  // namespace shardsim::ops
