#pragma once

#include "propagator/registry.hpp"

// The parts of `register_math`, one for each file.
namespace shardsim::ops::math {

void register_arithmetic(Registry& registry);
void register_functions(Registry& registry);
void register_comparisons(Registry& registry);
void register_activations(Registry& registry);
void register_sums(Registry& registry);
void register_statistics(Registry& registry);
void register_extremes(Registry& registry);
void register_sequences(Registry& registry);
void register_products(Registry& registry);
void register_special_products(Registry& registry);
void register_medians(Registry& registry);
void register_complex(Registry& registry);

}  // namespace shardsim::ops::math
