// Most tensors are tiny and live for one call, and making one from nothing takes four allocations. So each thread keeps
// some dead ones, with the room for their shapes and their small storage.

#include <array>

#include "tensor/storage.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

class Tensor::Spares {
 public:
  /// Null while the thread ends.
  static Spares* of_this_thread() { return current_ != nullptr ? current_ : begin(); }

  Spares() { current_ = this; }
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() {
    current_ = nullptr;
    for (uint8_t size_class = 0; size_class <= kSizeClasses; ++size_class) {
      while (const Impl* impl = take(size_class)) delete impl;
    }
  }

  Impl* take(uint8_t size_class) {
    Pile& pile = piles_[size_class];
    return pile.count == 0 ? nullptr : pile.impls[--pile.count];
  }

  bool keep(Impl* impl) {
    Pile& pile = piles_[impl->size_class];
    if (pile.count == pile.impls.size()) return false;
    pile.impls[pile.count++] = impl;
    return true;
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  // A use after the last handle has gone must show.
  static constexpr size_t kMostKept = 0;
#else
  static constexpr size_t kMostKept = 127;
#endif

  struct Pile {
    size_t count = 0;
    std::array<Impl*, kMostKept> impls;
  };

  [[gnu::noinline]] static Spares* begin() {
    thread_local bool has_begun = false;
    if (std::exchange(has_begun, true)) return nullptr;
    thread_local const auto owned = std::make_unique<Spares>();
    return owned.get();
  }

  static inline thread_local Spares* current_ = nullptr;
  std::array<Pile, kSizeClasses + 1> piles_;
};

Tensor Tensor::blank(uint8_t size_class) {
  Tensor result;
  if (Spares* spares = Spares::of_this_thread()) result.impl_ = spares->take(size_class);
  if (result.impl_ != nullptr) return result;
  result.impl_ = new Impl;
  if (size_class > 0) result.impl_->storage = allocate_size_class(size_class);
  result.impl_->size_class = size_class;
  return result;
}

void Tensor::release(Impl* impl) noexcept {
  // The last handle needs no atomic write, since no other thread can copy it.
  if (impl->handles.load(std::memory_order_acquire) != 1) {
    if (impl->handles.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    impl->handles.store(1, std::memory_order_relaxed);
  }
  if (impl->size_class > 0 && impl->storage.use_count() == 1) {
    // Another thread may have read the elements through a view until just now.
    std::atomic_thread_fence(std::memory_order_acquire);
  } else {
    impl->storage.reset();
    impl->size_class = 0;
  }
  Spares* spares = Spares::of_this_thread();
  if (spares == nullptr || !spares->keep(impl)) delete impl;
}

}  // namespace shardsim
