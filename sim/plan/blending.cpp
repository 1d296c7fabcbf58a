#include "sim/plan/blending.hpp"

#include <algorithm>
#include <tuple>

#include "sim/plan/room.hpp"

namespace shardsim::planning {
namespace {

struct Part {
  int index = 0;
  double extra_cost = 0;
  /// From which step on it holds how many bytes more, in order.
  std::vector<std::pair<int, double>> changes = {};
  /// Parts are tried in this order.
  double rank = 0;

  /// Visits each stretch of steps in which it changes what is held.
  template <class Visit>
  void for_each_stretch(const Visit& visit) const {
    double more = 0;
    for (size_t change = 0; change + 1 < changes.size(); ++change) {
      more += changes[change].second;
      const Room::Steps steps{changes[change].first, changes[change + 1].first};
      if (more != 0 && steps.first < steps.end) visit(steps, more);
    }
  }
};

}  // namespace

Candidate::Candidate(const Model& model, Labels chosen)
    : labels(std::move(chosen)),
      cost(model.network.cost(labels, Network::Memory::free)),
      memory(model.memory(labels)),
      peak(*std::max_element(memory.begin(), memory.end())) {}

double Candidate::excess(const std::vector<double>& limits) const {
  double total = 0;
  for (size_t step = 0; step < memory.size(); ++step) total += shortfall(limits[step] - memory[step]);
  return total;
}

bool Candidate::beats(const Candidate& other, const std::vector<double>& limits) const {
  return std::pair(excess(limits), cost) < std::pair(other.excess(limits), other.cost);
}

Candidate blend(const Model& model, const Candidate& start, const Candidate& other, const std::vector<double>& limits) {
  const Differences differences = find_differences(model.network, start.labels, other.labels, Network::Memory::free);
  std::vector<Part> parts;
  for (const double cost : differences.extra_cost) parts.push_back({static_cast<int>(parts.size()), cost});
  for (const Charge& charge : model.charges) {
    const int source = charge.edge < 0 ? -1 : differences.part_of[model.network.edges[charge.edge].from.node];
    const int part = std::max(differences.part_of[charge.port.node], source);
    const double more = part < 0 ? 0 : model.bytes(charge, other.labels) - model.bytes(charge, start.labels);
    if (more == 0) continue;
    parts[part].changes.emplace_back(charge.first, more);
    parts[part].changes.emplace_back(charge.last + 1, -more);
  }
  for (Part& part : parts) std::sort(part.changes.begin(), part.changes.end());

  std::vector<double> left = limits;
  for (size_t step = 0; step < left.size(); ++step) left[step] -= start.memory[step];
  Room room(left);
  std::vector<bool> is_taken(parts.size());
  const auto extra_excess = [&](const Part& part) {
    double extra = 0;
    part.for_each_stretch([&](Room::Steps steps, double more) { extra += room.extra_shortfall(steps, more); });
    return extra;
  };
  const auto take_in_order = [&](FunctionRef<bool(const Part&)> helps) {
    std::sort(parts.begin(), parts.end(),
              [](const Part& a, const Part& b) { return std::tie(a.rank, a.index) < std::tie(b.rank, b.index); });
    for (const Part& part : parts) {
      if (is_taken[part.index] || part.rank == kImpossible || !helps(part)) continue;
      part.for_each_stretch([&](Room::Steps steps, double more) { room.take(steps, more); });
      is_taken[part.index] = true;
    }
  };

  if (start.excess(limits) > 0) {
    for (Part& part : parts) {
      const double relief = -extra_excess(part);
      part.rank = relief > 0 ? part.extra_cost / relief : kImpossible;
    }
    take_in_order([&](const Part& part) { return extra_excess(part) < 0; });
  }
  for (Part& part : parts) {
    // The share of the room that it takes where that is largest.
    double crowding = 1e-9;
    if (part.extra_cost < 0) {
      part.for_each_stretch([&](Room::Steps steps, double more) {
        crowding = std::max(crowding, more / std::max(room.least(steps), 1.0));
      });
    }
    part.rank = part.extra_cost < 0 ? part.extra_cost / crowding : kImpossible;
  }
  take_in_order([&](const Part& part) { return extra_excess(part) <= 0; });

  Labels labels = start.labels;
  for (size_t node = 0; node < labels.size(); ++node) {
    if (differences.part_of[node] >= 0 && is_taken[differences.part_of[node]]) labels[node] = other.labels[node];
  }
  return {model, std::move(labels)};
}

}  // namespace shardsim::planning
