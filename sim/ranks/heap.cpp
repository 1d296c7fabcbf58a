#include "sim/ranks/heap.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace shardsim::ranks {

HeapFiller::HeapFiller() {
  constexpr size_t kMostChunks = 1 << 18;
  chunks_.reserve(kMostChunks);
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  const uintptr_t end = reinterpret_cast<uintptr_t>(sbrk(0)) - heap.keepcost;
  // None where another allocator is in use.
  size_t free_bytes = heap.fordblks;
  for (const size_t size : {65536, 8192, 1024, 248, 120, 56, 40, 24}) {
    for (; chunks_.size() < kMostChunks && size <= free_bytes; free_bytes -= size) {
      void* chunk = chunks_.emplace_back(std::malloc(size));
      if (chunk == nullptr || reinterpret_cast<uintptr_t>(chunk) >= end) break;
    }
  }
}

HeapFiller::~HeapFiller() {
  for (void* chunk : chunks_) std::free(chunk);
}

void keep_freed_memory() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

HeapWarmer::HeapWarmer() : start_(static_cast<char*>(sbrk(0))), end_(start_) {}

HeapWarmer::~HeapWarmer() {
  end_ = nullptr;
  end_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void HeapWarmer::look_ahead() {
  constexpr ptrdiff_t kLeastGrowth = 32 << 20;
  constexpr ptrdiff_t kMostAhead = 192 << 20;
  const ptrdiff_t growth = static_cast<char*>(sbrk(0)) - start_;
  if (growth < kLeastGrowth) return;
  // This extends the heap, which is not trimmed again.
  void* volatile room = std::malloc(static_cast<size_t>(std::min(growth / 3, kMostAhead)));
  std::free(room);
  end_ = static_cast<char*>(sbrk(0));
  end_.notify_one();
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { touch_pages(); });
  } catch (const std::system_error&) {
    // Under a tight ulimit, each page is touched when it is needed.
  }
}

void HeapWarmer::touch_pages() {
  constexpr ptrdiff_t kPart = 256 << 10;
  // MADV_POPULATE_WRITE, which older headers lack. Older kernels refuse it.
  constexpr int kPopulate = 23;
  char* next = start_ - reinterpret_cast<uintptr_t>(start_) % static_cast<size_t>(getpagesize());
  while (char* const end = end_) {
    if (end - next < kPart) {
      end_.wait(end);
    } else {
      madvise(std::exchange(next, next + kPart), kPart, kPopulate);
    }
  }
}

}  // namespace shardsim::ranks
