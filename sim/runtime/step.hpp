#pragma once

#include <memory>
#include <string>
#include <vector>

#include "propagator/propagator.hpp"

namespace shardsim {

/// A tensor as it stood after a step.
struct Snapshot {
  int id = -1;
  /// Its `meta` is undefined for a result that is `None`.
  TensorSpec spec;
  Tensors pieces;
};

/// One thing that a cohort did, for the judge. Tensors are named by id.
struct Step {
  enum class Kind : uint8_t {
    /// `outputs[0]` is an input of the program.
    input,
    /// `outputs[0]` is `inputs[0]`, redistributed.
    move,
    /// `call` ran on each rank's pieces of `inputs`. No outputs if it failed.
    op,
    /// `call` on `inputs` ran as the steps before this one, whose results are `parts`.
    composite,
    /// `inputs[0]` took the value of `inputs[1]`. For a view, `outputs[0]` is its base afterwards.
    write,
    /// `outputs[0]` is shown again, and should be unchanged.
    show,
    /// `call`, a variant or an op that writes, starts on `inputs` as it was written.
    enter,
    /// The latest such call has ended. Its slots now hold `inputs`, and it returned `parts`.
    leave,
  };

  Kind kind = Kind::input;
  std::vector<int> inputs = {};
  std::vector<Snapshot> outputs = {};
  Call call = {};
  std::shared_ptr<const Decision> decision = {};
  /// The tensor that the outputs are views of, or -1.
  int viewed = -1;
  /// -1 for `None`.
  std::vector<int> parts = {};
  std::shared_ptr<const Plan> plan = {};
  /// The name of an input, or of a tensor that is shown.
  std::string name = {};
  /// For a composite: whether the op has a kernel of its own, and its inputs are still as they were.
  bool has_reference = true;
};

}  // namespace shardsim
