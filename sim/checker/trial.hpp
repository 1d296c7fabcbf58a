#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/checker/inputs.hpp"
#include "sim/verify/assemble.hpp"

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

/// One set of inputs, with its unsharded result.
class Trial {
 public:
  Trial(const Registry& registry, const Case& tested, const Inputs& inputs);

  /// Why these inputs say nothing about the claim; empty if they do.
  const std::string& excuse() const { return excuse_; }

  /// Runs every rank and judges every output.
  std::optional<Counterexample> run();

  /// The two halves of `run`. The first fails if a rank's call does.
  std::optional<Counterexample> run_ranks(const std::vector<Placements>& output_placements);
  std::optional<Counterexample> judge(size_t output, const Placements& placements) const;

 private:
  bool admits(const Inputs& inputs, size_t slot) const;
  Counterexample failing(FailureKind kind, std::string message) const;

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

/// Whether some tensor of the case is cut into unequal shards, or leaves a rank without data.
struct ShardSizes {
  bool unequal = false;
  bool empty = false;
};
ShardSizes shard_sizes(const Case& tested);

}  // namespace shardsim
