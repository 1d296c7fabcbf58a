#include "sim/monitor/frame.hpp"

#include <algorithm>

namespace shardsim::monitor {
namespace {

constexpr size_t kLengthBytes = 4;
constexpr size_t kHeaderBytes = 1 + kLengthBytes;

}  // namespace

std::string encode(const Frame& frame) {
  std::string bytes(1, static_cast<char>(frame.type));
  for (size_t i = 0; i < kLengthBytes; ++i) bytes += static_cast<char>(frame.payload.size() >> 8 * i);
  return bytes + frame.payload;
}

bool FrameParser::fill(std::string_view& bytes, size_t size) {
  const size_t taken = std::min(bytes.size(), size - std::min(size, buffer_.size()));
  buffer_.append(bytes.substr(0, taken));
  bytes.remove_prefix(taken);
  return buffer_.size() >= size;
}

std::optional<Frame> FrameParser::next(std::string_view& bytes) {
  if (broken_ || !fill(bytes, kHeaderBytes)) return std::nullopt;
  const auto type = static_cast<Frame::Type>(buffer_[0]);
  size_t length = 0;
  for (size_t i = 0; i < kLengthBytes; ++i) length |= size_t{static_cast<uint8_t>(buffer_[1 + i])} << 8 * i;
  broken_ = type > Frame::Type::verdict || length > max_payload_;
  if (broken_ || !fill(bytes, kHeaderBytes + length)) return std::nullopt;

  Frame frame{type, buffer_.substr(kHeaderBytes)};
  buffer_.clear();
  return frame;
}

}  // namespace shardsim::monitor
