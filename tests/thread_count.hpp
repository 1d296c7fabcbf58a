#pragma once

#include "tensor/parallel.hpp"

namespace shardsim {

/// Sets the process's number of threads while it lives.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { set_thread_count(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_thread_count(before_); }

 private:
  int before_ = thread_count();
};

}  // namespace shardsim
