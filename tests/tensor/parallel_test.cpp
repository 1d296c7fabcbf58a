#include "tensor/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "tensor/error.hpp"
#include "tests/thread_count.hpp"

namespace shardsim {
namespace {

/// Holds its callers until `expected` of them have come, which takes as many threads.
class Meeting {
 public:
  explicit Meeting(int expected) : missing_(expected) {}

  bool join() {
    std::unique_lock lock(mutex_);
    --missing_;
    arrived_.notify_all();
    return arrived_.wait_for(lock, std::chrono::seconds(30), [&] { return missing_ <= 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  int missing_;
};

TEST(ParallelFor, RunsEveryTaskOfNestedLoopsOnce) {
  const ThreadCount threads(4);
  std::atomic<int64_t> total = 0;
  parallel_for(
      100, [&](int64_t i) { parallel_for(3, [&](int64_t) { parallel_for(i % 4, [&](int64_t) { total += 1; }); }); });
  EXPECT_EQ(total, 3 * 150);
}

TEST(ParallelFor, RethrowsTheLowestError) {
  const ThreadCount threads(4);
  try {
    parallel_for(10, [](int64_t tens) {
      parallel_for(10, [&](int64_t ones) { 10 * tens + ones >= 42 ? refuse("task {}{}", tens, ones) : void(); });
    });
    ADD_FAILURE();
  } catch (const Refusal& refusal) {
    EXPECT_STREQ(refusal.what(), "task 42");
  }
}

TEST(ParallelFor, AThreadThatRunsOutOfTasksHelpsWithAnInnerLoop) {
  const ThreadCount threads(2);
  for (const bool caller_helps : {false, true}) {
    const std::thread::id caller = std::this_thread::get_id();
    Meeting outer(2);
    Meeting inner(2);
    parallel_for(2, [&](int64_t) {
      ASSERT_TRUE(outer.join());
      if ((std::this_thread::get_id() == caller) == caller_helps) return;
      parallel_for(2, [&](int64_t) { EXPECT_TRUE(inner.join()); });
    });
  }
}

TEST(ParallelFor, StaysOnTheCallingThreadOnlyWhileAskedTo) {
  const ThreadCount threads(2);
  const auto work = [caller = std::this_thread::get_id()] {
    parallel_for(50, [&](int64_t) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    });
    refuse("the end");
  };
  EXPECT_THROW(on_this_thread_alone(work), Refusal);
  Meeting both(2);
  parallel_for(2, [&](int64_t) { EXPECT_TRUE(both.join()); });
}

TEST(ParallelFor, KeepsToALoweredThreadCount) {
  {
    const ThreadCount threads(6);
    Meeting all(6);
    parallel_for(6, [&](int64_t) { EXPECT_TRUE(all.join()); });
  }
  const ThreadCount threads(2);
  std::atomic<int> running = 0;
  parallel_for(20, [&](int64_t) {
    parallel_for(10, [&](int64_t) {
      EXPECT_LE(++running, 2);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      --running;
    });
  });
}

}  // namespace
}  // namespace shardsim
