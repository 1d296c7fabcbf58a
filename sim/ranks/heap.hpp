#pragma once

#include <string>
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

/// The first touch of a page can cost several times its copy, and ranks wait meanwhile. So all threads share that work.
std::string zeros(size_t length);

}  // namespace shardsim::ranks
