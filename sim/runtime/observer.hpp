#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "collectives/plan.hpp"

namespace shardsim {

/// A place in a program: a scenario's line, or a line of a C++ file.
struct Site {
  /// Empty in a scenario.
  const char* file = "";
  int line = 0;
};

/// Hears what a process's ranks do, on the thread that runs them.
class ProgressObserver {
 public:
  virtual ~ProgressObserver() = default;

  virtual void reached(std::span<const int> ranks, Site site) = 0;
  /// The ranks ask for their `sequence`-th collective on the plan's mesh, which moves `tensor`.
  virtual void entered(std::span<const int> ranks, Site site, int64_t sequence, std::string_view tensor,
                       const Plan& plan) = 0;
};

}  // namespace shardsim
