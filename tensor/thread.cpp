#include "tensor/thread.hpp"

#include <pthread.h>
#include <sched.h>

#include <future>
#include <utility>

namespace shardsim {
namespace {

void move_to_another_core(std::thread& thread) {
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
}

}  // namespace

std::thread start_thread(std::function<void()> work) {
  std::promise<void> moved;
  // Threads that it started meanwhile would keep the narrow mask, and had it ended, the mask would be set on this one.
  std::thread thread([work = std::move(work), is_moved = moved.get_future()] {
    is_moved.wait();
    work();
  });
  move_to_another_core(thread);
  moved.set_value();
  return thread;
}

}  // namespace shardsim
