#pragma once

#include <atomic>
#include <thread>
#include <vector>

namespace shardsim::ranks {

/// Takes the free chunks that lie scattered in `malloc`'s heap, for as long as it lives. A process that is forked
/// meanwhile allocates from the heap's end, and does not copy a shared page for each small chunk.
class HeapFiller {
 public:
  HeapFiller();
  HeapFiller(const HeapFiller&) = delete;
  HeapFiller& operator=(const HeapFiller&) = delete;
  ~HeapFiller();

 private:
  std::vector<void*> chunks_;
};

/// Has `malloc` keep all that is freed, in this process and those that it forks. Each step allocates what the last one
/// did, and fresh pages would each cost a fault.
void keep_freed_memory();

/// The first touch of a page can cost several times its copy, and ranks wait for their host meanwhile. So while the
/// heap grows, a thread touches the pages that come next. It must not be alive at a fork.
class HeapWarmer {
 public:
  HeapWarmer();
  HeapWarmer(const HeapWarmer&) = delete;
  HeapWarmer& operator=(const HeapWarmer&) = delete;
  ~HeapWarmer();

  /// For the main thread, after it has allocated.
  void look_ahead();

 private:
  void touch_pages();

  char* start_;
  /// Null to end the thread.
  std::atomic<char*> end_;
  std::thread thread_;
};

}  // namespace shardsim::ranks
