#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <limits>
#include <vector>

#include "sim/plan/program_graph.hpp"

namespace shardsim::planning {

inline constexpr double kImpossible = std::numeric_limits<double>::infinity();

class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}

  /// Whether `share` of the time is up. Whoever hears so cuts its work short.
  bool has_passed(double share = 1) const {
    const bool is_late = std::chrono::duration<double>(Clock::now() - start_).count() >= share * seconds_;
    if (is_late) has_cut_short_ = true;
    return is_late;
  }
  bool has_cut_short() const { return has_cut_short_; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  double seconds_;
  mutable std::atomic<bool> has_cut_short_ = false;
};

/// What is minimised.
struct Objective {
  /// Estimated seconds, or else traffic.
  bool is_time = false;
  /// A rank's operations a second; 0 if work is free.
  double flops = 0;

  double price(const Cost& cost, double work = 0) const {
    return is_time ? cost.seconds + (flops > 0 ? work / flops : 0) : static_cast<double>(cost.traffic);
  }
};

/// The placements that are weighed for the tensors of one shape and dtype, and what moving between them costs.
struct Layouts {
  Tensor meta;
  std::vector<Placements> placements = {};
  /// On the fullest rank.
  std::vector<double> bytes = {};
  /// Square, by rows: the price of the cheapest chain of redistributions from a layout, and to a layout.
  std::vector<double> from = {};
  std::vector<double> to = {};
  /// The most that a chain is charged only to break ties.
  double most_for_ties = 0;

  /// Far-fetched layouts and moves are weighed only for small tensors, whose costs are quick to count.
  bool is_large() const { return meta.numel() > (1 << 16); }
  size_t size() const { return placements.size(); }
  double price(int source, int target) const {
    return from[static_cast<size_t>(source) * size() + static_cast<size_t>(target)];
  }
};

/// The ways to run a call, or to hold a tensor. A way is a row, and a tensor is a column.
struct Table {
  struct Column {
    const Layouts* layouts = nullptr;
    std::vector<int> layout = {};
  };

  std::vector<Column> columns;
  std::vector<double> cost;
  /// Bytes of the copies that the call makes for itself; empty if it never does.
  std::vector<double> scratch;
  /// How many tables were made before it.
  int id = 0;

  size_t rows() const { return cost.size(); }
};

/// All that can be chosen. A task's columns are its uses, and then those of its outputs that are variables.
/// Every row is the propagator's own answer for tensors that lie as the row says.
struct Choices {
  struct Place {
    const Table* table = nullptr;
    /// The row that choosing line by line takes.
    int usual = 0;
  };

  std::vector<Place> tasks;
  std::vector<Place> inputs;
  /// For each variable, a table with one row for each of its layouts.
  std::vector<Place> variables;
  /// What each redistribution is charged, so that of equal plans the shortest wins.
  double line_price = 0;
  /// What a byte of traffic is charged for the same reason, where links are free.
  double byte_price = 0;
  Objective objective;
  Mesh mesh;
  Planner planner = Planner::direct;

  std::deque<Layouts> layouts;
  std::deque<Table> tables;

  /// The layouts that the cheapest chain of redistributions passes, the target included.
  std::vector<int> chain(const Layouts& among, int source, int target) const;
};

/// False if time ran out. `is_free` says of each input whether its placements are open.
bool list_choices(const ProgramGraph& graph, const std::vector<bool>& is_free, Propagator& propagator,
                  const Deadline& deadline, Choices& choices);

/// Fills in the prices of all layouts; false if time ran out.
bool price_moves(Choices& choices, const Deadline& deadline);

}  // namespace shardsim::planning
