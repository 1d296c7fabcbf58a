#include "sim/runtime/fiber.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace shardsim {
namespace {

namespace context = boost::context;

constexpr size_t kStackBytes = size_t{1} << 20;

struct StackBounds {
  const void* bottom = nullptr;
  size_t size = 0;
};

// AddressSanitizer must be told of each switch of stacks.
#ifdef __SANITIZE_ADDRESS__
void before_switch(void** saved, StackBounds to) { __sanitizer_start_switch_fiber(saved, to.bottom, to.size); }
void after_switch(void* saved, StackBounds* from) {
  __sanitizer_finish_switch_fiber(saved, from != nullptr ? &from->bottom : nullptr,
                                  from != nullptr ? &from->size : nullptr);
}
void forget_stack(StackBounds stack) { __asan_unpoison_memory_region(stack.bottom, stack.size); }
#else
void before_switch(void** /*saved*/, StackBounds /*to*/) {}
void after_switch(void* /*saved*/, StackBounds* /*from*/) {}
void forget_stack(StackBounds /*stack*/) {}
#endif

}  // namespace

struct Fiber::Impl {
  std::function<void()> body;
  context::fiber self;
  context::fiber caller;
  StackBounds own_stack;
  StackBounds caller_stack;

  void start() {
    context::protected_fixedsize_stack allocator(kStackBytes);
    const context::stack_context stack = allocator.allocate();
    own_stack = {static_cast<char*>(stack.sp) - stack.size, stack.size};
    self = context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator,
                          [this](context::fiber&& from) {
                            after_switch(nullptr, &caller_stack);
                            caller = std::move(from);
                            body();
                            before_switch(nullptr, caller_stack);
                            return std::move(caller);
                          });
  }
};

Fiber::Fiber(std::function<void()> body) : impl_(std::make_unique<Impl>()) { impl_->body = std::move(body); }

Fiber::~Fiber() = default;

void Fiber::resume() {
  if (!impl_->self) impl_->start();
  void* saved = nullptr;
  before_switch(&saved, impl_->own_stack);
  impl_->self = std::move(impl_->self).resume();
  after_switch(saved, nullptr);
  if (!impl_->self) forget_stack(impl_->own_stack);
}

void Fiber::yield() {
  void* saved = nullptr;
  before_switch(&saved, impl_->caller_stack);
  impl_->caller = std::move(impl_->caller).resume();
  after_switch(saved, &impl_->caller_stack);
}

}  // namespace shardsim
