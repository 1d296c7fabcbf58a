#pragma once

#include <optional>

#include "sim/layout/wanted.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

// `pieces` holds one tensor for each rank of the mesh, which is no sub-mesh. Undefined ones stand for ranks that hold
// nothing: they are not compared, and add nothing to a sum. Dtypes are not compared.

/// Whether the pieces are the wanted tensor under these of `R`, `S(d)`, `_S(d, k)`, `P(sum)` and `P(avg)`.
bool lies_as(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces, const Placements& placements);

/// Placements under which `lies_as` holds; of several, those with the fewest pending axes, and `R` before a cut.
/// It settles the axes one by one from the pieces' first elements, so the work is near linear in the pieces' size.
/// Throws LimitExceeded in the rare case that the values are too uniform to guide it.
std::optional<Placements> find_placements(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces);

}  // namespace shardsim
