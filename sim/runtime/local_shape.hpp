#pragma once

#include <string>

#include "tensor/placement.hpp"

namespace shardsim {

/// Whether `piece` has the shape and dtype that `rank` holds of `spec`.
bool is_piece_of(const Tensor& piece, const TensorSpec& spec, int rank);

/// Says why it has not.
std::string describe_misfit(const Tensor& piece, const TensorSpec& spec, int rank);

}  // namespace shardsim
