#pragma once

// What `take_piece` and `put_piece` do with `layout_of`. Most pieces are one box, for which these build no layout.

#include "tensor/placement.hpp"

namespace shardsim {

Tensor piece_of(const Tensor& whole, const Mesh& mesh, const Placements& placements, int rank);
void put_piece_of(const Tensor& whole, const Mesh& mesh, const Placements& placements, int rank, const Tensor& piece);

}  // namespace shardsim
