#include <algorithm>

#include "ops/builtin.hpp"
#include "sim/runtime/wire.hpp"
#include "sim/spmd/launch_judge.hpp"
#include "sim/spmd/launch_reference.hpp"
#include "sim/spmd/rank_state.hpp"
#include "sim/verify/by_hand/groups.hpp"

namespace shardsim {
namespace {

void run_rank(RankState& state, FunctionRef<void(Rank&)> function) {
  Rank rank(state);
  try {
    function(rank);
  } catch (const RunFailed&) {
    throw;
  } catch (const std::exception& error) {
    const Site site = state.dispatcher.executor().site();
    Failure failure{
        FailureKind::refused, site.line, {state.rank}, fmt::format("rank {} threw: {}", state.rank, error.what())};
    if (site.line > 0) failure.details = {{"its last call", fmt::format("{}:{}", site.file, site.line)}};
    throw RunFailed(std::move(failure));
  }
}

/// This process's part of the result.
LaunchResult run_team(Transport& team, const Mesh& mesh, FunctionRef<void(Rank&)> function,
                      const LaunchOptions& options) {
  Propagator propagator(options.registry != nullptr ? *options.registry : builtin_ops(),
                        {.planner = options.planner, .strict = options.strict});
  Runtime runtime{.propagator = propagator,
                  .mesh = mesh,
                  .strict = options.strict,
                  .independent_groups = true,
                  .observer = options.observer};
  Scheduler scheduler(team, {mesh.world_size(), options.schedule, options.observer});
  std::vector<std::vector<int>> cohorts;
  for (const int rank : scheduler.hosted_ranks()) cohorts.push_back({rank});
  LaunchJudge judge(propagator.registry());
  by_hand::Groups groups(mesh);
  LaunchReference reference(options.reference);
  LaunchResult result;
  try {
    scheduler.run(
        cohorts,
        [&](Cohort& cohort) {
          const auto state = std::make_shared<RankState>(runtime, cohort, options.seed);
          if (options.judge_values) state->judge = &judge;
          state->groups = &groups;
          state->reference = &reference;
          run_rank(*state, function);
        },
        [] {});
  } catch (const RunFailed& failed) {
    result.failure = failed.failure();
  } catch (const std::exception& error) {
    result.failure = {.kind = FailureKind::refused, .message = error.what()};
  }
  result.traffic = scheduler.traffic_received();
  if (options.judge_values) judge.finish(team, result);
  if (!options.reference.empty()) reference.finish(team, mesh, result);
  return result;
}

}  // namespace

std::string to_string(const LaunchResult& result) {
  if (!result.failure) {
    std::string text = fmt::format("all ranks finished, having moved {} bytes", result.traffic);
    for (const auto& [name, placements] : result.layouts)
      text += fmt::format("\n  {} is the reference under {}", name, to_string(placements));
    for (const auto& [subject, reason] : result.unchecked)
      text += fmt::format("\n  unchecked: {}: {}", subject, reason);
    return text;
  }
  std::string text = fmt::format("{}: {}", to_string(result.failure->kind), result.failure->message);
  for (const auto& [label, detail] : result.failure->details) text += fmt::format("\n  {}: {}", label, detail);
  return text;
}

LaunchResult launch(Transport& job, const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options) {
  if (mesh.copies() != 1) reject("launch takes a whole mesh, not a sub-mesh");
  LaunchResult result;
  const int hosts = std::min(job.processes(), mesh.size());
  if (job.process() < hosts) result = run_team(*job.team(0, hosts), mesh, function, options);

  // Spare processes learn the outcome too.
  WireWriter own;
  own.integer(result.traffic);
  int64_t traffic = 0;
  for (const Bytes& message : job.gather(own.take())) traffic += WireReader(message).integer();
  WireWriter outcome;
  outcome.integer(traffic);
  outcome.unchecked(result.unchecked);
  outcome.layouts(result.layouts);
  if (result.failure) outcome.failure(*result.failure);
  const Bytes message = job.broadcast(outcome.take());
  WireReader wire(message);
  result.traffic = wire.integer();
  result.unchecked = wire.unchecked();
  result.layouts = wire.layouts();
  if (!wire.at_end()) result.failure = wire.failure();
  return result;
}

LaunchResult launch(const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options) {
  return launch(*single_process_transport(), mesh, function, options);
}

}  // namespace shardsim
