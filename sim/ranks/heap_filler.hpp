#pragma once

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

}  // namespace shardsim::ranks
