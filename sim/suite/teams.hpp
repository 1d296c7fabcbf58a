#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// The processes `first` to `first + count - 1`.
struct TeamRange {
  int first = 0;
  int count = 0;

  bool has(int process) const { return process >= first && process < first + count; }
  bool operator==(const TeamRange&) const = default;
};

/// Gives each scenario of a suite, in order, to the processes that will be free first. Every process
/// plans alike and works through its scenarios in that order, so teams need no coordinator and cannot deadlock.
class TeamPlanner {
 public:
  explicit TeamPlanner(int processes) : busy_until_(processes) {}

  /// One process for each rank, or all if they are fewer. `work` is in any unit, but always the same.
  TeamRange assign(int ranks, int64_t work);

 private:
  std::vector<double> busy_until_;
};

/// The elements of all inputs, or the largest int64 if they are more.
int64_t input_elements(const Scenario& scenario);

/// A rough guess at a scenario's running time, from its size alone.
int64_t estimate_work(const Scenario& scenario);

}  // namespace shardsim
