#include "sim/plan/folding.hpp"

#include <array>
#include <map>
#include <numeric>
#include <unordered_map>

namespace shardsim::planning {
namespace {

constexpr size_t kFewTasks = 500;
/// A stretch has at least three repeats, and this many tasks after the first.
constexpr size_t kShortestStretch = 12;
constexpr int kPeriodsTried = 96;

/// Compares stretches of a sequence by polynomial hashes. A collision only folds what is not alike, which nodes of
/// different tables ignore.
class Stretches {
 public:
  explicit Stretches(const std::vector<int>& items) : prefixes_(items.size() + 1), powers_(items.size() + 1, 1) {
    constexpr uint64_t kBase = 0x9e3779b97f4a7c15;
    for (size_t index = 0; index < items.size(); ++index) {
      prefixes_[index + 1] = prefixes_[index] * kBase + static_cast<uint64_t>(items[index]) + 1;
      powers_[index + 1] = powers_[index] * kBase;
    }
  }

  /// For how many items the sequence goes on alike from `first` and from the later `second`.
  size_t common_length(size_t first, size_t second) const {
    size_t alike = 0;
    for (size_t unlike = prefixes_.size() - second; alike + 1 < unlike;) {
      const size_t length = (alike + unlike) / 2;
      (hash(first, length) == hash(second, length) ? alike : unlike) = length;
    }
    return alike;
  }

 private:
  uint64_t hash(size_t start, size_t length) const {
    return prefixes_[start + length] - prefixes_[start] * powers_[length];
  }

  std::vector<uint64_t> prefixes_;
  std::vector<uint64_t> powers_;
};

/// For each task, the one that it repeats, or itself.
std::vector<int> find_originals(const Choices& choices) {
  const size_t count = choices.tasks.size();
  std::vector<int> originals(count);
  std::iota(originals.begin(), originals.end(), 0);
  if (count <= kFewTasks) return originals;

  std::vector<int> tables(count);
  std::vector<size_t> next_alike(count);
  std::unordered_map<int, size_t> earliest;
  for (size_t task = count; task-- > 0;) {
    tables[task] = choices.tasks[task].table->id;
    next_alike[task] = std::exchange(earliest.try_emplace(tables[task], count).first->second, task);
  }
  const Stretches stretches(tables);
  for (size_t start = 0; start < count;) {
    size_t period = 1;
    size_t repeated = 0;
    size_t again = next_alike[start];
    for (int tried = 0; tried < kPeriodsTried && again < count; ++tried, again = next_alike[again]) {
      const size_t length = stretches.common_length(start, again);
      if (length < std::max(2 * (again - start), kShortestStretch) || length <= repeated) continue;
      period = again - start;
      repeated = length;
    }
    for (size_t task = start + period; task < start + period + repeated; ++task)
      originals[task] = originals[task - period];
    start += period + repeated;
  }
  return originals;
}

}  // namespace

Labels Folding::unfolded(const Labels& labels) const {
  Labels all;
  all.reserve(node_of.size());
  for (const int node : node_of) all.push_back(labels[node]);
  return all;
}

Folding unfolded(const Model& model) {
  Folding folding{model.network, std::vector<int>(model.network.nodes.size()),
                  std::vector<int>(model.network.edges.size())};
  std::iota(folding.node_of.begin(), folding.node_of.end(), 0);
  std::iota(folding.edge_of.begin(), folding.edge_of.end(), 0);
  return folding;
}

Folding fold(const Model& model, const Choices& choices) {
  const std::vector<int> originals = find_originals(choices);
  Folding folding;
  std::vector<Network::Node>& nodes = folding.network.nodes;
  std::map<std::array<int, 3>, int> node_by_role;
  for (size_t node = 0; node < model.owners.size(); ++node) {
    const auto [task, place] = model.owners[node];
    const Table* table = model.network.nodes[node].table;
    const int owner = task < 0 ? -1 - static_cast<int>(node) : originals[task];
    const auto [found, is_new] = node_by_role.try_emplace({owner, place, table->id}, static_cast<int>(nodes.size()));
    if (is_new) nodes.push_back({table, 0});
    ++nodes[found->second].weight;
    folding.node_of.push_back(found->second);
  }

  std::vector<Network::Edge>& edges = folding.network.edges;
  std::map<std::array<int, 5>, int> edge_by_ends;
  for (Network::Edge edge : model.network.edges) {
    edge.from.node = folding.node_of[edge.from.node];
    edge.to.node = folding.node_of[edge.to.node];
    const auto [found, is_new] = edge_by_ends.try_emplace(
        {edge.from.node, edge.from.column, edge.to.node, edge.to.column, edge.is_rigid ? 1 : 0},
        static_cast<int>(edges.size()));
    if (is_new) {
      edges.push_back(edge);
    } else {
      ++edges[found->second].weight;
    }
    folding.edge_of.push_back(found->second);
  }
  return folding;
}

}  // namespace shardsim::planning
