#pragma once

#include <bit>
#include <cstdint>
#include <memory>

namespace shardsim {

/// Uninitialised memory for a tensor, never null. Throws LimitExceeded where the system has none.
std::shared_ptr<void> allocate_storage(int64_t bytes);

/// Small storage comes in sizes that can serve one tensor after another: 64 bytes in class 1, and twice that in the
/// next.
inline constexpr uint8_t kSizeClasses = 5;
/// 0 if no class is large enough.
constexpr uint8_t size_class_of(int64_t bytes) {
  const auto size_class = std::bit_width(static_cast<uint64_t>(bytes - (bytes > 0 ? 1 : 0)) / 64) + 1;
  return size_class <= kSizeClasses ? static_cast<uint8_t>(size_class) : 0;
}
std::shared_ptr<void> allocate_size_class(uint8_t size_class);

}  // namespace shardsim
