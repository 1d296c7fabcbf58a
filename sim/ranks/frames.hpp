#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/group_call.hpp"
#include "sim/ranks/attachments.hpp"
#include "sim/runtime/wire.hpp"

namespace shardsim::ranks {

/// Where a rank is in its script.
struct Place {
  std::string file = {};
  int line = 0;
  /// From 1; 0 and empty where unknown.
  int step = 0;
  std::string phase = {};
  std::string subject = {};
};

/// How a rank ended.
struct Ending {
  enum class How : uint8_t {
    finished,
    /// With success, but before the end of its script. That is a fault only if another rank waits for it.
    exited,
    /// At the limit on steps.
    stopped,
    raised,
    /// It found itself breaking the rules of a call, as by using a buffer before the wait.
    misused,
    /// It needs something that cannot be simulated.
    unsupported,
    died,
    silent,
  };

  How how = How::finished;
  /// A clause whose subject is the rank: `raised KeyError: 3`.
  std::string message = {};
  std::string traceback = {};
  Place place = {};

  bool is_fault() const { return how > How::stopped; }
};

/// One message between a forked rank and its host.
struct Frame {
  /// From `wait` on, the rank does nothing until it gets a `reply`.
  enum class Type : uint8_t { group, post, tell, wait, poll, ask, store, end, reply };

  Type type = Type::end;
  Bytes body = {};
  /// Only a `tell`, an `ask` or the reply to one has any.
  std::vector<Attachment> attachments = {};
};

/// False if the other end has gone, or the socket's time limit has passed.
bool send_frame(int socket, Frame::Type type, std::string_view body,
                std::span<const std::string_view> attachments = {});
/// False as for `send_frame`, and where text stands in place of a frame; that text's start is left in the body.
bool receive_frame(int socket, Frame& frame, AttachmentPool& pool);

void write_place(WireWriter& out, const Place& place);
Place read_place(WireReader& in);

Bytes encode(const Ending& ending);
Ending decode_ending(std::string_view bytes);

/// All but the group.
void write_call(WireWriter& out, const GroupCall& call);
GroupCall read_call(WireReader& in, Group group);

}  // namespace shardsim::ranks
