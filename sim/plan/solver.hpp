#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/plan/network.hpp"

namespace shardsim::planning {

/// Minimises a network's cost by sequential tree-reweighted message passing (Kolmogorov's TRW-S).
///
/// Each edge hands some of its cost to its ends. That changes no labelling's total, so the sum of what each node and
/// edge then costs at the least is a lower bound, whatever the messages are. Sweeps tend to raise it.
class Solver {
 public:
  /// Differences below `tolerance` count as ties.
  Solver(const Network& network, double tolerance);

  /// Reads the network's prices again, and keeps the messages as a start.
  void reprice();
  /// Forward and backward. Gives the bound, at the current prices.
  double sweep();
  /// A labelling that follows the messages of the latest sweep.
  Labels decode() const;
  /// Solves a forest of nodes exactly, given the others. `seed` picks the forest. The cost never rises.
  void polish(Labels& labels, uint64_t seed) const;

  /// Starts from the messages of a folded network; `edge_of` gives each edge's counterpart there.
  void unfold(const Solver& folded, const std::vector<int>& edge_of);
  void forget_messages();

  /// What each row of a node costs by the messages, above the best.
  std::vector<double> regrets(int node);
  /// Rules out all other rows.
  void fix(int node, int row);

  /// Adds to each row of a node the cost of its layout at `port`, until the next `reprice`.
  void charge(Network::Port port, const std::vector<double>& by_layout);
  /// What an edge hands to each layout of its source and of its target: finite, and together never more than it costs.
  using Shares = std::array<std::vector<double>, 2>;
  Shares shares(int edge) const;

  /// About how many additions a sweep takes.
  double sweep_work() const;
  double tolerance() const { return tolerance_; }

 private:
  /// One end of an edge, seen from its node.
  struct End {
    int edge = 0;
    /// 0 at the source, 1 at the target.
    int side = 0;
    int other = 0;
    const std::vector<int>* layout = nullptr;
  };

  /// For each layout at `end`, the least cost of the edge and of `far`, which prices the layouts at the other end.
  void send(const End& end, std::span<const double> far, std::span<double> near) const;
  double cost_along(const End& end, int layout, const Labels& labels) const;
  /// Brings the message at `end` up to date, and gives the constant that it leaves with the edge.
  double receive(const End& end);
  /// Fills `beliefs_`, and gives the least.
  double believe(int node);
  /// Moves the messages on in the direction that the last sweep took.
  void coast();
  double visit(int node, bool forward);
  std::vector<int> pick_forest(uint64_t seed) const;

  const Network* network_;
  double tolerance_;
  std::vector<std::vector<End>> ends_;
  /// By node and row. A row that no labelling can take is `kImpossible`.
  std::vector<std::vector<double>> costs_;
  /// By edge, side and layout: the cost that the edge has handed to that end.
  std::vector<std::array<std::vector<double>, 2>> messages_;
  /// The same, one sweep ago; empty if the problem has changed since.
  std::vector<std::array<std::vector<double>, 2>> earlier_;
  std::vector<double> beliefs_;
  std::vector<double> by_layout_;
  mutable std::vector<double> sources_;
};

}  // namespace shardsim::planning
