#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tensor/loop.hpp"

// Turns a lambda on single elements into loops over blocks, one for each type that it computes in.
namespace shardsim::ops::math {

inline constexpr size_t kMaxInputs = 4;

/// Computes `length` results. All blocks are contiguous, and of the loop's own type.
using BlockLoop = void (*)(void* out, const void* const* inputs, int64_t length);

struct Formula {
  /// Without it, float32 and the half types are computed in double.
  BlockLoop float32 = nullptr;
  BlockLoop float64 = nullptr;
  /// For all integers and bool.
  BlockLoop int64 = nullptr;
  /// For both complex dtypes. Without it, the op refuses them.
  BlockLoop complex128 = nullptr;
};

/// A type of its own, since under the sanitizers g++ cannot compare a function's address with null in a constant.
struct ComplexFormula : Formula {};

constexpr Formula operator|(const Formula& floats, const Formula& integers) {
  return {floats.float32, floats.float64, integers.int64};
}

constexpr Formula operator|(const Formula& real, const ComplexFormula& complex) {
  return {real.float32, real.float64, real.int64, complex.complex128};
}

namespace detail {

template <class F, class T, class... More>
constexpr size_t arity() {
  static_assert(sizeof...(More) < kMaxInputs);
  if constexpr (std::is_invocable_v<F, T, More...>) {
    return 1 + sizeof...(More);
  } else {
    return arity<F, T, T, More...>();
  }
}

template <class F, class T, size_t... Input>
void plain_loop(void* out, const void* const* inputs, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    static_cast<T*>(out)[i] = static_cast<T>(F{}(static_cast<const T*>(inputs[Input])[i]...));
  }
}

template <class F, class... Blocks>
[[gnu::flatten]] SHARDSIM_VECTORISED void vector_loop(float* out, int64_t length, Blocks... blocks) {
  constexpr F kElement;
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = static_cast<float>(kElement(blocks[i]...));
}

template <class F, class T, size_t... Input>
constexpr BlockLoop loop_over(std::index_sequence<Input...> /*inputs*/) {
  if constexpr (std::is_same_v<T, float>) {
    return [](void* out, const void* const* inputs, int64_t length) {
      vector_loop<F>(static_cast<float*>(out), length, static_cast<const float*>(inputs[Input])...);
    };
  } else {
    return plain_loop<F, T, Input...>;
  }
}

template <class F, class T>
constexpr BlockLoop loop() {
  return loop_over<F, T>(std::make_index_sequence<arity<F, T>()>());
}

}  // namespace detail

/// For floats, always computed in double: the choice for functions that are seldom hot.
template <class F>
constexpr Formula in_double(F /*element*/) {
  return {.float64 = detail::loop<F, double>()};
}

/// For floats, vectorised in float32.
template <class F>
constexpr Formula on_floats(F /*element*/) {
  return {.float32 = detail::loop<F, float>(), .float64 = detail::loop<F, double>()};
}

template <class F>
constexpr Formula on_integers(F /*element*/) {
  return {.int64 = detail::loop<F, int64_t>()};
}

template <class F>
constexpr ComplexFormula on_complex(F /*element*/) {
  return {{.complex128 = detail::loop<F, std::complex<double>>()}};
}

/// For all real dtypes, where no integer can overflow.
template <class F>
constexpr Formula on_all(F element) {
  return on_floats(element) | on_integers(element);
}

/// For all real dtypes. Integers come unsigned, so that sums and products wrap.
template <class F>
constexpr Formula wrapping(F element) {
  return on_floats(element) | Formula{.int64 = detail::loop<F, uint64_t>()};
}

/// The same, and for complex numbers too.
template <class F>
constexpr Formula in_any_ring(F element) {
  return wrapping(element) | on_complex(element);
}

}  // namespace shardsim::ops::math
