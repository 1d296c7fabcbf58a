#include "sim/plan/branching.hpp"

#include <algorithm>
#include <numeric>

namespace shardsim::planning {
namespace {

constexpr double kAllowance = 1.5e9;
/// Each offer is explained, which takes far longer than a sweep.
constexpr int kMaxOffers = 100;
constexpr int kSweepsPerBranch = 3;

class Brancher {
 public:
  Brancher(const Branching& task, const Deadline& deadline)
      : task_(task), network_(task.model.network), deadline_(deadline), fixed_(network_.nodes.size(), -1) {}

  /// False if it had to give up.
  bool explore(Solver solver) {
    double bound = 0;
    for (int sweep = 0; sweep < kSweepsPerBranch; ++sweep) {
      work_ += solver.sweep_work();
      bound = solver.sweep() - task_.limit_price;
      if (is_beaten(bound)) return true;
    }
    if (work_ > kAllowance || deadline_.has_passed()) return false;
    const Labels labels = solver.decode();
    consider(labels);
    if (is_beaten(bound)) return true;

    // Where the labelling goes most against the messages, the bound has most to gain.
    int node = -1;
    std::vector<double> regrets;
    for (int other = 0; other < std::ssize(fixed_); ++other) {
      if (fixed_[other] >= 0) continue;
      std::vector<double> found = solver.regrets(other);
      if (node >= 0 && found[labels[other]] <= regrets[labels[node]] + task_.slack) continue;
      node = other;
      regrets = std::move(found);
    }
    if (node < 0) return true;
    std::vector<int> rows(regrets.size());
    std::iota(rows.begin(), rows.end(), 0);
    std::stable_sort(rows.begin(), rows.end(), [&](int a, int b) { return regrets[a] < regrets[b]; });
    for (const int row : rows) {
      if (regrets[row] == kImpossible) break;
      fixed_[node] = row;
      if (must_overflow()) continue;
      Solver branch = solver;
      branch.fix(node, row);
      if (!explore(std::move(branch))) return false;
    }
    fixed_[node] = -1;
    return true;
  }

 private:
  bool is_beaten(double bound) const { return bound == kImpossible || bound >= task_.best - task_.slack; }

  void consider(const Labels& labels) {
    if (is_beaten(network_.cost(labels, Network::Memory::free))) return;
    const std::vector<double> memory = task_.model.memory(labels);
    if (*std::max_element(memory.begin(), memory.end()) > task_.limit) return;
    work_ += kAllowance / kMaxOffers;
    task_.best = std::min(task_.best, task_.offer(labels));
  }

  /// Whether what is fixed takes too much memory, even if all else takes the least that it can.
  bool must_overflow() const {
    if (task_.limit == kImpossible) return false;
    std::vector<double> held(static_cast<size_t>(task_.model.steps) + 1);
    for (const Charge& charge : task_.model.charges) {
      const bool is_known =
          fixed_[charge.port.node] >= 0 && (charge.edge < 0 || fixed_[network_.edges[charge.edge].from.node] >= 0);
      double bytes = is_known ? task_.model.bytes(charge, fixed_) : 0;
      if (!is_known && charge.kind == Charge::Kind::tensor) {
        const std::vector<double>& sizes = network_.column(charge.port).layouts->bytes;
        bytes = charge.share * *std::min_element(sizes.begin(), sizes.end());
      }
      held[charge.first] += bytes;
      held[charge.last + 1] -= bytes;
    }
    std::partial_sum(held.begin(), held.end(), held.begin());
    return *std::max_element(held.begin(), held.end()) > task_.limit;
  }

  Branching task_;
  const Network& network_;
  const Deadline& deadline_;
  /// The row of each node that is decided, else -1.
  Labels fixed_;
  double work_ = 0;
};

}  // namespace

bool search_all(Branching branching, const Solver& solver, const Deadline& deadline) {
  return Brancher(branching, deadline).explore(solver);
}

}  // namespace shardsim::planning
