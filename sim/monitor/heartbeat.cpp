#include "sim/monitor/heartbeat.hpp"

#include <bit>

#include "sim/runtime/wire.hpp"

namespace shardsim::monitor {

std::string encode(const Heartbeat& heartbeat) {
  WireWriter wire;
  wire.integer(heartbeat.waiting ? 1 : 0);
  wire.integer(std::bit_cast<int64_t>(heartbeat.idle_seconds));
  wire.integer(heartbeat.signal);
  wire.text(heartbeat.error);
  for (const Position& position : heartbeat.positions) {
    wire.integer(position.task);
    wire.integer(position.line);
    wire.text(position.text);
    wire.integer(std::ssize(position.ranks));
    for (const IndexRange& range : position.ranks) {
      wire.integer(range.start);
      wire.integer(range.length);
    }
  }
  return wire.take();
}

Heartbeat decode_heartbeat(std::string_view bytes) {
  WireReader wire(bytes);
  Heartbeat heartbeat;
  heartbeat.waiting = wire.integer() != 0;
  heartbeat.idle_seconds = std::bit_cast<double>(wire.integer());
  heartbeat.signal = static_cast<int>(wire.integer());
  heartbeat.error = wire.text();
  while (!wire.at_end()) {
    Position& position = heartbeat.positions.emplace_back();
    position.task = wire.integer();
    position.line = static_cast<int>(wire.integer());
    position.text = wire.text();
    for (int64_t ranges = wire.integer(); ranges > 0; --ranges) {
      const IndexRange range{wire.integer(), wire.integer()};
      if (range.start < 0 || range.length < 0 || range.length > kMaxRanks - range.start) {
        throw Error("a heartbeat names ranks that no mesh has");
      }
      position.ranks.push_back(range);
    }
  }
  return heartbeat;
}

}  // namespace shardsim::monitor
