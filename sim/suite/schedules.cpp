#include "sim/suite/schedules.hpp"

#include <chrono>
#include <thread>

#include "tensor/random.hpp"

namespace shardsim {
namespace {

/// Holds some of a process's messages back for a moment.
class DelayedTransport final : public Transport {
 public:
  DelayedTransport(Transport& inner, uint64_t seed) : inner_(inner), random_(mix(seed, inner.process())) {}

  int process() const override { return inner_.process(); }
  int processes() const override { return inner_.processes(); }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    constexpr double kChance = 0.2;
    constexpr int64_t kLongestMicroseconds = 200;
    if (!sends.empty() && random_.chance(kChance)) {
      std::this_thread::sleep_for(std::chrono::microseconds(random_.integer(1, kLongestMicroseconds)));
    }
    inner_.exchange(sends, receives);
  }

 private:
  Transport& inner_;
  Random random_;
};

ScenarioOutcome run_once(ScenarioRunner& runner, const Scenario& scenario, Transport& team,
                         std::optional<uint64_t> schedule) {
  runner.set_schedule(schedule);
  if (!schedule) return {runner.run(scenario, team)};
  DelayedTransport delayed(team, *schedule);
  return {runner.run(scenario, delayed), schedule};
}

}  // namespace

ScenarioOutcome run_schedules(ScenarioRunner& runner, const Scenario& scenario, Transport& team,
                              const RunOptions& options, int count) {
  ScenarioOutcome outcome = run_once(runner, scenario, team, options.schedule);
  for (int index = 0; index < count; ++index) {
    // Only process 0 knows the result.
    if (team.broadcast(outcome.result.status == Status::pass ? "again" : "").empty()) break;
    // Short enough to type.
    const uint64_t seed = mix(options.seed, index) % 1'000'000'000;
    ScenarioOutcome repeated = run_once(runner, scenario, team, seed);
    const double seconds = outcome.result.seconds + repeated.result.seconds;
    if (repeated.result.status != Status::pass) outcome = std::move(repeated);
    outcome.result.seconds = seconds;
  }
  return outcome;
}

}  // namespace shardsim
