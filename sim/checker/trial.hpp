#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/checker/inputs.hpp"
#include "sim/verify/assemble.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim {

/// Runs a counterexample's call on its inputs as a whole program, and fills in what went wrong. False if nothing did.
using ProgramRunner = std::function<bool(Counterexample&)>;

/// A claim to test: that a call is right under some placements on a mesh.
struct Case {
  /// With a domain and a name for every slot.
  Example example;
  /// The call's outputs as meta tensors.
  Tensors outputs;
  Mesh mesh;
  Strategy strategy;
  /// Whether each rank runs the kernel, and not the op's local step.
  bool plain_kernel = true;
  /// If set, it runs the call in the place of `strategy.outputs`, collectives and writes included.
  ProgramRunner run_program = {};
  /// If set, values are also drawn around these and at every magnitude, and a result that is partly not finite is
  /// judged element by element. Rounding and overflow are then told from faults in float64.
  std::shared_ptr<const Constants> constants = {};
};

/// Gives every slot a domain and a name. Rejects an example past the size limit.
Example completed(Example example);

/// The outputs of a completed example as meta tensors. Refuses a call that cannot run.
Tensors output_metas(const Registry& registry, const Example& example);

/// Completes a user's example, and rejects it if the op refuses it.
Example runnable(const Registry& registry, const Example& example);

/// The terms of each slot.
using Inputs = std::vector<Terms>;

Inputs draw_inputs(const Case& tested, uint64_t key);

/// Whole inputs, and once a trial has run the call on them, its results.
struct Draw {
  Tensors values;
  std::optional<Tensors> want = {};
};

/// The draws that several claims about one call share. Each claim still cuts them, and splits them into terms, anew.
struct SharedDraws {
  uint64_t key = 0;
  std::vector<Draw> drawn = {};
};

/// One set of inputs, with its unsharded result.
class Trial {
 public:
  /// `draw` is the one that the inputs were made from.
  Trial(const Registry& registry, const Case& tested, const Inputs& inputs, Draw* draw = nullptr);

  /// Why these inputs say nothing about the claim; empty if they do. Running the ranks may give a reason too.
  const std::string& excuse() const { return excuse_; }

  /// Runs every rank and judges every output.
  std::optional<Counterexample> run();

  /// The two halves of `run`. The first fails if a rank's call does.
  std::optional<Counterexample> run_ranks(const std::vector<Placements>& output_placements);
  std::optional<Counterexample> judge(size_t output, const Placements& placements) const;
  /// Whether the ranks' results have the shapes that these placements ask for.
  bool shapes_fit(size_t output, const Placements& placements) const;

 private:
  bool admits(const Inputs& inputs, size_t slot) const;
  Counterexample failing(FailureKind kind, std::string message) const;
  std::optional<Counterexample> judge_in_own_dtypes(size_t output, const Placements& placements) const;
  /// Whether an element of the unsharded result says anything about the claim.
  bool counts(double wanted) const;
  Tensor where_it_counts(const Tensor& got, const Tensor& want) const;

  // In trial_in_float64.cpp.
  Trial(const Trial& narrow, std::shared_ptr<Case> wide_case);
  bool is_far_from_one() const;
  /// Whether the unsharded results are, and the ranks' pieces of `output`.
  bool is_all_finite(size_t output) const;
  bool needs_second_opinion(size_t output) const;
  /// Null if the op does not run in float64.
  const Trial* in_float64() const;
  bool run_again();
  /// Runs a kernel. In float64 it notes what ran out of range.
  Tensors watched(FunctionRef<Tensors()> kernel, const Call& call, int rank);
  void excuse_range_errors(std::vector<int64_t>& positions, const Tensor& got) const;
  void excuse_cancellation(std::vector<int64_t>& positions, const TensorSpec& spec, size_t output,
                           const Tensor& got) const;

  const Registry& registry_;
  const Case& case_;
  std::string excuse_;
  /// By slot, then by rank.
  std::vector<Tensors> pieces_;
  std::vector<Assembled> assembled_;
  Call whole_call_;
  Tensors want_;
  /// By output, then by rank.
  std::vector<Tensors> results_;
  /// Kept only for a local step, which is told them.
  std::vector<Placements> output_placements_;
  mutable std::optional<std::shared_ptr<const Trial>> second_opinion_;

  // Only a trial in float64 has these.
  std::shared_ptr<const Case> wide_case_;
  double nudge_size_ = 0;
  uint64_t nudge_key_ = 0;
  int range_flags_ = 0;
  bool cast_out_of_range_ = false;
};

/// A counterexample, with what is needed to vary it.
struct Refutation {
  Case tested;
  Inputs inputs;
  Counterexample counterexample;
};

struct SearchResult {
  int judged = 0;
  /// That of the last trial which was passed over.
  std::string excuse = {};
  std::optional<Refutation> refutation = {};
};

/// Draws inputs until one refutes the claim or `trials` of them were judged; fewer for large tensors.
SearchResult search(const Registry& registry, const Case& tested, uint64_t key, int trials);
SearchResult search_sharing(const Registry& registry, const Case& tested, uint64_t key, int trials,
                            SharedDraws* shared);

/// Axis sizes that cut unequally those dims of the inputs which all small meshes divide.
std::vector<int> sizes_that_do_not_divide(const Example& example);

/// Whether some tensor of the case is cut into unequal shards, or leaves a rank without data.
struct ShardSizes {
  bool unequal = false;
  bool empty = false;
};
ShardSizes shard_sizes(const Case& tested);

}  // namespace shardsim
