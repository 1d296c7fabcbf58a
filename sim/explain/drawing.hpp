#pragma once

#include <string>
#include <vector>

#include "tensor/placement.hpp"

namespace shardsim {

/// The lines of a grid that shows which ranks hold each block of a tensor:
///
///          0:3   3:6
///         +-----+-----+
///     0:4 | 0,1 | 2,3 |
///         +-----+-----+
///
/// Nothing unless the tensor is a vector or a matrix that is cut into a few blocks, on a small mesh.
std::vector<std::string> draw_layout(const TensorSpec& spec);

}  // namespace shardsim
