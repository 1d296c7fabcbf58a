#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sim/checker/check.hpp"

namespace shardsim {

/// A small call of `op`: from its own samples, from its base's for a variant, else guessed from its schema.
/// Nothing if the op refuses what was drawn.
std::optional<Example> draw_example(const Registry& registry, const Op& op, uint64_t key);

/// Up to `count` calls that the op accepts.
std::vector<Example> draw_examples(const Registry& registry, const Op& op, uint64_t key, int count);

/// A small mesh of one to three axes.
Mesh draw_mesh(Random& random);

/// Placements of any kind that the tensor can have. Tensors that a domain restricts are seldom pending.
Placements draw_placements(Random& random, const Tensor& tensor, const Domain& domain, const Mesh& mesh);

}  // namespace shardsim
