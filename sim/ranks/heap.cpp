#include "sim/ranks/heap.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "tensor/parallel.hpp"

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

std::string zeros(size_t length) {
  std::string bytes;
  bytes.reserve(length);
#ifdef MADV_POPULATE_WRITE
  constexpr size_t kPart = 128 << 10;
  char* const first_page =
      bytes.data() - reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(getpagesize());
  const size_t parts = length / kPart;
  // The heap grows at its end, so the rest is in memory if the last part is.
  unsigned char last = 0;
  if (parts > 1 && mincore(first_page + (parts - 1) * kPart, 1, &last) == 0 && (last & 1) == 0) {
    parallel_for(static_cast<int64_t>(parts), [&](int64_t part) {
      madvise(first_page + static_cast<size_t>(part) * kPart, kPart, MADV_POPULATE_WRITE);
    });
  }
#endif
  bytes.resize(length);
  return bytes;
}

}  // namespace shardsim::ranks
