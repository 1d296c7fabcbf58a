#pragma once

#include "propagator/registry.hpp"
#include "sim/verify/step_judge.hpp"

namespace shardsim {

/// `call` with its registered kernel, for the step judge. `inputs` holds the whole tensors by slot.
WholeCall whole_call(const Registry& registry, const Call& call, std::vector<Assembled> inputs);

/// The same, for a result that the steps of `body` computed, each with its own rounding. `body` must be the op's.
WholeCall whole_call(const Registry& registry, const Call& call, std::vector<Assembled> inputs,
                     const Decomposition& body);

/// The call with float64 in the place of each floating dtype among its arguments.
Call with_float64_arguments(Call call);

/// The tensor in float64 if it is floating, else itself.
Tensor widened(const Tensor& tensor);

}  // namespace shardsim
