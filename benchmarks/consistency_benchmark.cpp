// What the consistency checks cost: scenarios run with and without the processes' comparison of
// signatures and the monitor's tracking, in alternation. Run it alone or under mpirun:
//
//     consistency_benchmark PATH...

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "ops/builtin.hpp"
#include "sim/monitor/monitor.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

constexpr int kRounds = 101;

/// Takes it on trust that all processes are at the same collective.
class TrustingTransport final : public Transport {
 public:
  explicit TrustingTransport(Transport& inner) : inner_(inner) {}

  int process() const override { return inner_.process(); }
  int processes() const override { return inner_.processes(); }
  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    inner_.exchange(sends, receives);
  }
  bool all_equal(uint64_t /*value*/) override { return true; }
  Gathered gather_if_equal(uint64_t /*value*/, const Bytes* message, bool /*waits*/) override {
    return {message != nullptr ? gather(*message) : std::vector<Bytes>()};
  }

 private:
  Transport& inner_;
};

double seconds_for(const std::vector<Scenario>& scenarios, ScenarioRunner& runner, Transport& transport) {
  const auto started = std::chrono::steady_clock::now();
  for (const Scenario& scenario : scenarios) {
    if (runner.run(scenario, transport).status != Status::pass) reject("'{}' does not pass", scenario.name);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void compare(Transport& job, const std::vector<std::string>& paths) {
  std::vector<Scenario> scenarios;
  for (const Record& record : find_records(paths)) {
    Document document = record.open(DocumentKind::scenario);
    std::optional<Scenario> scenario = read_scenario(document, builtin_ops());
    if (scenario && !scenario->expect.failure && scenario->mesh.size() >= job.processes())
      scenarios.push_back(std::move(*scenario));
  }
  Monitor monitor(job, {});
  monitor::Tracker& tracker = monitor.add_tracker();
  tracker.begin(0, "the benchmark");
  ScenarioRunner checked(builtin_ops(), {.observer = &tracker});
  ScenarioRunner unchecked(builtin_ops(), {});
  TrustingTransport trusting(job);
  std::vector<double> with_checks;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    with_checks.push_back(seconds_for(scenarios, checked, monitor.transport()));
    ratios.push_back(with_checks.back() / seconds_for(scenarios, unchecked, trusting));
    job.all_equal(0);
  }
  tracker.end();
  if (job.process() != 0) return;
  fmt::print("{} scenarios on {} processes: {:.1f} ms with the checks, {:.3f} times the time without\n",
             scenarios.size(), job.processes(), 1e3 * median(with_checks), median(ratios));
}

}  // namespace
}  // namespace shardsim

int main(int argc, char** argv) {
  shardsim::set_thread_count(1);
  shardsim::compare(*shardsim::job_transport(), {argv + 1, argv + argc});
}
