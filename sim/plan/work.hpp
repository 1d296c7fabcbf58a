#pragma once

#include "propagator/propagator.hpp"

namespace shardsim::planning {

/// Roughly how many operations the busiest rank does for a call: two for each term of a product, a convolution or
/// attention, none for a view, and otherwise one for each element of its largest tensor.
double work_of(const Op& op, const Tensors& inputs, const Decision& decision, const Mesh& mesh);

}  // namespace shardsim::planning
