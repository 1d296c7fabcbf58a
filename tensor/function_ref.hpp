#pragma once

#include <type_traits>
#include <utility>

namespace shardsim {

template <class Signature>
class FunctionRef;

/// A borrowed callable, as C++26's std::function_ref: no allocation, one template instance.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F, class = std::enable_if_t<!std::is_same_v<std::decay_t<F>, FunctionRef>>>
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* self, Args... args) -> Result {
          return (*static_cast<const F*>(self))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace shardsim
