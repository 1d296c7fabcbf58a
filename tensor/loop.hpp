#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensor/function_ref.hpp"
#include "tensor/tensor.hpp"

/// Compiles a hot loop once per instruction set. Contraction is off, so all clones give the same bits.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SHARDSIM_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define SHARDSIM_VECTORISED
#endif

namespace shardsim {

inline constexpr size_t kMaxOperands = 8;

/// One innermost stretch of a loop: operand i's k-th element is at `data[i] + k * step[i]` (bytes).
struct Run {
  std::byte* data[kMaxOperands];
  int64_t step[kMaxOperands];
  int64_t length;
};

/// Visits the elements of `operands[0]` in row-major order, in runs as long as the strides allow.
/// The other operands are broadcast to its shape.
void for_each_run(std::span<const Tensor> operands, FunctionRef<void(const Run&)> visit);

/// Casts `length` elements. Steps are in bytes. It refuses to make real numbers of complex ones.
void convert_run(std::byte* to, DType to_dtype, int64_t to_step, const std::byte* from, DType from_dtype,
                 int64_t from_step, int64_t length);

/// Calls `visit` with a zero of `compute_dtype(dtype)`'s C++ type: float, double or int64_t.
template <class Visit>
decltype(auto) with_compute_type(DType dtype, Visit&& visit) {
  if (is_complex(dtype)) refuse_complex(dtype);
  if (!is_floating(dtype)) return visit(int64_t{});
  if (dtype == DType::float64) return visit(double{});
  return visit(float{});
}

}  // namespace shardsim
