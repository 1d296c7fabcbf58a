#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/verify/assemble.hpp"

// Is what the ranks hold after a step what the step gives on whole tensors? This knows no program, no lowering and
// no registry, so the kernel may be anyone's:
//
//   WholeCall call{{read_pieces(a.spec, a.pieces), read_pieces(b.spec, b.pieces)},
//                  [](const Tensors& inputs, bool /*in_float64*/) { return Tensors{multiply(inputs[0], inputs[1])}; }};
//   StepVerdict verdict = judge_step(call, {product});

namespace shardsim {

/// A tensor as the ranks hold it, with one piece for each rank of the whole mesh.
struct Sharded {
  /// Its `meta` is undefined for a result that is `None`, or that is not to be judged.
  TensorSpec spec;
  Tensors pieces;
  /// What messages call it; by default `the result`, or `result 1`.
  std::string name = {};
  /// In the place of `pieces`, for a caller that has read them already.
  Assembled read = {};
};

/// A call as it was written, on whole tensors.
struct WholeCall {
  /// As they were before the call. `read_pieces` makes one from pieces, and `{tensor}` from a whole tensor.
  std::vector<Assembled> inputs;
  /// Gives the call's results, and the new value of each tensor that it writes, for one tensor in the place of each
  /// input. It must leave those unchanged, and throws Refusal if it cannot run. It runs once where the ranks are right
  /// to a few roundings, and else some dozens of times on nudged inputs. With `in_float64` the floating inputs are
  /// float64, and floating dtypes among the other arguments should be too.
  std::function<Tensors(const Tensors& inputs, bool in_float64)> run;
  /// Whether an element of a result may be a long sum. True is safe for an op that is not known.
  bool accumulates = true;
  /// Whether it draws random numbers, the same ones on each run.
  bool random = false;
  /// Whether the ranks may have rounded where the judge did not see: they completed a pending input inside the call,
  /// or ran it as several calls. Then what such rounding can flip, as a comparison or an `argmax`, is no alarm.
  bool rounds_unseen = false;
  /// For a call of several steps, if it can be had: `run` in float64, with each float that a step reads moved at random
  /// by up to `size` times itself. It shows how much of a result is rounding where the steps cancel each other.
  std::function<Tensors(const Tensors& inputs, double size, uint64_t key)> run_with_nudged_steps = {};
};

struct StepVerdict {
  /// `replica-mismatch`, `wrong-result`, or `refused` if the whole call is. It has no line.
  std::optional<Failure> failure = {};
  /// What the ranks computed, read by the placements. On a failure, only the results before the one that failed.
  std::vector<Assembled> results = {};
  /// Why a pass says nothing about some result, as in `the result is all NaN`; empty if all were judged.
  std::string unchecked = {};
};

/// Checks replicas, then local shapes, then values. `results` are in the order in which `call.run` gives them.
StepVerdict judge_step(const WholeCall& call, const std::vector<Sharded>& results);

/// The same for a tensor that should have kept the value `source`, under any placements.
StepVerdict judge_move(const Assembled& source, const Sharded& moved,
                       const std::string& subject = "the redistributed tensor");

}  // namespace shardsim
