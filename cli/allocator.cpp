// Sets mimalloc up for the command, where page faults would otherwise take a fifth of a large run.
// It asks for no huge pages: a virtual machine that returns free memory to its host is slow to get them back.

#ifdef SHARDSIM_MIMALLOC
#include <mimalloc.h>

// Later versions name the option otherwise.
#if MI_MALLOC_VERSION >= 200 && MI_MALLOC_VERSION < 210
[[gnu::constructor]] static void avoid_page_faults() {
  // Each line frees tensors of the sizes that the next ones need.
  constexpr long kMillisecondsKept = 1000;
  mi_option_set_default(mi_option_decommit_delay, kMillisecondsKept);
}
#endif
#endif
