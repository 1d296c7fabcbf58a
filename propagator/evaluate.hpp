#pragma once

#include "propagator/op.hpp"
#include "propagator/registry.hpp"

namespace shardsim {

// These take any op: variants are lowered, and decompositions followed. Outputs are as `Kernel`
// describes them. Refusals start with the op's name.

/// The call's outputs as meta tensors.
Tensors infer_outputs(const Registry& registry, const Call& call);

/// Runs the call on plain tensors.
Tensors evaluate(const Registry& registry, const Call& call);

/// Runs one rank's part: rewrites size arguments, then runs the local step or the kernel.
/// With `plain_kernel`, as a given rule runs.
Tensors evaluate_local(const Registry& registry, const LocalCall& local, bool plain_kernel);

/// The op's own kernel on a call that its `shapes` has checked here; for local steps.
Tensors run_kernel(const Call& call);

}  // namespace shardsim
