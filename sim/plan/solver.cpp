#include "sim/plan/solver.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tensor/random.hpp"

namespace shardsim::planning {
namespace {

constexpr Network::Memory kPriced = Network::Memory::priced;
/// Plain sweeps creep along one direction for hundreds of rounds; with this share of the last step added, for tens.
constexpr double kMomentum = 0.87;

double least_of(const std::vector<double>& values) { return *std::min_element(values.begin(), values.end()); }

/// The first of the least, unless `kept` is as good.
int best_row(const std::vector<double>& costs, int kept, double tolerance) {
  const auto best = std::min_element(costs.begin(), costs.end());
  return costs[kept] <= *best + tolerance ? kept : static_cast<int>(best - costs.begin());
}

void project(const std::vector<double>& by_row, const std::vector<int>& layout, size_t layouts,
             std::vector<double>& by_layout) {
  by_layout.assign(layouts, kImpossible);
  double* const least = by_layout.data();
  for (size_t row = 0; row < by_row.size(); ++row) least[layout[row]] = std::min(least[layout[row]], by_row[row]);
}

void add_by_layout(std::vector<double>& by_row, const std::vector<int>& layout, const std::vector<double>& by_layout) {
  for (size_t row = 0; row < by_row.size(); ++row) by_row[row] += by_layout[layout[row]];
}

void make_finite(std::vector<double>& costs) {
  double dearest = 0;
  for (const double cost : costs) dearest = std::isfinite(cost) ? std::max(dearest, std::abs(cost)) : dearest;
  for (double& cost : costs) cost = std::clamp(cost, -dearest, dearest);
}

}  // namespace

Solver::Solver(const Network& network, double tolerance)
    : network_(&network),
      tolerance_(tolerance),
      ends_(network.nodes.size()),
      costs_(network.nodes.size()),
      messages_(network.edges.size()) {
  for (int index = 0; index < std::ssize(network.edges); ++index) {
    const Network::Edge& edge = network.edges[index];
    if (edge.from.node == edge.to.node) continue;
    ends_[edge.from.node].push_back({index, 0, edge.to.node, &network.column(edge.from).layout});
    ends_[edge.to.node].push_back({index, 1, edge.from.node, &network.column(edge.to).layout});
  }
  forget_messages();
  reprice();
}

void Solver::forget_messages() {
  earlier_.clear();
  for (size_t edge = 0; edge < messages_.size(); ++edge) {
    for (std::vector<double>& message : messages_[edge])
      message.assign(network_->column(network_->edges[edge].to).layouts->size(), 0);
  }
}

void Solver::reprice() {
  earlier_.clear();
  for (int node = 0; node < std::ssize(costs_); ++node) {
    std::vector<double>& costs = costs_[node];
    costs.resize(network_->nodes[node].table->rows());
    for (int row = 0; row < std::ssize(costs); ++row) {
      if (costs[row] != kImpossible) costs[row] = network_->node_cost(node, row, kPriced);
    }
  }
  // Folding may lead an edge back to its own node.
  for (const Network::Edge& edge : network_->edges) {
    if (edge.from.node != edge.to.node) continue;
    std::vector<double>& costs = costs_[edge.to.node];
    for (size_t row = 0; row < costs.size(); ++row) {
      costs[row] += network_->edge_cost(edge, network_->column(edge.from).layout[row],
                                        network_->column(edge.to).layout[row], kPriced);
    }
  }
}

void Solver::send(const End& end, std::span<const double> far, std::span<double> near) const {
  const Network::Edge& edge = network_->edges[end.edge];
  if (edge.is_rigid) {
    std::copy(far.begin(), far.end(), near.begin());
    return;
  }
  const Layouts& layouts = *network_->column(edge.to).layouts;
  const size_t size = far.size();
  const bool at_target = end.side == 1;
  sources_.assign(far.begin(), far.end());
  for (size_t layout = 0; layout < size && !at_target; ++layout)
    sources_[layout] += edge.copy_price * layouts.bytes[layout];

  double* const least = near.data();
  std::fill(near.begin(), near.end(), kImpossible);
  const double* const prices = (at_target ? layouts.from : layouts.to).data();
  const double weight = edge.weight;
  const double tolerance = tolerance_ * weight;
  const auto spread = [&](size_t source) {
    const double start = sources_[source];
    // Prices are those of the cheapest chains, so a layout that is as cheaply reached from another adds nothing.
    if (start >= least[source] - tolerance) return;
    const double* const row = prices + source * size;
#pragma omp simd
    for (size_t layout = 0; layout < size; ++layout) {
      const double reached = start + weight * row[layout];
      least[layout] = reached < least[layout] ? reached : least[layout];
    }
  };
  spread(static_cast<size_t>(std::min_element(sources_.begin(), sources_.end()) - sources_.begin()));
  for (size_t turn = 0; turn < size; ++turn) spread(at_target ? turn : size - 1 - turn);
  for (size_t layout = 0; layout < size; ++layout) {
    least[layout] = std::min(far[layout], least[layout] + (at_target ? edge.copy_price * layouts.bytes[layout] : 0));
  }
}

double Solver::receive(const End& end) {
  by_layout_ = messages_[end.edge][1 - end.side];
  for (double& cost : by_layout_) cost = -cost;
  std::vector<double>& message = messages_[end.edge][end.side];
  send(end, by_layout_, message);
  const double least = least_of(message);
  for (double& cost : message) cost = least == kImpossible ? cost : cost - least;
  return least;
}

double Solver::believe(int node) {
  std::vector<double>& costs = costs_[node];
  beliefs_ = costs;
  for (const End& end : ends_[node]) add_by_layout(beliefs_, *end.layout, messages_[end.edge][end.side]);
  double least = kImpossible;
  for (size_t row = 0; row < costs.size(); ++row) {
    // A row that is ruled out may have met both infinities.
    if (!(beliefs_[row] < kImpossible)) costs[row] = beliefs_[row] = kImpossible;
    least = std::min(least, beliefs_[row]);
  }
  return least;
}

double Solver::visit(int node, bool forward) {
  const auto is_behind = [&](const End& end) { return (end.other < node) == forward; };
  double bound = 0;
  size_t behind = 0;
  for (const End& end : ends_[node]) {
    if (!is_behind(end)) continue;
    bound += receive(end);
    ++behind;
  }
  const double least = believe(node);
  if (least == kImpossible) return kImpossible;
  const double share = 1.0 / static_cast<double>(std::max({behind, ends_[node].size() - behind, size_t{1}}));
  for (const End& end : ends_[node]) {
    if (is_behind(end)) continue;
    std::vector<double>& message = messages_[end.edge][end.side];
    project(beliefs_, *end.layout, message.size(), by_layout_);
    for (size_t layout = 0; layout < message.size(); ++layout) {
      message[layout] =
          by_layout_[layout] == kImpossible ? -kImpossible : message[layout] - share * (by_layout_[layout] - least);
    }
  }
  return bound + least;
}

void Solver::coast() {
  const bool was_moving = !earlier_.empty();
  earlier_.resize(messages_.size());
  for (size_t edge = 0; edge < messages_.size(); ++edge) {
    for (size_t side = 0; side < 2; ++side) {
      std::vector<double>& now = messages_[edge][side];
      std::vector<double>& before = earlier_[edge][side];
      if (!was_moving) before = now;
      for (size_t layout = 0; layout < now.size(); ++layout) {
        const double change = now[layout] - std::exchange(before[layout], now[layout]);
        now[layout] += std::abs(change) < kImpossible ? kMomentum * change : 0;
      }
    }
  }
}

double Solver::sweep() {
  coast();
  const int nodes = static_cast<int>(costs_.size());
  for (int node = 0; node < nodes; ++node) {
    if (visit(node, true) == kImpossible) return kImpossible;
  }
  double bound = 0;
  for (int node = nodes - 1; node >= 0 && bound != kImpossible; --node) bound += visit(node, false);
  return bound;
}

double Solver::cost_along(const End& end, int layout, const Labels& labels) const {
  const Network::Edge& edge = network_->edges[end.edge];
  return end.side == 0 ? network_->edge_cost(edge, layout, network_->layout(edge.to, labels), kPriced)
                       : network_->edge_cost(edge, network_->layout(edge.from, labels), layout, kPriced);
}

Labels Solver::decode() const {
  Labels labels(costs_.size());
  std::vector<double> costs;
  std::vector<double> along;
  for (int node = 0; node < std::ssize(costs_); ++node) {
    costs = costs_[node];
    for (const End& end : ends_[node]) {
      along = messages_[end.edge][end.side];
      for (int layout = 0; end.other < node && layout < std::ssize(along); ++layout)
        along[layout] = cost_along(end, layout, labels);
      add_by_layout(costs, *end.layout, along);
    }
    labels[node] = best_row(costs, 0, tolerance_);
  }
  return labels;
}

std::vector<int> Solver::pick_forest(uint64_t seed) const {
  // Long stretches in the program's order make large trees, so only the start and the direction are drawn.
  const size_t nodes = costs_.size();
  const size_t start = mix(seed, 1) % nodes;
  std::vector<int> order(nodes);
  for (size_t turn = 0; turn < nodes; ++turn)
    order[turn] = static_cast<int>((start + (seed % 2 == 0 ? turn : nodes - turn)) % nodes);
  std::stable_partition(order.begin(), order.end(),
                        [&](int node) { return mix(seed, static_cast<uint64_t>(node) + 2) % 8 != 0; });

  Components trees(nodes);
  std::vector<bool> is_taken(nodes);
  std::vector<int> taken;
  std::vector<int> roots;
  for (const int node : order) {
    roots.clear();
    for (const End& end : ends_[node]) {
      if (is_taken[end.other]) roots.push_back(trees.root(end.other));
    }
    std::sort(roots.begin(), roots.end());
    if (std::adjacent_find(roots.begin(), roots.end()) != roots.end()) continue;
    for (const int root : roots) trees.join(root, node);
    is_taken[node] = true;
    taken.push_back(node);
  }
  return taken;
}

void Solver::polish(Labels& labels, uint64_t seed) const {
  if (costs_.empty()) return;
  const std::vector<int> forest = pick_forest(seed);
  // By row: the least cost of a node and of the tree below it. Empty outside the forest.
  std::vector<std::vector<double>> below(costs_.size());
  for (const int node : forest) below[node] = costs_[node];

  // Parents come before their children. `up` is the end by which a node hangs from its parent.
  std::vector<int> order;
  std::vector<const End*> up(costs_.size());
  std::vector<bool> is_reached(costs_.size());
  std::vector<double> along;
  const auto add_neighbour = [&](int node, const End& end) {
    along.resize(messages_[end.edge][0].size());
    for (int layout = 0; layout < std::ssize(along); ++layout) along[layout] = cost_along(end, layout, labels);
    add_by_layout(below[node], *end.layout, along);
  };
  for (const int root : forest) {
    if (is_reached[root]) continue;
    is_reached[root] = true;
    size_t next = order.size();
    for (order.push_back(root); next < order.size(); ++next) {
      const int node = order[next];
      for (const End& end : ends_[node]) {
        if (below[end.other].empty()) {
          add_neighbour(node, end);
        } else if (is_reached[end.other]) {
          up[node] = &end;
        } else {
          is_reached[end.other] = true;
          order.push_back(end.other);
        }
      }
    }
  }

  std::vector<double> far;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const End* end = up[*node];
    if (end == nullptr) continue;
    const Network::Edge& edge = network_->edges[end->edge];
    const End parents{end->edge, 1 - end->side, *node, &network_->column(end->side == 0 ? edge.to : edge.from).layout};
    project(below[*node], *end->layout, messages_[end->edge][0].size(), far);
    along.resize(far.size());
    send(parents, far, along);
    add_by_layout(below[end->other], *parents.layout, along);
  }
  for (const int node : order) {
    if (up[node] != nullptr) add_neighbour(node, *up[node]);
    labels[node] = best_row(below[node], labels[node], tolerance_);
  }
}

void Solver::unfold(const Solver& folded, const std::vector<int>& edge_of) {
  for (size_t edge = 0; edge < messages_.size(); ++edge) {
    const double weight = folded.network_->edges[edge_of[edge]].weight;
    for (size_t side = 0; side < 2; ++side) {
      std::vector<double>& message = messages_[edge][side] = folded.messages_[edge_of[edge]][side];
      // What equal layers cannot all take, one of them may. So it only starts out as dear.
      make_finite(message);
      for (double& cost : message) cost /= weight;
    }
  }
}

std::vector<double> Solver::regrets(int node) {
  for (const End& end : ends_[node]) receive(end);
  const double least = believe(node);
  std::vector<double> above = beliefs_;
  for (double& cost : above) cost = cost == kImpossible ? cost : cost - least;
  return above;
}

void Solver::fix(int node, int row) {
  earlier_.clear();
  const double kept = costs_[node][row];
  std::fill(costs_[node].begin(), costs_[node].end(), kImpossible);
  costs_[node][row] = kept;
}

void Solver::charge(Network::Port port, const std::vector<double>& by_layout) {
  earlier_.clear();
  add_by_layout(costs_[port.node], network_->column(port).layout, by_layout);
}

Solver::Shares Solver::shares(int edge) const {
  Shares shares = messages_[edge];
  // Each round answers the one before it. Only the first can meet infinities, and only the last must hold.
  for (const int side : {0, 1, 0}) {
    std::vector<double> far = shares[1 - side];
    for (double& cost : far) cost = -cost;
    send({edge, side}, far, shares[side]);
    make_finite(shares[side]);
  }
  return shares;
}

double Solver::sweep_work() const {
  double work = 0;
  for (const auto& sides : messages_) work += static_cast<double>(sides[0].size() * (sides[0].size() + 40));
  return work + 100;
}

}  // namespace shardsim::planning
