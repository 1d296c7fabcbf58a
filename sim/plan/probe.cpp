#include "sim/plan/probe.hpp"

#include <algorithm>

namespace shardsim::planning {
namespace {

int replicas_of(const Placements& placements, const Mesh& mesh) {
  int replicas = 1;
  for (int axis = 0; axis < mesh.ndim(); ++axis) replicas *= placements[axis].is_replicate() ? mesh.size(axis) : 1;
  return replicas;
}

bool is_on_cycle(const std::vector<std::vector<int>>& successors, int start) {
  std::vector<bool> is_reached(successors.size());
  std::vector<int> reached = {start};
  for (size_t next = 0; next < reached.size() && !is_reached[start]; ++next) {
    for (const int node : successors[reached[next]]) {
      if (!is_reached[node]) reached.push_back(node);
      is_reached[node] = true;
    }
  }
  return is_reached[start];
}

}  // namespace

std::optional<Probe> find_probe(const Model& model, const Folding& folding, const Mesh& mesh, const Labels& wide,
                                const Labels& narrow) {
  const Network& network = model.network;
  const Network& folded = folding.network;
  const auto replicas_in = [&](const Labels& labels, int edge) {
    const Network::Port port = network.edges[edge].to;
    return replicas_of(network.column(port).layouts->placements[network.layout(port, labels)], mesh);
  };
  // For each folded edge; 0 unless `wide` keeps more.
  std::vector<int> replicas(folded.edges.size());
  for (int edge = 0; edge < std::ssize(network.edges); ++edge) {
    if (replicas_in(wide, edge) > replicas_in(narrow, edge)) replicas[folding.edge_of[edge]] = replicas_in(wide, edge);
  }
  std::vector<std::vector<int>> successors(folded.nodes.size());
  std::vector<std::pair<double, int>> by_size;
  for (int index = 0; index < std::ssize(replicas); ++index) {
    const Network::Edge& edge = folded.edges[index];
    if (replicas[index] == 0 || edge.weight == 1) continue;
    successors[edge.from.node].push_back(edge.to.node);
    by_size.emplace_back(folded.column(edge.to).layouts->bytes[0], index);
  }
  // Of equal sizes the latest, in the backward pass: it can be wide only if much before it is.
  std::sort(by_size.rbegin(), by_size.rend());
  for (const auto& [size, edge] : by_size) {
    const Network::Port port = folded.edges[edge].to;
    // A program has no cycle, so one in the folded network leads to the next layer.
    if (!is_on_cycle(successors, port.node)) continue;
    Probe probe{{}, port.column, {}};
    for (int node = 0; node < std::ssize(network.nodes); ++node) {
      if (folding.node_of[node] == port.node) probe.nodes.push_back(node);
    }
    for (const Placements& placements : folded.column(port).layouts->placements)
      probe.is_wide.push_back(replicas_of(placements, mesh) >= replicas[edge]);
    return probe;
  }
  return std::nullopt;
}

}  // namespace shardsim::planning
