#include "ops/math/groups.hpp"

#include "ops/families.hpp"

namespace shardsim::ops {

void register_math(Registry& registry) {
  math::register_arithmetic(registry);
  math::register_functions(registry);
  math::register_comparisons(registry);
  math::register_activations(registry);
  math::register_sums(registry);
  math::register_statistics(registry);
  math::register_extremes(registry);
  math::register_sequences(registry);
  math::register_products(registry);
  math::register_special_products(registry);
  math::register_medians(registry);
  math::register_complex(registry);
}

}  // namespace shardsim::ops
