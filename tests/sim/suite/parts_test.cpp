#include <gtest/gtest.h>

#include <atomic>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/suite/job_setup.hpp"
#include "sim/suite/schedules.hpp"
#include "sim/suite/teams.hpp"

namespace shardsim {
namespace {

TEST(TeamPlanner, GivesEachScenarioTheProcessesThatAreFreeFirst) {
  TeamPlanner planner(5);
  EXPECT_EQ(planner.assign(2, 100), (TeamRange{0, 2}));
  EXPECT_EQ(planner.assign(2, 10), (TeamRange{2, 2}));
  EXPECT_EQ(planner.assign(1, 10), (TeamRange{4, 1}));
  EXPECT_EQ(planner.assign(3, 10), (TeamRange{2, 3}));
  EXPECT_EQ(planner.assign(64, 10), (TeamRange{0, 5}));
}

TEST(CommonKernel, IsTheBestThatAllHostsCanRun) {
  EXPECT_EQ(common_kernel({"Zen", "Zen"}), "Zen");
  EXPECT_EQ(common_kernel({"Cooperlake", "Zen"}), "Haswell");
  EXPECT_EQ(common_kernel({"SkylakeX", "Nehalem", "Haswell"}), "Nehalem");
  EXPECT_EQ(common_kernel({"Bulldozer", "Haswell"}), "Prescott");
}

/// Notes the order in which ranks reach line 1.
class LineWatcher final : public ProgressObserver {
 public:
  void reached(std::span<const int> ranks, Site site) override {
    if (site.line == 1) order.insert(order.end(), ranks.begin(), ranks.end());
  }
  void entered(std::span<const int>, Site, int64_t, std::string_view, const Plan&) override {}

  std::vector<int> order;
};

constexpr const char* kSum =
    "{mesh: 6, tensors: {x: {shape: [5], placements: [P]}}, program: 'y = redistribute(x, [R])'}";

TEST(Schedules, VaryTheOrderOfRanksAndReplayFromTheirSeed) {
  const Scenario scenario = parse_scenario(kSum, builtin_ops());
  const auto order_under = [&](std::optional<uint64_t> seed, int count) {
    LineWatcher watcher;
    const RunOptions options{.schedule = seed, .observer = &watcher};
    ScenarioRunner runner(builtin_ops(), options);
    EXPECT_EQ(run_schedules(runner, scenario, *single_process_transport(), options, count).result.status, Status::pass);
    return watcher.order;
  };
  EXPECT_EQ(order_under({}, 3).size(), 4 * order_under({}, 0).size());
  EXPECT_EQ(order_under(1, 0), order_under(1, 0));
  EXPECT_NE(order_under(1, 0), order_under(2, 0));
}

TEST(Schedules, ATeamStopsAtTheFirstThatFailsAndNamesItsSeed) {
  // An op that goes wrong once the first runs are over.
  static std::atomic<int> calls;
  calls = 0;
  Registry registry(&builtin_ops());
  registry.define("test::tiring(Tensor x) -> Tensor")
      .shapes([](const Call& call) -> Tensors { return {call.tensor("x")}; })
      .kernel([](const Call& call) -> Tensors {
        if (++calls > 10) refuse("tired");
        return {call.tensor("x")};
      });
  const Scenario scenario =
      parse_scenario("{mesh: 2, tensors: {x: {shape: [2]}}, program: y = test.tiring(x)}", registry);
  run_on_threads(2, [&](Transport& team) {
    ScenarioRunner runner(registry, {});
    const ScenarioOutcome outcome = run_schedules(runner, scenario, team, {}, 100);
    if (team.process() != 0) return;
    EXPECT_EQ(outcome.result.status, Status::fail);
    EXPECT_TRUE(outcome.schedule.has_value());
  });
  EXPECT_LT(calls, 20);
}

}  // namespace
}  // namespace shardsim
