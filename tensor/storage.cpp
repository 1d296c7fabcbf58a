#include "tensor/storage.hpp"

#include <array>
#include <cstdlib>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

constexpr int64_t kSmallBytes = 4096;

struct alignas(16) Cell {
  std::byte bytes[16];
};

template <size_t kCells>
std::shared_ptr<void> allocate_cells() {
  return std::make_shared_for_overwrite<std::array<Cell, kCells>>();
}

}  // namespace

std::shared_ptr<void> allocate_size_class(uint8_t size_class) {
  constexpr std::array<std::shared_ptr<void> (*)(), kSizeClasses> kAllocators = {
      allocate_cells<4>, allocate_cells<8>, allocate_cells<16>, allocate_cells<32>, allocate_cells<64>};
  return kAllocators[size_class - 1]();
}

std::shared_ptr<void> allocate_storage(int64_t bytes) {
  // A small tensor shares one allocation with its reference count.
  if (bytes <= kSmallBytes)
    return std::make_shared_for_overwrite<Cell[]>(static_cast<size_t>(bytes) / sizeof(Cell) + 1);
  void* memory = std::malloc(static_cast<size_t>(bytes));
  if (memory == nullptr) {
    throw LimitExceeded(
        fmt::format("a tensor of {} bytes is past the memory that the system allows this process", bytes));
  }
  return {memory, [](void* owned) { std::free(owned); }};
}

}  // namespace shardsim
