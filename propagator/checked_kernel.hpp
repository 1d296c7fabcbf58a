#pragma once

#include "propagator/op.hpp"

namespace shardsim {

/// Marks a kernel that checks its own arguments, so that the op's `shapes` need not run before it.
struct CheckedKernel {
  Kernel run;

  Tensors operator()(const Call& call) const { return run(call); }
};

}  // namespace shardsim
