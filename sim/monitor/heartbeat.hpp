#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/layout.hpp"

namespace shardsim::monitor {

/// Where some ranks of one process are.
struct Position {
  /// The number that `Tracker::begin` was given.
  int64_t task = 0;
  IndexSet ranks = {};
  int line = 0;
  /// `at line 3 of 'mlp'; last collectives: ...`
  std::string text = {};
};

/// What a process says of itself.
struct Heartbeat {
  /// Whether it waits for a message, or for one to be taken.
  bool waiting = false;
  /// For how long it has neither got further nor computed.
  double idle_seconds = 0;
  /// SIGINT or SIGTERM, if it has received one.
  int signal = 0;
  /// Why it cannot go on, if so.
  std::string error = {};
  std::vector<Position> positions = {};
};

std::string encode(const Heartbeat& heartbeat);
/// Throws an Error for anything that `encode` did not write.
Heartbeat decode_heartbeat(std::string_view bytes);

}  // namespace shardsim::monitor
