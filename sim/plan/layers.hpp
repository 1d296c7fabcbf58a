#pragma once

#include <array>
#include <vector>

#include "sim/plan/network.hpp"

namespace shardsim::planning {

/// A network cut into slices, of which a run are alike node for node and edge for edge: its repeated layers, each with
/// its share of the backward pass and of the optimizer.
///
/// It only ever understates a cost: memory has the lowest price that it has in any layer, and an edge that leads from
/// a layer to no neighbouring slice is left out.
class Layers {
 public:
  /// Each node goes with the nearest of `centres`, which are in the order of the layers.
  Layers(const Network& network, std::vector<int> centres);

  /// How many are alike.
  int count() const { return count_; }
  /// What the middle one costs, with the edges to the next.
  double cost_of_one(const Labels& labels, Network::Memory memory) const;

  struct Excerpt {
    Network network;
    /// For each node of the whole network, its copy or -1.
    std::vector<int> copy_of;
    /// The counterpart of each edge in the whole network.
    std::vector<int> edge_of;
    /// Of each layer.
    std::vector<int> centres;
    std::vector<std::vector<int>> inner_edges;
    /// The edges before each layer, and after the last; all in the same order.
    std::vector<std::vector<int>> joints;
  };
  /// The network with only so many layers. Memory costs `scale` times as much.
  Excerpt shortened(int layers, double scale) const;
  /// The whole network's labelling in which the first layer of a `shortened` one comes `more` times more, and its last
  /// fills up.
  Labels stretched(const Excerpt& part, const Labels& labels, int more) const;
  /// One layer, without its joints.
  Excerpt single(double scale) const;
  /// Where the `single` layer is the source and the target of the edges at `position` in its joints.
  std::array<Network::Port, 2> ends_of(size_t position) const;

 private:
  struct Slice {
    std::vector<int> nodes;
    std::vector<int> inner_edges;
    /// Those shared with the slices before and after it.
    std::array<std::vector<int>, 2> joints;
  };

  /// Equal for slices that are alike.
  std::vector<int> outline_of(int slice) const;
  const Slice& layer(int index) const { return slices_[first_ + index]; }
  bool is_in_layer(int node) const { return slice_of_[node] >= first_ && slice_of_[node] < first_ + count_; }
  void lower_prices(const Slice& slice, const Slice& other);

  Network network_;
  std::vector<int> centres_;
  std::vector<Slice> slices_;
  /// For each node; -1 if no edges lead from it to a centre.
  std::vector<int> slice_of_;
  /// Among the nodes of its slice.
  std::vector<int> position_of_;
  int first_ = 0;
  int count_ = 0;
};

}  // namespace shardsim::planning
