#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/runtime/failure.hpp"

namespace shardsim {

/// Ranks that cannot go on by themselves, and why.
struct Waiter {
  enum class Kind : uint8_t {
    /// In a collective, or in a comparison of strategies: they need all of their group.
    meeting,
    /// At the end of a line: they need all ranks.
    checkpoint,
    /// Their program has ended.
    finished,
  };
  struct Axis {
    int size = 1;
    int stride = 1;

    bool operator==(const Axis&) const = default;
  };

  Kind kind = Kind::finished;
  uint64_t signature = 0;
  int line = 0;
  /// What they do, for the report: `enters all-reduce(sum) over tp ...`.
  std::string activity;
  /// A rank's group is the ranks that differ from it only along these axes.
  std::vector<Axis> group;
  std::vector<int> ranks;
  /// Why they stopped early.
  std::optional<Failure> cause;
};

struct Ruling {
  /// The ranks that may go on, in batches that run the same collective.
  std::vector<std::vector<int>> batches;
  std::optional<Failure> failure;
};

/// Decides what happens once all `world_size` ranks wait, but not for the same thing. An error is
/// reported as the cause of the others' wait; else groups that agree go on; if there is none, the
/// ranks diverge, and the failure groups them by what they did, or shows the cycle of a deadlock.
Ruling arbitrate(std::vector<Waiter> waiters, int world_size);

/// The earliest of the failures, blaming all ranks that stopped there for the same kind of reason.
Failure first_cause(std::vector<Failure> causes);

}  // namespace shardsim
