#include "sim/plan/layers.hpp"

#include <algorithm>
#include <utility>

namespace shardsim::planning {
namespace {

/// Ties go to the earlier centre, so equal surroundings are cut alike. Rigid edges have no length, since no finite
/// prices at a cut can stand for what they rule out.
std::vector<int> nearest_centres(const Network& network, const std::vector<int>& centres) {
  const size_t nodes = network.nodes.size();
  Components rigid(nodes);
  for (const Network::Edge& edge : network.edges) {
    if (edge.is_rigid) rigid.join(edge.from.node, edge.to.node);
  }
  std::vector<std::vector<int>> neighbours(nodes);
  for (const Network::Edge& edge : network.edges) {
    neighbours[rigid.root(edge.from.node)].push_back(rigid.root(edge.to.node));
    neighbours[rigid.root(edge.to.node)].push_back(rigid.root(edge.from.node));
  }
  std::vector<int> nearest(nodes, -1);
  std::vector<int> reached;
  const auto reach = [&](int root, int centre) {
    if (nearest[root] >= 0) return;
    nearest[root] = centre;
    reached.push_back(root);
  };
  for (int index = 0; index < std::ssize(centres); ++index) reach(rigid.root(centres[index]), index);
  for (size_t next = 0; next < reached.size();) {
    const int root = reached[next++];
    for (const int neighbour : neighbours[root]) reach(neighbour, nearest[root]);
  }
  for (int node = 0; node < std::ssize(nearest); ++node) nearest[node] = nearest[rigid.root(node)];
  return nearest;
}

struct Copier {
  const Network& whole;
  double scale;
  Layers::Excerpt part = {{}, std::vector(whole.nodes.size(), -1)};

  void add_node(int node) {
    part.copy_of[node] = static_cast<int>(part.network.nodes.size());
    Network::Node& copy = part.network.nodes.emplace_back(whole.nodes[node]);
    copy.scratch_price *= scale;
    for (double& price : copy.byte_prices) price *= scale;
  }

  std::vector<int> add_edges(const std::vector<int>& edges) {
    std::vector<int> copies;
    for (const int edge : edges) {
      copies.push_back(static_cast<int>(part.edge_of.size()));
      part.edge_of.push_back(edge);
      Network::Edge& copy = part.network.edges.emplace_back(whole.edges[edge]);
      copy.from.node = part.copy_of[copy.from.node];
      copy.to.node = part.copy_of[copy.to.node];
      copy.copy_price *= scale;
    }
    return copies;
  }
};

}  // namespace

Layers::Layers(const Network& network, std::vector<int> centres)
    : network_(network),
      centres_(std::move(centres)),
      slices_(centres_.size()),
      slice_of_(nearest_centres(network, centres_)),
      position_of_(network.nodes.size()) {
  for (int node = 0; node < std::ssize(slice_of_); ++node) {
    if (slice_of_[node] < 0) continue;
    position_of_[node] = static_cast<int>(slices_[slice_of_[node]].nodes.size());
    slices_[slice_of_[node]].nodes.push_back(node);
  }
  for (int index = 0; index < std::ssize(network.edges); ++index) {
    const Network::Edge& edge = network.edges[index];
    const auto [low, high] = std::minmax(slice_of_[edge.from.node], slice_of_[edge.to.node]);
    if (low >= 0 && high == low) slices_[low].inner_edges.push_back(index);
    if (low < 0 || high != low + 1) continue;
    slices_[low].joints[1].push_back(index);
    slices_[high].joints[0].push_back(index);
  }
  std::vector<int> outline;
  for (int slice = 0, run = 0; slice < std::ssize(slices_); ++slice) {
    const std::vector<int> before = std::exchange(outline, outline_of(slice));
    run = slice_of_[centres_[slice]] != slice ? 0 : outline == before ? run + 1 : 1;
    if (run <= count_) continue;
    count_ = run;
    first_ = slice + 1 - run;
  }
  for (int index = 1; index < count_; ++index) lower_prices(layer(0), layer(index));
  for (int index = 1; index < count_; ++index) lower_prices(layer(index), layer(0));
}

std::vector<int> Layers::outline_of(int slice) const {
  const Slice& own = slices_[slice];
  std::vector<int> outline = {position_of_[centres_[slice]], static_cast<int>(own.nodes.size())};
  for (const int node : own.nodes) outline.push_back(network_.nodes[node].table->id);
  for (const std::vector<int>* edges : {&own.inner_edges, &own.joints.front(), &own.joints.back()}) {
    outline.push_back(static_cast<int>(edges->size()));
    for (const int index : *edges) {
      const Network::Edge& edge = network_.edges[index];
      outline.push_back(edge.is_rigid ? 1 : 0);
      for (const Network::Port end : {edge.from, edge.to}) {
        const bool is_own = slice_of_[end.node] == slice;
        outline.insert(outline.end(), {is_own ? position_of_[end.node] : -1, is_own ? end.column : -1});
      }
    }
  }
  return outline;
}

void Layers::lower_prices(const Slice& slice, const Slice& other) {
  const auto lower = [](double& price, double to) { price = std::min(price, to); };
  for (size_t index = 0; index < slice.nodes.size(); ++index) {
    Network::Node& node = network_.nodes[slice.nodes[index]];
    const Network::Node& twin = network_.nodes[other.nodes[index]];
    lower(node.scratch_price, twin.scratch_price);
    for (size_t column = 0; column < node.byte_prices.size(); ++column)
      lower(node.byte_prices[column], twin.byte_prices[column]);
  }
  const auto lower_edges = [&](const std::vector<int>& edges, const std::vector<int>& twins) {
    for (size_t index = 0; index < edges.size(); ++index)
      lower(network_.edges[edges[index]].copy_price, network_.edges[twins[index]].copy_price);
  };
  lower_edges(slice.inner_edges, other.inner_edges);
  for (const std::vector<int>& joint : slice.joints) {
    for (const std::vector<int>& twin : other.joints) lower_edges(joint, twin);
  }
}

double Layers::cost_of_one(const Labels& labels, Network::Memory memory) const {
  const Slice& middle = layer(count_ / 2);
  double total = 0;
  for (const int node : middle.nodes) total += network_.node_cost(node, labels[node], memory);
  for (const std::vector<int>* edges : {&middle.inner_edges, &middle.joints.back()}) {
    for (const int index : *edges) {
      const Network::Edge& edge = network_.edges[index];
      total += network_.edge_cost(edge, network_.layout(edge.from, labels), network_.layout(edge.to, labels), memory);
    }
  }
  return total;
}

Layers::Excerpt Layers::shortened(int layers, double scale) const {
  Copier copier{network_, scale};
  for (int node = 0; node < std::ssize(network_.nodes); ++node) {
    if (!is_in_layer(node) || slice_of_[node] < first_ + layers) copier.add_node(node);
  }
  std::vector<int> outside;
  for (int index = 0; index < std::ssize(network_.edges); ++index) {
    const Network::Edge& edge = network_.edges[index];
    if (!is_in_layer(edge.from.node) && !is_in_layer(edge.to.node)) outside.push_back(index);
  }
  copier.add_edges(outside);
  Excerpt& part = copier.part;
  for (int index = 0; index < layers; ++index) {
    part.centres.push_back(part.copy_of[centres_[first_ + index]]);
    part.inner_edges.push_back(copier.add_edges(layer(index).inner_edges));
    part.joints.push_back(copier.add_edges(layer(index).joints[0]));
  }
  // The last layer that is kept takes the place of the last of all.
  for (const int node : layer(count_ - 1).nodes)
    part.copy_of[node] = part.copy_of[layer(layers - 1).nodes[position_of_[node]]];
  part.joints.push_back(copier.add_edges(layer(count_ - 1).joints[1]));
  return std::move(part);
}

Labels Layers::stretched(const Excerpt& part, const Labels& labels, int more) const {
  const int last = static_cast<int>(part.centres.size()) - 1;
  Labels whole(network_.nodes.size());
  for (int node = 0; node < std::ssize(whole); ++node) {
    const int kept = std::clamp(slice_of_[node] - first_ - more, 0, last);
    whole[node] = labels[part.copy_of[is_in_layer(node) ? layer(kept).nodes[position_of_[node]] : node]];
  }
  return whole;
}

Layers::Excerpt Layers::single(double scale) const {
  Copier copier{network_, scale};
  for (const int node : layer(0).nodes) copier.add_node(node);
  copier.add_edges(layer(0).inner_edges);
  copier.part.centres = {copier.part.copy_of[centres_[first_]]};
  return std::move(copier.part);
}

std::array<Network::Port, 2> Layers::ends_of(size_t position) const {
  std::array<Network::Port, 2> ends;
  for (const std::vector<int>& joint : layer(0).joints) {
    const Network::Edge& edge = network_.edges[joint[position]];
    const bool is_source = slice_of_[edge.from.node] == first_;
    const Network::Port own = is_source ? edge.from : edge.to;
    ends[is_source ? 0 : 1] = {position_of_[own.node], own.column};
  }
  return ends;
}

}  // namespace shardsim::planning
