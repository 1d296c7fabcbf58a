#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shardsim::monitor {

/// The longest payload between processes that know the job's token.
inline constexpr size_t kMaxPayload = size_t{1} << 20;

/// One message of the monitor. On the wire: a byte for the type, four for the length, then the payload.
struct Frame {
  enum class Type : uint8_t {
    /// The caller's half of the token and its process number; the answer is the other half.
    hello,
    welcome,
    heartbeat,
    note,
    /// The sender's work is over, so its silence means nothing.
    goodbye,
    /// The sender reports an incident. The job ends when it does, with the status in the payload.
    verdict,
  };

  Type type = Type::heartbeat;
  std::string payload = {};

  bool operator==(const Frame&) const = default;
};

std::string encode(const Frame& frame);

/// Cuts a stream of untrusted bytes into frames, and holds no more than one of them.
class FrameParser {
 public:
  explicit FrameParser(size_t max_payload) : max_payload_(max_payload) {}

  /// Consumes `bytes` up to the end of the next frame, and returns that if it is complete.
  std::optional<Frame> next(std::string_view& bytes);

  /// Whether the stream had an unknown type or too long a payload. Nothing more is read from it.
  bool broken() const { return broken_; }
  size_t buffered() const { return buffer_.size(); }
  void allow(size_t max_payload) { max_payload_ = max_payload; }

 private:
  bool fill(std::string_view& bytes, size_t size);

  size_t max_payload_;
  std::string buffer_;
  bool broken_ = false;
};

}  // namespace shardsim::monitor
