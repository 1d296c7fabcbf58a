#include "sim/ranks/frames.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>
#include <vector>

namespace shardsim::ranks {
namespace {

/// No text starts so. A dying rank writes its stack to the same socket, from a signal handler.
constexpr uint32_t kMagic = 0xff00fe01;

struct Header {
  uint32_t magic = kMagic;
  uint32_t type = 0;
  /// The body and each attachment. Their lengths follow, and then their bytes.
  uint64_t parts = 0;
};

bool receive_all(int socket, char* into, size_t length) {
  while (length > 0) {
    const ssize_t got = recv(socket, into, length, MSG_WAITALL);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    into += got;
    length -= static_cast<size_t>(got);
  }
  return true;
}

void write_shape(WireWriter& out, const Shape& shape) {
  out.integer(std::ssize(shape));
  for (const int64_t size : shape) out.integer(size);
}

Shape read_shape(WireReader& in) {
  Shape shape(static_cast<size_t>(in.integer()));
  for (int64_t& size : shape) size = in.integer();
  return shape;
}

}  // namespace

bool send_frame(int socket, Frame::Type type, std::string_view body, std::span<const std::string_view> attachments) {
  Header header{.type = static_cast<uint32_t>(type), .parts = 1 + attachments.size()};
  std::vector<size_t> lengths(header.parts);
  std::vector<iovec> unsent = {{&header, sizeof header}, {lengths.data(), lengths.size() * sizeof(size_t)}};
  for (size_t i = 0; i < lengths.size(); ++i) {
    const std::string_view part = i == 0 ? body : attachments[i - 1];
    lengths[i] = part.size();
    unsent.push_back({const_cast<char*>(part.data()), part.size()});
  }
  for (size_t next = 0; next < unsent.size();) {
    msghdr message{};
    message.msg_iov = &unsent[next];
    message.msg_iovlen = std::min<size_t>(unsent.size() - next, IOV_MAX);
    const ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    auto rest = static_cast<size_t>(sent);
    while (next < unsent.size() && rest >= unsent[next].iov_len) rest -= unsent[next++].iov_len;
    if (rest > 0) unsent[next] = {static_cast<char*>(unsent[next].iov_base) + rest, unsent[next].iov_len - rest};
  }
  return true;
}

bool receive_frame(int socket, Frame& frame, AttachmentPool& pool) {
  Header header;
  frame.body.clear();
  if (!receive_all(socket, reinterpret_cast<char*>(&header), sizeof header)) return false;
  if (header.magic != kMagic) {
    frame.body.assign(reinterpret_cast<const char*>(&header), sizeof header);
    return false;
  }
  std::vector<size_t> lengths(header.parts);
  if (!receive_all(socket, reinterpret_cast<char*>(lengths.data()), lengths.size() * sizeof(size_t))) return false;
  Frame received{static_cast<Frame::Type>(header.type)};
  for (size_t i = 0; i < lengths.size(); ++i) {
    Bytes part(lengths[i], '\0');
    if (!receive_all(socket, part.data(), part.size())) return false;
    if (i == 0) {
      received.body = std::move(part);
    } else {
      received.attachments.push_back(pool.share(std::move(part)));
    }
  }
  frame = std::move(received);
  return true;
}

void write_place(WireWriter& out, const Place& place) {
  out.text(place.file);
  out.integer(place.line);
  out.integer(place.step);
  out.text(place.phase);
  out.text(place.subject);
}

Place read_place(WireReader& in) {
  return {in.text(), static_cast<int>(in.integer()), static_cast<int>(in.integer()), in.text(), in.text()};
}

Bytes encode(const Ending& ending) {
  WireWriter out;
  out.integer(static_cast<int64_t>(ending.how));
  out.text(ending.message);
  out.text(ending.traceback);
  write_place(out, ending.place);
  return out.take();
}

Ending decode_ending(std::string_view bytes) {
  WireReader in(bytes);
  return {static_cast<Ending::How>(in.integer()), in.text(), in.text(), read_place(in)};
}

void write_call(WireWriter& out, const GroupCall& call) {
  for (const int64_t field : {static_cast<int64_t>(call.kind), static_cast<int64_t>(call.op), call.peer, call.dim,
                              call.concat_dim, call.tag, static_cast<int64_t>(call.signature)}) {
    out.integer(field);
  }
  write_shape(out, call.send_splits);
  write_shape(out, call.receive_splits);
  out.integer(call.meta.defined() ? static_cast<int64_t>(call.meta.dtype()) : -1);
  if (call.meta.defined()) write_shape(out, call.meta.shape());
}

GroupCall read_call(WireReader& in, Group group) {
  GroupCall call{.kind = static_cast<GroupCall::Kind>(in.integer()), .group = std::move(group)};
  call.op = static_cast<ReduceOp>(in.integer());
  for (int64_t* field : {&call.peer, &call.dim, &call.concat_dim, &call.tag}) *field = in.integer();
  call.signature = static_cast<uint64_t>(in.integer());
  call.send_splits = read_shape(in);
  call.receive_splits = read_shape(in);
  if (const int64_t dtype = in.integer(); dtype >= 0)
    call.meta = Tensor::meta(read_shape(in), static_cast<DType>(dtype));
  return call;
}

}  // namespace shardsim::ranks
