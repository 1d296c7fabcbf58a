// How the command allocates. Most objects here are small and live for one call. mimalloc walks through a whole page
// before it reuses a freed block, and so misses the processor's cache; this `new` hands out the block freed last.

#ifdef SHARDSIM_MIMALLOC
#include <mimalloc.h>
#include <sys/mman.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kStep = 16;
constexpr size_t kClasses = 32;
/// Also bounds what a thread leaves behind when it ends.
constexpr unsigned kMostKept = 128;

struct Block {
  Block* next;
  /// Of the list from this block on.
  unsigned length;
};
static_assert(sizeof(Block) <= kStep);

/// Every block comes from `malloc`, so `free` serves wherever its size is not known.
constinit thread_local Block* freed[kClasses] = {};

/// Past `kClasses` for a size of zero too.
size_t class_of(size_t size) { return (size - 1) / kStep; }

[[gnu::noinline]] void* allocate_anew(size_t size) {
  if (class_of(size) < kClasses) size = (class_of(size) + 1) * kStep;
  for (;;) {
    if (void* memory = std::malloc(size == 0 ? 1 : size)) return memory;
    const std::new_handler handler = std::get_new_handler();
    if (handler == nullptr) throw std::bad_alloc();
    handler();
  }
}

#if MI_MALLOC_VERSION >= 200 && MI_MALLOC_VERSION < 210
/// Page faults would take a fifth of a run, small or large.
[[gnu::constructor]] void avoid_page_faults() {
  // Each line frees tensors of the sizes that the next ones need.
  constexpr long kMillisecondsKept = 1000;
  mi_option_set_default(mi_option_decommit_delay, kMillisecondsKept);

  // The heap of a small run fits in a few huge pages. A block that is never touched skips the one already begun.
  constexpr uintptr_t kHugePage = 2 << 20;
  static char* const skipped = static_cast<char*>(mi_malloc(kHugePage));
  if (skipped == nullptr) return;
  madvise(skipped + kHugePage - reinterpret_cast<uintptr_t>(skipped) % kHugePage, 4 * kHugePage, MADV_HUGEPAGE);
}
#endif

}  // namespace

void* operator new(size_t size) {
  const size_t index = class_of(size);
  if (index >= kClasses || freed[index] == nullptr) return allocate_anew(size);
  Block* const block = freed[index];
  freed[index] = block->next;
  return block;
}

void operator delete(void* memory, size_t size) noexcept {
  const size_t index = class_of(size);
  if (index >= kClasses || memory == nullptr) return std::free(memory);
  Block* const next = freed[index];
  const unsigned length = next == nullptr ? 1 : next->length + 1;
  if (length > kMostKept) return std::free(memory);
  freed[index] = ::new (memory) Block{next, length};
}

// mimalloc defines the other forms too, and its own would not round sizes up to a class.
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(size);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
void* operator new[](size_t size) { return operator new(size); }
void* operator new[](size_t size, const std::nothrow_t& tag) noexcept { return operator new(size, tag); }
void operator delete[](void* memory, size_t size) noexcept { operator delete(memory, size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
