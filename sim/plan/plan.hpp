#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/explain/summary.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

struct PlanOptions {
  Planner planner = Planner::direct;
  /// A ceiling on `explain`'s peak memory.
  std::optional<int64_t> fit = {};
  /// A rank's operations a second; 0 if work is free.
  double flops = 0;
  /// After this many seconds the best plan so far is taken.
  double time_limit = 60;
  /// The inputs whose placements the plan chooses.
  std::vector<std::string> free_inputs = {};
};

/// What `explain` says of a scenario, with the time of its work added.
struct PlanFigures {
  Cost cost;
  int64_t peak_memory = 0;
};

struct ProgramPlan {
  enum class Status : uint8_t {
    planned,
    /// Nothing was found that fits. The plan is the smallest one.
    infeasible,
    /// There is no plan.
    refused,
  };

  Status status = Status::planned;
  /// Why it is refused or infeasible, or why it is left as written.
  std::string message = {};
  /// The line that is refused, or where the scenario starts.
  SourceLocation source = {};
  Scenario scenario = {};
  PlanFigures figures = {};
  /// The original program, on inputs that lie as planned.
  PlanFigures line_by_line = {};
  /// Whether estimated time was minimised, or traffic.
  bool minimises_time = false;
  /// On that, for the plans within the limit.
  double lower_bound = 0;
  bool ran_out_of_time = false;
  int added_lines = 0;
  std::vector<TrafficSummary::Share> by_axis = {};
  /// Where inputs are free and no limit is given: ever smaller and dearer plans.
  std::vector<PlanFigures> trade_offs = {};

  double minimised(const PlanFigures& of) const {
    return minimises_time ? of.cost.seconds : static_cast<double>(of.cost.traffic);
  }
};

/// Chooses the placements of the whole program at once. `registry` is the one that the scenario was read with.
/// Rejects a scenario that `explain` finds invalid.
ProgramPlan plan_program(const Scenario& scenario, const Registry& registry, const PlanOptions& options = {});

std::string_view to_string(ProgramPlan::Status status);

}  // namespace shardsim
