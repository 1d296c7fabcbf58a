#include "tensor/parallel.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace shardsim {
namespace {

constexpr int64_t kElementsWorthAThread = 1 << 16;

std::atomic<int> chosen_threads = 0;
thread_local bool works_alone = false;

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::max(CPU_COUNT(&cores), 1) : 1;
}

class Loop {
 public:
  Loop(int64_t count, FunctionRef<void(int64_t)> task) : count_(count), task_(task) {}

  int64_t count() const { return count_; }
  bool has_tasks_left() const { return next_ < count_; }

  /// Whether a task of `outer` made this loop, directly or not.
  bool is_inside(const Loop& outer) const { return parent_ == &outer || (parent_ && parent_->is_inside(outer)); }

  void work() {
    const Loop* const interrupted = std::exchange(running_, this);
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
    running_ = interrupted;
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

  /// Threads at work on it, besides the one that made it. The pool's lock guards this.
  int helpers = 0;

 private:
  static inline thread_local const Loop* running_ = nullptr;

  const Loop* parent_ = running_;
  int64_t count_;
  FunctionRef<void(int64_t)> task_;
  std::atomic<int64_t> next_ = 0;
  std::mutex mutex_;
  std::exception_ptr error_;
  int64_t failed_ = 0;
};

/// Threads that help with any loop that has tasks left, the oldest first, and sleep otherwise.
class Pool {
 public:
  /// False in a process that was forked from the pool's, since threads do not follow a fork.
  bool has_its_threads() const { return getpid() == process_; }

  void run(Loop& loop) {
    std::unique_lock lock(mutex_);
    start_threads(std::min<int64_t>(thread_count(), busy_ + loop.count()) - 1);
    open_.push_back(&loop);
    lock.unlock();
    opened_.notify_all();
    changed_.notify_all();
    loop.work();
    lock.lock();
    std::erase(open_, &loop);
    while (loop.helpers > 0) {
      // Any other loop's task might keep this thread long after its own loop has ended.
      if (Loop* inner = needing_help(&loop)) {
        help(*inner, lock);
      } else {
        changed_.wait(lock);
      }
    }
  }

 private:
  void start_threads(int64_t wanted) {
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // Under a tight ulimit, the threads that there are do the work.
    }
  }

  Loop* needing_help(const Loop* within) const {
    const auto found = std::find_if(open_.begin(), open_.end(), [&](const Loop* loop) {
      return loop->has_tasks_left() && (within == nullptr || loop->is_inside(*within));
    });
    return found == open_.end() ? nullptr : *found;
  }

  void help(Loop& loop, std::unique_lock<std::mutex>& lock) {
    ++loop.helpers;
    lock.unlock();
    loop.work();
    lock.lock();
    if (--loop.helpers == 0) changed_.notify_all();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      Loop* loop = nullptr;
      opened_.wait(lock, [&] {
        loop = busy_ < thread_count() - 1 ? needing_help(nullptr) : nullptr;
        return loop != nullptr;
      });
      ++busy_;
      help(*loop, lock);
      --busy_;
    }
  }

  const pid_t process_ = getpid();
  std::mutex mutex_;
  /// The pool's threads wait for the first; those whose loops are being finished by others, for the second.
  std::condition_variable opened_;
  std::condition_variable changed_;
  std::vector<Loop*> open_;
  int threads_ = 0;
  int busy_ = 0;
};

}  // namespace

int thread_count() {
  static const int cores = available_cores();
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : cores;
}

void set_thread_count(int threads) { chosen_threads = threads; }

void parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && !works_alone && thread_count() > 1) {
    // Never destroyed, since its threads outlive main.
    static Pool* const pool = new Pool;
    if (pool->has_its_threads()) {
      Loop loop(count, task);
      pool->run(loop);
      return loop.rethrow();
    }
  }
  for (int64_t index = 0; index < count; ++index) task(index);
}

void parallel_for(int64_t count, int64_t elements, FunctionRef<void(int64_t)> task) {
  if (elements >= kElementsWorthAThread) return parallel_for(count, task);
  for (int64_t index = 0; index < count; ++index) task(index);
}

void on_this_thread_alone(FunctionRef<void()> work) {
  struct Restore {
    bool before = std::exchange(works_alone, true);
    ~Restore() { works_alone = before; }
  } const restore;
  work();
}

}  // namespace shardsim
