#pragma once

#include <string>

#include "collectives/plan.hpp"

namespace shardsim {

/// What one collective, send or receive in a program's text has done, on all ranks and in all turns of its loops.
struct ExplicitCall {
  /// As one of the ranks first made it: `all_reduce`, `float32[4, 8]`, `tp`.
  std::string name = {};
  std::string tensor = {};
  std::string group = {};
  /// Its `collectives` are that rank's.
  Cost cost = {};
};

/// `all_reduce over tp`
inline std::string describe(const ExplicitCall& call) {
  return call.group.empty() ? call.name : call.name + " over " + call.group;
}

}  // namespace shardsim
