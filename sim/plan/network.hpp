#pragma once

#include <vector>

#include "sim/plan/choices.hpp"

namespace shardsim::planning {

/// The row that each node of a network takes.
using Labels = std::vector<int>;

/// Planning as a graph: each node takes a row of its table, and each edge pays for moving a tensor between the layouts
/// that its ends give it. Memory may have a price too.
struct Network {
  struct Node {
    const Table* table = nullptr;
    /// How many equal nodes it stands for.
    double weight = 1;
    /// What a byte of each column costs, and a byte of scratch.
    std::vector<double> byte_prices = {};
    double scratch_price = 0;
  };

  struct Port {
    int node = 0;
    int column = 0;
  };

  struct Edge {
    Port from;
    Port to;
    /// Both ends must give the same layout.
    bool is_rigid = false;
    double weight = 1;
    /// What a byte of the copy costs, if it makes one.
    double copy_price = 0;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;

  const Table::Column& column(Port port) const { return nodes[port.node].table->columns[port.column]; }
  int layout(Port port, const Labels& labels) const { return column(port).layout[labels[port.node]]; }

  /// Whether the price of memory counts.
  enum class Memory : bool { free, priced };
  double node_cost(int node, int row, Memory memory) const;
  double edge_cost(const Edge& edge, int source, int target, Memory memory) const;
  double cost(const Labels& labels, Memory memory) const;
};

/// Where two labellings differ, split into parts that no edge joins. Each part can be taken from either.
struct Differences {
  /// For each node; -1 where they agree.
  std::vector<int> part_of;
  /// For each part, what taking it from the second adds to the cost of the first.
  std::vector<double> extra_cost;
};

Differences find_differences(const Network& network, const Labels& first, const Labels& second, Network::Memory memory);

/// Takes into `labels` each part of `other` that is cheaper at the current prices.
void take_cheaper_parts(const Network& network, Labels& labels, const Labels& other);

/// Sets of nodes that are joined.
class Components {
 public:
  explicit Components(size_t nodes);

  int root(int node);
  void join(int a, int b) { parents_[root(a)] = root(b); }

 private:
  std::vector<int> parents_;
};

}  // namespace shardsim::planning
