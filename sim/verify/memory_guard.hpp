#pragma once

#include <cstdint>

#include "sim/runtime/executor.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Refuses a scenario whose live tensors would pass the memory limit, from shapes alone and before
/// anything sizeable is allocated.
class MemoryGuard {
 public:
  /// The system's limit on this process applies too.
  MemoryGuard(const Scenario& scenario, const Runtime& runtime, int64_t limit);

  /// Throws LimitExceeded. The first large request traces the whole program, which small scenarios are spared.
  void grant(int64_t live_bytes);
  /// Traces the program now.
  void look_ahead();

 private:
  void require_within_limit(int64_t live_bytes) const;

  const Scenario& scenario_;
  const Runtime& runtime_;
  int64_t limit_;
  bool is_system_limit_ = false;
  bool looked_ahead_ = false;
};

}  // namespace shardsim
