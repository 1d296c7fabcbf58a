#include "sim/plan/network.hpp"

#include <numeric>

namespace shardsim::planning {

double Network::node_cost(int node, int row, Memory memory) const {
  const Node& chosen = nodes[node];
  const Table& table = *chosen.table;
  double total = chosen.weight * table.cost[row];
  if (memory == Memory::free) return total;
  for (size_t index = 0; index < chosen.byte_prices.size(); ++index) {
    total += chosen.byte_prices[index] * table.columns[index].layouts->bytes[table.columns[index].layout[row]];
  }
  return table.scratch.empty() ? total : total + chosen.scratch_price * table.scratch[row];
}

double Network::edge_cost(const Edge& edge, int source, int target, Memory memory) const {
  if (source == target) return 0;
  if (edge.is_rigid) return kImpossible;
  const Layouts& layouts = *column(edge.to).layouts;
  return edge.weight * layouts.price(source, target) +
         (memory == Memory::priced ? edge.copy_price * layouts.bytes[target] : 0);
}

double Network::cost(const Labels& labels, Memory memory) const {
  double total = 0;
  for (int node = 0; node < std::ssize(nodes); ++node) total += node_cost(node, labels[node], memory);
  for (const Edge& edge : edges) total += edge_cost(edge, layout(edge.from, labels), layout(edge.to, labels), memory);
  return total;
}

Components::Components(size_t nodes) : parents_(nodes) { std::iota(parents_.begin(), parents_.end(), 0); }

int Components::root(int node) {
  while (parents_[node] != node) {
    parents_[node] = parents_[parents_[node]];
    node = parents_[node];
  }
  return node;
}

Differences find_differences(const Network& network, const Labels& first, const Labels& second,
                             Network::Memory memory) {
  const auto differs = [&](int node) { return first[node] != second[node]; };
  Components components(first.size());
  for (const Network::Edge& edge : network.edges) {
    if (differs(edge.from.node) && differs(edge.to.node)) components.join(edge.from.node, edge.to.node);
  }
  Differences found{std::vector<int>(first.size(), -1), {}};
  std::vector<double> before;
  std::vector<double> after;
  for (int node = 0; node < std::ssize(first); ++node) {
    if (!differs(node)) continue;
    int& part = found.part_of[components.root(node)];
    if (part < 0) {
      part = static_cast<int>(before.size());
      before.push_back(0);
      after.push_back(0);
    }
    found.part_of[node] = part;
    before[part] += network.node_cost(node, first[node], memory);
    after[part] += network.node_cost(node, second[node], memory);
  }
  for (const Network::Edge& edge : network.edges) {
    const int part = std::max(found.part_of[edge.from.node], found.part_of[edge.to.node]);
    if (part < 0) continue;
    before[part] += network.edge_cost(edge, network.layout(edge.from, first), network.layout(edge.to, first), memory);
    after[part] += network.edge_cost(edge, network.layout(edge.from, second), network.layout(edge.to, second), memory);
  }
  for (size_t part = 0; part < before.size(); ++part) {
    found.extra_cost.push_back(after[part] == kImpossible ? kImpossible : after[part] - before[part]);
  }
  return found;
}

void take_cheaper_parts(const Network& network, Labels& labels, const Labels& other) {
  const Differences differences = find_differences(network, labels, other, Network::Memory::priced);
  for (size_t node = 0; node < labels.size(); ++node) {
    const int part = differences.part_of[node];
    if (part >= 0 && differences.extra_cost[part] < 0) labels[node] = other[node];
  }
}

}  // namespace shardsim::planning
