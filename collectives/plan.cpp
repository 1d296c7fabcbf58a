#include "collectives/plan.hpp"

#include <fmt/core.h>

#include "collectives/blocks.hpp"
#include "collectives/move.hpp"
#include "collectives/stepwise.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// Settles whether replicas share a reduction, each taking a part, or all repeat it. Returns the cost.
Cost choose_cheapest(Move& move) {
  const Cost shared = cost_of(move);
  if (move.reduced == 0 || move.unchanged_replicas() == 0) return shared;
  Move apart = move;
  apart.keep_replicas_apart();
  const Cost repeated = cost_of(apart);
  if (cheaper(shared, repeated)) return shared;
  move.keep_replicas_apart();
  return repeated;
}

void visit_transfers(const Move& move, FunctionRef<void(int, int, int64_t)> visit) {
  const Mesh& mesh = move.mesh;
  const Blocks blocks(move);
  const std::vector<int> needers = group_offsets(mesh, move.gathered);
  const std::vector<int> owners = group_offsets(mesh, move.owners());
  const std::vector<int> contributors = group_offsets(mesh, move.reduced);
  const auto transfer = [&](int sender, int receiver, int64_t elements) {
    if (sender != receiver) visit(sender, receiver, elements * item_size(move.meta.dtype()));
  };
  const auto visit_block = [&](int origin, const Block& block) {
    const auto holder_near = [&](int rank) { return origin + block.holder + offset_along(mesh, move.replicas, rank); };
    const int first_needer = origin + block.needer;
    if (move.reduced == 0) {
      for (const int needer : needers) transfer(holder_near(first_needer + needer), first_needer + needer, block.size);
      return;
    }
    for (int64_t part = 0; part < std::ssize(owners); ++part) {
      const int64_t elements = chunk(block.size, std::ssize(owners), part).length;
      if (elements == 0) break;
      const int owner = first_needer + block.nearest + owners[part];
      for (const int contributor : contributors) transfer(holder_near(owner) + contributor, owner, elements);
      for (const int needer : needers) transfer(owner, first_needer + needer, elements);
    }
  };
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    if (origin_of(move, rank) != rank) continue;
    for (int64_t index = 0; index < blocks.count(); ++index) visit_block(rank, blocks[index]);
  }
}

std::string name_axes(const Mesh& mesh, AxisSet axes) {
  std::string names;
  for (const int axis : list_axes(axes)) names += (names.empty() ? "" : ", ") + mesh.axes()[axis].name;
  return names;
}

}  // namespace

Plan plan_redistribution(const TensorSpec& source, const Placements& target, Planner planner) {
  Plan plan{.source = source, .target = target};
  if (source.placements == target) return plan;
  if (planner == Planner::stepwise) {
    plan.steps = plan_stepwise(source, target);
  } else {
    Move move(source.meta, source.mesh, source.placements, target);
    const Cost cost = choose_cheapest(move);
    plan.steps.push_back(step_of(move, cost));
  }
  for (const PlanStep& step : plan.steps) plan.cost += step.cost;
  return plan;
}

Cost redistribution_cost(const TensorSpec& source, const Placements& target, Planner planner) {
  if (planner == Planner::stepwise) return plan_redistribution(source, target, planner).cost;
  Move move(source.meta, source.mesh, source.placements, target);
  return choose_cheapest(move);
}

void for_each_transfer(const Plan& plan, FunctionRef<void(int, int, int64_t)> visit) {
  for (const PlanStep& step : plan.steps) {
    if (step.cost.traffic > 0) visit_transfers(move_of(plan.source, step), visit);
  }
}

std::string describe(const PlanStep& step, const Mesh& mesh) {
  constexpr const char* kNames[] = {"local", "all-gather", "all-reduce", "reduce-scatter", "all-to-all", "exchange"};
  std::string text = kNames[static_cast<int>(step.kind)];
  if (step.kind == PlanStep::Kind::local) return text;

  AxisSet sharing = 0;
  std::string reduction;
  for (const int axis : step.axes) {
    const Placement& before = step.from[axis];
    if (before.is_replicate()) sharing |= axis_bit(axis);
    if (before.is_partial() && reduction.empty()) reduction = fmt::format("({})", to_string(before.reduction));
  }
  text += fmt::format("{} over {}", reduction, name_axes(mesh, axis_set(step.axes) & ~sharing));
  if (sharing != 0) text += fmt::format(", shared among {}", name_axes(mesh, sharing));
  return text;
}

}  // namespace shardsim
