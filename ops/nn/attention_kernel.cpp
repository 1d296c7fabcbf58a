#include "ops/nn/attention_kernel.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/math/gemm.hpp"
#include "ops/math/rows.hpp"
#include "tensor/function_ref.hpp"
#include "tensor/random.hpp"

namespace shardsim::ops::nn {
namespace {

using math::matrix_product;

constexpr int64_t kQueriesInBlock = 128;

/// Some queries of one head.
struct Block {
  int64_t batch;
  int64_t head;
  int64_t key_head;
  int64_t first;
  int64_t count;

  /// Its part of a tensor that is laid out like the query, or like the key.
  Tensor of_queries(const Tensor& tensor) const {
    return tensor.select(0, batch).select(0, head).narrow(0, first, count);
  }
  Tensor of_keys(const Tensor& tensor) const { return tensor.select(0, batch).select(0, key_head); }
};

template <class T>
class Pass {
 public:
  explicit Pass(const Attention& attention)
      : attention_(attention),
        dtype_(compute_dtype(attention.query.dtype())),
        query_(attention.query.to(dtype_)),
        key_(attention.key.to(dtype_)),
        value_(attention.value.to(dtype_)),
        keys_(key_.size(2)),
        bias_(attention.bias.defined() ? as_scores(attention.bias.to(dtype_)) : Tensor()) {}

  Tensors forward() const {
    const Shape queries(query_.shape().begin(), query_.shape().end() - 1);
    const Tensor output = Tensor::zeros({queries[0], queries[1], queries[2], value_.size(3)}, dtype_);
    const Tensor log_sums = Tensor::zeros(queries, dtype_);
    for_each_block([&](const Block& block) {
      const Tensor weights = scores(block);
      T* log_sum = block.of_queries(log_sums).data<T>();
      for (int64_t i = 0; i < block.count; ++i) {
        T* row = weights.data<T>() + i * keys_;
        log_sum[i] = normalize(row);
        drop(block, i, row);
      }
      block.of_queries(output).copy_from(matrix_product(weights, block.of_keys(value_)));
    });
    return {output, log_sums};
  }

  Tensors backward(const Tensor& grad_output, const Tensor& output, const Tensor& log_sums, bool of_bias) const {
    const Tensor grad = grad_output.dense(dtype_);
    const Tensor result = output.dense(dtype_);
    const Tensor shifts = log_sums.dense(dtype_);
    const Tensor grad_query = Tensor::zeros(query_.shape(), dtype_);
    const Tensor grad_key = Tensor::zeros(key_.shape(), dtype_);
    const Tensor grad_value = Tensor::zeros(value_.shape(), dtype_);
    const Tensor grad_bias = of_bias ? Tensor::zeros(attention_.bias.shape(), dtype_) : Tensor();
    const int64_t width = value_.size(3);
    for_each_block([&](const Block& block) {
      const Tensor own_grad = block.of_queries(grad);
      const T* own_result = block.of_queries(result).data<T>();
      const T* shift = block.of_queries(shifts).data<T>();
      const Tensor weights = scores(block);
      const Tensor grad_scores = matrix_product(own_grad, block.of_keys(value_).transpose(0, 1));
      for (int64_t i = 0; i < block.count; ++i) {
        double along_result = 0;
        for (int64_t j = i * width; j < (i + 1) * width; ++j)
          along_result += double{own_grad.data<T>()[j]} * own_result[j];
        T* weight = weights.data<T>() + i * keys_;
        T* slope = grad_scores.data<T>() + i * keys_;
        math::row_exp(weight, weight, keys_, shift[i]);
        drop(block, i, slope);
        for (int64_t j = 0; j < keys_; ++j) slope[j] = weight[j] * (slope[j] - static_cast<T>(along_result));
        drop(block, i, weight);
      }
      add_to(block.of_queries(grad_query), matrix_product(grad_scores, block.of_keys(key_)), scale());
      add_to(block.of_keys(grad_key), matrix_product(grad_scores.transpose(0, 1), block.of_queries(query_)), scale());
      add_to(block.of_keys(grad_value), matrix_product(weights.transpose(0, 1), own_grad), 1);
      if (of_bias) add_to(block.of_queries(as_scores(grad_bias)), grad_scores, 1);
    });
    return {grad_query, grad_key, grad_value, grad_bias};
  }

 private:
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  T scale() const { return static_cast<T>(attention_.scale); }

  Tensor as_scores(const Tensor& bias) const {
    return bias.expand({query_.size(0), query_.size(1), query_.size(2), keys_});
  }

  void for_each_block(FunctionRef<void(const Block&)> visit) const {
    const int64_t queries = keys_ == 0 ? 0 : query_.size(2);
    for (int64_t batch = 0; batch < query_.size(0); ++batch) {
      for (int64_t head = 0; head < query_.size(1); ++head) {
        for (int64_t first = 0; first < queries; first += kQueriesInBlock) {
          visit({batch, head, attention_.key_heads[head], first, std::min(kQueriesInBlock, queries - first)});
        }
      }
    }
  }

  /// Adds `factor` times `terms` to `total`. Both are matrices of any strides.
  static void add_to(const Tensor& total, const Tensor& terms, T factor) {
    const int64_t columns = total.size(1);
    const int64_t total_step = total.strides()[1];
    const int64_t term_step = terms.strides()[1];
    for (int64_t i = 0; columns > 0 && i < total.size(0); ++i) {
      T* to = total.data<T>() + i * total.strides()[0];
      const T* from = terms.data<T>() + i * terms.strides()[0];
      for (int64_t j = 0; j < columns; ++j) to[j * total_step] += factor * from[j * term_step];
    }
  }

  Tensor scores(const Block& block) const {
    Tensor scores = matrix_product(block.of_queries(query_), block.of_keys(key_).transpose(0, 1));
    T* first = scores.data<T>();
    std::transform(first, first + scores.numel(), first, [factor = scale()](T score) { return score * factor; });
    if (bias_.defined()) add_to(scores, block.of_queries(bias_), 1);
    for (int64_t i = 0; attention_.causal_reach && i < block.count; ++i) {
      const int64_t seen = attention_.positions[block.first + i] + *attention_.causal_reach + 1;
      std::fill(first + i * keys_ + std::clamp<int64_t>(seen, 0, keys_), first + (i + 1) * keys_, kHidden);
    }
    return scores;
  }

  /// Turns scores into weights, and returns the log of their sum of exponentials.
  T normalize(T* row) const {
    const T largest = math::row_max(row, keys_);
    if (largest == kHidden) {
      std::fill_n(row, keys_, T{0});
      return 0;
    }
    math::row_exp(row, row, keys_, largest);
    const double sum = math::row_sum(row, keys_);
    for (int64_t j = 0; j < keys_; ++j) row[j] = static_cast<T>(row[j] / sum);
    return static_cast<T>(largest + std::log(sum));
  }

  /// The draw depends on the two positions alone, so both passes agree on it, as do all shards of batch and heads.
  void drop(const Block& block, int64_t query, T* row) const {
    if (attention_.dropout == 0) return;
    const double kept = 1 - attention_.dropout;
    const uint64_t key = mix(0, attention_.positions[block.first + query]);
    for (int64_t j = 0; j < keys_; ++j) row[j] = unit_interval(mix(key, j)) < kept ? static_cast<T>(row[j] / kept) : 0;
  }

  const Attention& attention_;
  DType dtype_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  int64_t keys_;
  Tensor bias_;
};

}  // namespace

Tensors Attention::forward() const {
  return query.dtype() == DType::float64 ? Pass<double>(*this).forward() : Pass<float>(*this).forward();
}

Tensors Attention::backward(const Tensor& grad_output, const Tensor& output, const Tensor& log_sums,
                            bool of_bias) const {
  return query.dtype() == DType::float64 ? Pass<double>(*this).backward(grad_output, output, log_sums, of_bias)
                                         : Pass<float>(*this).backward(grad_output, output, log_sums, of_bias);
}

}  // namespace shardsim::ops::nn
