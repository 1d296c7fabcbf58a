#pragma once

#include <functional>
#include <thread>

namespace shardsim {

/// A thread that begins on another core than the caller's, where the process has one, and is then free to move.
/// Some kernels queue a new thread behind its maker for milliseconds, which is all of a small run.
std::thread start_thread(std::function<void()> work);

}  // namespace shardsim
