#pragma once

#include <functional>
#include <memory>

namespace shardsim {

/// Each guarded stack takes two of the 65,530 memory mappings that Linux allows a process by default.
inline constexpr int kMaxFibers = 30000;

/// A function with its own stack, that runs only between `resume` and its next `yield`.
/// Fibers share the exception state: never yield inside a `catch` or while unwinding.
class Fiber {
 public:
  /// `body` must not throw, and must have returned before the fiber is destroyed, unless it never started.
  explicit Fiber(std::function<void()> body);
  ~Fiber();

  void resume();
  /// Called from the body.
  void yield();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shardsim
