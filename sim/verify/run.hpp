#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "collectives/transport.hpp"
#include "propagator/propagator.hpp"
#include "sim/runtime/explicit_call.hpp"
#include "sim/runtime/observer.hpp"
#include "sim/runtime/unchecked.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

struct RunOptions {
  uint64_t seed = 0;
  Planner planner = Planner::direct;
  /// Refuses any redistribution that the program does not spell out.
  bool strict = false;
  /// Also runs the program wholly unsharded, and measures how far the results drift from it.
  bool drift = false;
  /// Runs each rank on its own, in orders drawn from this seed.
  std::optional<uint64_t> schedule;
  /// Keeps `ScenarioResult::lines`.
  bool trace = false;
  /// A run whose live tensors would need more bytes is invalid.
  int64_t memory_limit = int64_t{16} << 30;
  ProgressObserver* observer = nullptr;
};

/// What one line did, for reports.
struct LineTrace {
  int number = 0;
  std::string text;
  /// The tensors that it bound or wrote.
  std::vector<std::pair<std::string, TensorSpec>> results;
  /// Its redistributions that moved bytes.
  std::vector<Plan> plans;
  std::vector<ExplicitCall> explicit_calls = {};
};

enum class Status : uint8_t { pass, fail, invalid };

struct ScenarioResult {
  std::string name;
  SourceLocation source;
  Mesh mesh;
  Status status = Status::pass;
  /// The first failure found; on a pass, the one that `expect.failure` asked for.
  std::optional<Failure> failure;
  /// The text of the failing line, and its line in the file (0 if unknown).
  std::string failing_text;
  int failing_file_line = 0;
  /// Why the scenario is invalid.
  std::string error;
  /// Where the cause was an exception from a user's code, that exception.
  std::exception_ptr exception;
  int64_t traffic = 0;
  int64_t collectives = 0;
  double seconds = 0;
  /// With `drift`, the largest |got - want| / (1 + |want|) against the unsharded run.
  std::optional<double> drift;
  std::vector<LineTrace> lines;
  std::vector<Unchecked> unchecked = {};
  /// The names that were found to be the reference's value, and under which placements.
  std::vector<std::pair<std::string, Placements>> layouts = {};
};

/// Sets `failing_text` and `failing_file_line` from the line of the result's failure.
void locate_failure(const Scenario& scenario, ScenarioResult& result);

/// Runs and verifies scenarios, and keeps the propagator's cache from one to the next.
class ScenarioRunner {
 public:
  ScenarioRunner(const Registry& registry, RunOptions options);

  /// Hosts every rank in this process.
  ScenarioResult run(const Scenario& scenario);
  /// Spreads the ranks over the processes of `team`, which are at most as many and all make this call.
  /// Only its process 0 gets the whole result.
  ScenarioResult run(const Scenario& scenario, Transport& team);

  /// Replaces `RunOptions::schedule` for the runs that follow.
  void set_schedule(std::optional<uint64_t> seed) { options_.schedule = seed; }

  /// For a caller that asks about the calls which it runs, so that each is propagated once.
  Propagator& propagator() { return propagator_; }

 private:
  RunOptions options_;
  Propagator propagator_;
  /// If so each rank runs on its own, so that a rule which reads the rank is caught.
  bool has_user_strategies_;
};

}  // namespace shardsim
