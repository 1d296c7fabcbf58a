#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/plan.hpp"
#include "propagator/call.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

/// Placements on one mesh axis under which an op can run on each rank's pieces alone.
struct Rule {
  /// One for each tensor slot of the call.
  Placements inputs;
  /// One for each output that is not `None`.
  Placements outputs;
  /// Applies only where all shards of the dims that it cuts are equal, or hold data.
  bool even = false;
  bool nonempty = false;
  /// `S(d)` also stands for each `_S(d, k)` that the inputs show.
  bool any_shard_kind = false;

  bool operator==(const Rule&) const = default;
};

using Rules = std::vector<Rule>;

/// Reads `S(1), S(0) -> P(sum) if even`. Rejects bad text.
Rule parse_rule(std::string_view text);
std::string to_string(const Rule& rule);

/// What the propagator is asked.
struct Query {
  /// On meta tensors with global shapes and strides.
  Call call;
  Mesh mesh;
  /// Where the tensor in each slot lies now.
  std::vector<Placements> placements;

  /// An output that is written into an existing tensor, which keeps its placements.
  struct Write {
    int output = 0;
    Placements placements;
    /// The slot of that tensor if the call reads it too, else -1.
    int slot = -1;

    bool operator==(const Write&) const = default;
  };
  std::vector<Write> writes = {};
};

/// Placements on the whole mesh.
struct Strategy {
  /// What each slot must be brought to.
  std::vector<Placements> inputs;
  /// One for each output that is not `None`.
  std::vector<Placements> outputs;
  /// By default, the cost of redistributing the inputs.
  std::optional<Cost> cost = {};
};

/// A propagation rule's answer. To refuse, it calls `refuse` with the reason.
struct Propagation {
  /// The output placements, for the inputs as they lie.
  static Propagation accept(std::vector<Placements> outputs) { return {true, std::move(outputs)}; }
  /// Input placements to be asked about instead.
  static Propagation suggest(std::vector<Placements> inputs) { return {false, std::move(inputs)}; }

  bool accepted = false;
  std::vector<Placements> placements;
};

/// A propagation rule for an einsum-like equation such as `mk,kn->mn`. With `linear`, pending sums pass.
Propagation propagate_einsum(const Query& query, std::string_view equation, bool linear = false);
/// A propagation rule for a broadcasting element-wise op. With `linear`, a sum pending on all inputs passes.
Propagation propagate_elementwise(const Query& query, bool linear = false);

}  // namespace shardsim
