#include "sim/checker/replay.hpp"

#include <algorithm>

namespace shardsim {

Scenario replay_of(const Counterexample& counterexample, const std::string& name) {
  Scenario scenario{.name = name, .mesh = counterexample.mesh};
  std::vector<std::string> names;
  for (const HeldTensor& input : counterexample.inputs) {
    std::string unique = input.name;
    while (!is_variable_name(unique) || std::count(names.begin(), names.end(), unique) > 0) unique += '_';
    names.push_back(unique);
    Placements placements = input.placements;
    // Only a look-up makes a `MaskP`, and it reads as a sum.
    for (Placement& placement : placements) placement.masked = false;
    TensorInput& tensor = scenario.tensors.emplace_back(
        TensorInput{unique, {Tensor::meta(input.value.shape(), input.value.dtype()), counterexample.mesh, placements}});
    if (has_partial(placements)) {
      tensor.locals = input.pieces;
    } else {
      tensor.domain.values = input.value;
    }
  }
  scenario.program = parse_program({to_string(counterexample.call, names)});
  return scenario;
}

bool ran_out_of_range(const Failure& failure) {
  return failure.cause == FailureCause::negative_norm || failure.cause == FailureCause::overflow;
}

}  // namespace shardsim
