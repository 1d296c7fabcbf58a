// Sets mimalloc up for the command, where page faults would otherwise take a fifth of a run, small or large.

#ifdef SHARDSIM_MIMALLOC
#include <mimalloc.h>
#include <sys/mman.h>

#include <cstdint>

// Later versions name the option otherwise, and lay their heap out otherwise.
#if MI_MALLOC_VERSION >= 200 && MI_MALLOC_VERSION < 210
[[gnu::constructor]] static void avoid_page_faults() {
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
#endif
