#include "ops/nn/softmax_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/math/rows.hpp"
#include "ops/math/vector_math.hpp"
#include "tensor/loop.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::ops::nn {
namespace {

using math::row_sum;

constexpr int64_t kElementsPerTask = 1 << 15;

template <class T>
SHARDSIM_VECTORISED void forward_row(T* result, const T* input, int64_t length, Softmax kind) {
  const T largest = math::row_max(input, length);
  if (kind == Softmax::safe && largest == -std::numeric_limits<T>::infinity()) {
    std::fill_n(result, length, T{0});
    return;
  }
  math::row_exp(result, input, length, largest);
  const double sum = row_sum(result, length);
  if (kind == Softmax::log) {
    const auto log_sum = static_cast<T>(std::log(sum));
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) result[i] = input[i] - largest - log_sum;
  } else {
    const auto scale = static_cast<T>(1 / sum);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) result[i] *= scale;
  }
}

template <class T>
SHARDSIM_VECTORISED void backward_row(T* result, const T* grad, const T* output, int64_t length, Softmax kind) {
  if (kind == Softmax::log) {
    const auto sum = static_cast<T>(row_sum(grad, length));
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) result[i] = grad[i] - math::exp_of(output[i]) * sum;
    return;
  }
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) result[i] = grad[i] * output[i];
  const auto dot = static_cast<T>(row_sum(result, length));
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) result[i] = output[i] * (grad[i] - dot);
}

/// A dense tensor of the compute type in which `dim` and the last dim have changed places.
Tensor as_rows(const Tensor& tensor, int64_t dim) {
  return (tensor.ndim() > 1 ? tensor.transpose(dim, -1) : tensor).dense(compute_dtype(tensor.dtype()));
}

Tensor from_rows(const Tensor& rows, int64_t dim, DType dtype) {
  return (rows.ndim() > 1 ? rows.transpose(dim, -1) : rows).dense(dtype);
}

/// Calls `visit` with the position of each row's first element.
void for_each_row(const Tensor& rows, FunctionRef<void(int64_t)> visit) {
  const int64_t length = rows.size(-1);
  const int64_t task_size = ceil_div(kElementsPerTask, length) * length;
  parallel_for(ceil_div(rows.numel(), task_size), rows.numel(), [&](int64_t task) {
    const int64_t end = std::min(rows.numel(), (task + 1) * task_size);
    for (int64_t start = task * task_size; start < end; start += length) visit(start);
  });
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim, Softmax kind) {
  if (input.numel() == 0) return Tensor::empty(input.shape(), input.dtype());
  const Tensor rows = as_rows(input, dim);
  const Tensor result = Tensor::empty(rows.shape(), rows.dtype());
  const int64_t length = rows.size(-1);
  const auto run = [&]<class T>(T* to) {
    for_each_row(rows, [&](int64_t at) { forward_row(to + at, rows.data<T>() + at, length, kind); });
  };
  rows.dtype() == DType::float32 ? run(result.data<float>()) : run(result.data<double>());
  return from_rows(result, dim, input.dtype());
}

Tensor softmax_backward(const Tensor& grad, const Tensor& output, int64_t dim, Softmax kind) {
  if (grad.numel() == 0) return Tensor::empty(grad.shape(), grad.dtype());
  const Tensor grads = as_rows(grad, dim);
  const Tensor outputs = as_rows(output, dim);
  const Tensor result = Tensor::empty(grads.shape(), grads.dtype());
  const int64_t length = grads.size(-1);
  const auto run = [&]<class T>(T* to) {
    for_each_row(
        grads, [&](int64_t at) { backward_row(to + at, grads.data<T>() + at, outputs.data<T>() + at, length, kind); });
  };
  grads.dtype() == DType::float32 ? run(result.data<float>()) : run(result.data<double>());
  return from_rows(result, dim, grad.dtype());
}

}  // namespace shardsim::ops::nn
