// The seam is given for the forward pass. Which nodes of the backward pass and of the optimizer belong on each side of
// it is then a minimum cut. This is the only file that sees Boost.Graph.

#include "sim/plan/splicing.hpp"

// g++ 12 takes the empty optionals in Boost.Graph's edge iterators for values that are read unset.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#include <cmath>
#include <numeric>

namespace shardsim::planning {
namespace {

/// Capacities are whole numbers, so that flows are exact: this many stand for the dearer plan's cost.
constexpr double kResolution = 1e9;
constexpr int64_t kUncuttable = int64_t{1} << 40;
/// A step of the forward pass keeps to its side unless that is impossible.
constexpr int64_t kHeld = int64_t{1} << 32;
/// The seam may shift by this many steps to where it is cheapest.
constexpr int kLeeway = 12;

class FlowGraph {
 public:
  explicit FlowGraph(size_t nodes) : graph_(nodes + 2), source_(nodes), sink_(nodes + 1) {
    for (size_t node = 0; node < nodes; ++node)
      terminals_.emplace_back(link(source_, node, 0, 0), link(node, sink_, 0, 0));
  }

  /// What it costs that `a` is on the first side and `b` on the second, and the reverse.
  void add_pair(size_t a, size_t b, int64_t one_way, int64_t other_way) { link(a, b, one_way, other_way); }

  /// For each node, whether the cheapest cut has it on the first side. `extra` is what the second costs it more.
  std::vector<bool> cut(const std::vector<int64_t>& extra) {
    for (size_t node = 0; node < extra.size(); ++node) {
      graph_[terminals_[node].first].capacity = std::max<int64_t>(extra[node], 0);
      graph_[terminals_[node].second].capacity = std::max<int64_t>(-extra[node], 0);
    }
    std::vector<boost::default_color_type> colors(extra.size() + 2);
    boost::boykov_kolmogorov_max_flow(graph_, boost::get(&Arc::capacity, graph_), boost::get(&Arc::residual, graph_),
                                      boost::get(&Arc::reverse, graph_), colors.data(),
                                      boost::get(boost::vertex_index, graph_), source_, sink_);
    std::vector<bool> is_first;
    for (size_t node = 0; node < extra.size(); ++node) is_first.push_back(colors[node] == colors[source_]);
    return is_first;
  }

 private:
  using ArcId = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>::edge_descriptor;
  struct Arc {
    int64_t capacity = 0;
    int64_t residual = 0;
    ArcId reverse = {};
  };

  ArcId link(size_t from, size_t to, int64_t capacity, int64_t back_capacity) {
    const ArcId forth = boost::add_edge(from, to, Arc{capacity}, graph_).first;
    const ArcId back = boost::add_edge(to, from, Arc{back_capacity, 0, forth}, graph_).first;
    graph_[forth].reverse = back;
    return forth;
  }

  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Arc> graph_;
  size_t source_;
  size_t sink_;
  std::vector<std::pair<ArcId, ArcId>> terminals_;
};

/// Where the forward pass ends: the step at which the most tensors wait that do not live to the end.
int turning_point(const Model& model) {
  std::vector<int> waiting(static_cast<size_t>(model.steps) + 1);
  for (const Charge& charge : model.charges) {
    if (charge.kind != Charge::Kind::tensor || charge.last + 1 == model.steps) continue;
    ++waiting[charge.first];
    --waiting[charge.last + 1];
  }
  std::partial_sum(waiting.begin(), waiting.end(), waiting.begin());
  return static_cast<int>(std::max_element(waiting.begin(), waiting.end()) - waiting.begin());
}

class Splicer {
 public:
  Splicer(const Model& model, const Candidate& first, const Candidate& second)
      : model_(model),
        first_(first.labels),
        second_(second.labels),
        end_(turning_point(model)),
        graph_(first_.size()),
        extra_(first_.size()) {
    const Network& network = model.network;
    const double unit = std::max(first.cost, second.cost) / kResolution;
    const auto whole = [&](double cost) {
      return std::llround(std::min(cost / unit, static_cast<double>(kUncuttable)));
    };
    constexpr Network::Memory kPriced = Network::Memory::priced;
    for (int node = 0; node < std::ssize(first_); ++node) {
      extra_[node] = whole(network.node_cost(node, second_[node], kPriced)) -
                     whole(network.node_cost(node, first_[node], kPriced));
    }
    for (const Network::Edge& edge : network.edges) {
      const auto cost = [&](const Labels& from, const Labels& to) -> int64_t {
        return whole(network.edge_cost(edge, network.layout(edge.from, from), network.layout(edge.to, to), kPriced));
      };
      // A cut takes no negative capacities. Where one would be, a seam is reckoned dearer than it is.
      const int64_t both_first = cost(first_, first_);
      const int64_t both_second = cost(second_, second_);
      const int64_t one_way = cost(first_, second_) - both_first;
      const int64_t other_way = cost(second_, first_) - both_second;
      const int64_t shift = one_way < 0 ? one_way : other_way < 0 ? -other_way : 0;
      extra_[edge.from.node] += both_second - both_first - shift;
      extra_[edge.to.node] += shift;
      graph_.add_pair(edge.from.node, edge.to.node, std::max<int64_t>(one_way - shift, 0),
                      std::max<int64_t>(other_way + shift, 0));
    }
  }

  int end() const { return end_; }

  /// The forward pass runs as the first plan up to about `seam`, and then as the second.
  Candidate at(int seam) {
    std::vector<int64_t> extra = extra_;
    for (const Station& station : model_.stations) {
      if (station.role != Station::Role::operand || station.step > end_ || std::abs(station.step - seam) <= kLeeway)
        continue;
      extra[station.port.node] += station.step < seam ? kHeld : -kHeld;
    }
    const std::vector<bool> is_first = graph_.cut(extra);
    Labels labels = second_;
    for (size_t node = 0; node < labels.size(); ++node) labels[node] = is_first[node] ? first_[node] : second_[node];
    return {model_, std::move(labels)};
  }

 private:
  const Model& model_;
  const Labels& first_;
  const Labels& second_;
  int end_;
  FlowGraph graph_;
  std::vector<int64_t> extra_;
};

}  // namespace

Candidate splice(const Model& model, const Candidate& fitting, const Candidate& cheaper,
                 const std::vector<double>& limits, const Deadline& deadline) {
  Candidate best = fitting;
  for (const bool cheaper_first : {true, false}) {
    Splicer splicer(model, cheaper_first ? cheaper : fitting, cheaper_first ? fitting : cheaper);
    int fits = cheaper_first ? 0 : splicer.end();
    int overflows = splicer.end() - fits;
    while (std::abs(fits - overflows) > kLeeway && !deadline.has_passed()) {
      const int seam = (fits + overflows) / 2;
      Candidate spliced = splicer.at(seam);
      (spliced.excess(limits) == 0 ? fits : overflows) = seam;
      if (spliced.cost != kImpossible && spliced.beats(best, limits)) best = std::move(spliced);
    }
  }
  return best;
}

}  // namespace shardsim::planning
