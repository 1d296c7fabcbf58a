#pragma once

#include <cstdint>
#include <vector>

#include "sim/plan/network.hpp"

namespace shardsim::planning {

/// A point in the life of a variable at which its layout is chosen. Those of one variable form a tree: it is made, held
/// in one layout at a time, and handed to each call in the layout that the call takes.
struct Station {
  enum class Role : uint8_t {
    /// As an input, or as the output of a task.
    made,
    /// A copy that takes over its name at once.
    home,
    /// As it is held from just after it is made.
    kept,
    /// As it is brought for one use, and for those after it.
    shared,
    /// As it is held from one use to the next.
    waiting,
    operand,
  };

  Role role = Role::made;
  int variable = 0;
  Network::Port port;
  int step = 0;
  /// As in `ProgramGraph::Use`, of the use that it serves.
  int operand = -1;
  /// The station that it comes from, by the network's `edge`; for a view, by no edge.
  int parent = -1;
  int edge = -1;
};

/// Bytes that are held from one step to another, both included.
struct Charge {
  enum class Kind : uint8_t {
    /// The tensor at `port`, times `share`.
    tensor,
    /// The copy that `edge` makes, if it moves its tensor.
    copy,
    /// The scratch of the node of `port`.
    scratch,
  };

  Kind kind = Kind::tensor;
  int first = 0;
  int last = 0;
  Network::Port port;
  int edge = -1;
  double share = 1;
};

/// A program as a network.
struct Model {
  Network network;
  /// Parents come first, and steps are in order.
  std::vector<Station> stations;
  std::vector<Charge> charges;
  int steps = 0;
  /// As choosing line by line has it.
  Labels usual;
  /// The port of each input.
  std::vector<Network::Port> inputs;
  /// For each node, the task that it belongs to and its place among that task's nodes; -1 for an unused input.
  std::vector<std::pair<int, int>> owners;

  double bytes(const Charge& charge, const Labels& labels) const;
  /// What the fullest rank holds at each step, as `explain` counts it but for some short-lived copies.
  std::vector<double> memory(const Labels& labels) const;
};

/// Unless `memory_matters`, it leaves out the stations that only serve to save memory.
Model build_model(const ProgramGraph& graph, const Choices& choices, bool memory_matters);

}  // namespace shardsim::planning
