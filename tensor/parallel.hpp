#pragma once

#include <cstdint>

#include "tensor/function_ref.hpp"

namespace shardsim {

/// How many threads this process may use. By default, one for each core that it may run on.
int thread_count();
void set_thread_count(int threads);

/// Runs tasks 0 to `count - 1` on the calling thread, and on any of the process's that are or become
/// idle, so loops may nest. If tasks throw, the error of the lowest is rethrown.
void parallel_for(int64_t count, FunctionRef<void(int64_t)> task);

/// The same, but on the calling thread where all tasks together touch too few `elements` to pay
/// for waking another.
void parallel_for(int64_t count, int64_t elements, FunctionRef<void(int64_t)> task);

/// Runs `work` with all its loops on the calling thread, for tasks that would only queue for one lock.
void on_this_thread_alone(FunctionRef<void()> work);

}  // namespace shardsim
