#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/function_ref.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

enum class Planner : uint8_t {
  /// The least traffic: each rank receives only the elements that it lacks.
  direct,
  /// Only the standard collectives, one mesh axis at a time.
  stepwise,
};

struct Cost {
  /// Payload bytes, summed over all ranks of the whole mesh.
  int64_t traffic = 0;
  /// Steps that move bytes.
  int64_t collectives = 0;
  /// Estimated time; zero unless the mesh is timed.
  double seconds = 0;

  Cost& operator+=(const Cost& other) {
    traffic += other.traffic;
    collectives += other.collectives;
    seconds += other.seconds;
    return *this;
  }
};

struct PlanStep {
  enum class Kind : uint8_t { local, all_gather, all_reduce, reduce_scatter, all_to_all, exchange };

  Kind kind = Kind::local;
  /// The mesh axes along which bytes move.
  std::vector<int> axes;
  Placements from;
  Placements to;
  Cost cost;
};

/// How one tensor gets from its placements to others: a pure function of metadata.
struct Plan {
  TensorSpec source;
  Placements target;
  std::vector<PlanStep> steps;
  Cost cost;
};

/// Plans between any two lists that pass `checked_placements`.
Plan plan_redistribution(const TensorSpec& source, const Placements& target, Planner planner = Planner::direct);

/// The cost of that plan alone. The propagator asks this many times a call.
Cost redistribution_cost(const TensorSpec& source, const Placements& target, Planner planner = Planner::direct);

/// Visits every message of the plan as (sender, receiver, bytes). Time grows with their number.
void for_each_transfer(const Plan& plan, FunctionRef<void(int, int, int64_t)> visit);

/// `all-reduce(sum) over tp`
std::string describe(const PlanStep& step, const Mesh& mesh);

}  // namespace shardsim
