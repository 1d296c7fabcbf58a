#include "tensor/parallel.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

namespace shardsim {
namespace {

constexpr int64_t kElementsWorthAThread = 1 << 16;

std::atomic<int> chosen_threads = 0;
thread_local bool inside_loop = false;

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::max(CPU_COUNT(&cores), 1) : 1;
}

class Loop {
 public:
  Loop(int64_t count, FunctionRef<void(int64_t)> task) : count_(count), task_(task) {}

  void work() {
    inside_loop = true;
    for (int64_t index = next_++; index < count_; index = next_++) {
      try {
        task_(index);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!error_ || index < failed_) {
          error_ = std::current_exception();
          failed_ = index;
        }
        next_ = count_;
      }
    }
    inside_loop = false;
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  int64_t count_;
  FunctionRef<void(int64_t)> task_;
  std::atomic<int64_t> next_ = 0;
  std::mutex mutex_;
  std::exception_ptr error_;
  int64_t failed_ = 0;
};

/// Threads that sleep between loops. It serves one loop at a time.
class Pool {
 public:
  /// False if it is busy, or belongs to the process that this one was forked from.
  bool try_run(Loop& loop, int helpers) {
    if (getpid() != process_) return false;
    std::unique_lock lock(mutex_);
    if (loop_ != nullptr) return false;
    start_threads(helpers);
    loop_ = &loop;
    seats_ = helpers;
    lock.unlock();
    wake_.notify_all();
    loop.work();
    lock.lock();
    seats_ = 0;
    done_.wait(lock, [&] { return working_ == 0; });
    loop_ = nullptr;
    return true;
  }

 private:
  void start_threads(int wanted) {
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // Under a tight ulimit, the threads that there are do the work.
    }
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      wake_.wait(lock, [&] { return seats_ > 0; });
      --seats_;
      ++working_;
      Loop& loop = *loop_;
      lock.unlock();
      loop.work();
      lock.lock();
      if (--working_ == 0) done_.notify_one();
    }
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  Loop* loop_ = nullptr;
  int threads_ = 0;
  int seats_ = 0;
  int working_ = 0;
};

}  // namespace

int thread_count() {
  static const int cores = available_cores();
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : cores;
}

void set_thread_count(int threads) { chosen_threads = threads; }

void parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && !inside_loop && thread_count() > 1) {
    // Never destroyed, since its threads outlive main.
    static Pool* const pool = new Pool;
    Loop loop(count, task);
    if (pool->try_run(loop, static_cast<int>(std::min<int64_t>(thread_count(), count)) - 1)) return loop.rethrow();
  }
  for (int64_t index = 0; index < count; ++index) task(index);
}

void parallel_for(int64_t count, int64_t elements, FunctionRef<void(int64_t)> task) {
  if (elements >= kElementsWorthAThread) return parallel_for(count, task);
  for (int64_t index = 0; index < count; ++index) task(index);
}

}  // namespace shardsim
