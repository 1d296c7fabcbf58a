// Convolution as matrix products: each sample is unfolded into a column of its window for each target pixel.

#include "ops/nn/convolution_kernel.hpp"

#include <vector>

#include "ops/math/gemm.hpp"
#include "ops/nn/support.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::nn {
namespace {

constexpr int64_t kInPadding = -1;

int64_t pixels_of(const Shape& image) { return size_between(image, 2, static_cast<int>(image.size())); }

/// For each tap of the window and each target pixel, the source pixel that it reads.
Tensor pixels_read(const Convolution& convolution) {
  Tensor table = Tensor::zeros({1, 1}, DType::int64);
  for (size_t dim = 0; dim < convolution.stride.size(); ++dim) {
    const int64_t size = convolution.source[dim + 2];
    const int64_t taps = convolution.weight[dim + 2];
    const int64_t steps = convolution.target[dim + 2];
    const Tensor longer = Tensor::empty({table.size(0), taps, table.size(1), steps}, DType::int64);
    auto* next = longer.data<int64_t>();
    for (int64_t tap = 0; tap < table.size(0) * taps; ++tap) {
      const int64_t* outer = table.data<int64_t>() + tap / taps * table.size(1);
      const int64_t offset = tap % taps * convolution.dilation[dim] - convolution.padding[dim];
      for (int64_t pixel = 0; pixel < table.size(1) * steps; ++pixel) {
        const int64_t at = pixel % steps * convolution.stride[dim] + offset;
        const int64_t before = outer[pixel / steps];
        *next++ = before == kInPadding || at < 0 || at >= size ? kInPadding : before * size + at;
      }
    }
    table = longer.reshape({table.size(0) * taps, table.size(1) * steps});
  }
  return table;
}

/// Lays out one sample's tensors as a matrix for each group.
class Unfolding {
 public:
  Unfolding(const Convolution& convolution, DType dtype)
      : convolution_(convolution),
        dtype_(compute_dtype(dtype)),
        table_(pixels_read(convolution)),
        groups_(convolution.source[1] / convolution.weight[1]),
        window_(convolution.weight[1] * table_.size(0)) {}

  /// [groups, target channels, window]
  Tensor filters(const Tensor& weight) const {
    return weight.to(dtype_).reshape({groups_, convolution_.weight[0] / groups_, window_});
  }
  /// [groups, target channels, target pixels]
  Tensor rows(const Tensor& target) const {
    return target.to(dtype_).reshape({groups_, convolution_.weight[0] / groups_, table_.size(1)});
  }
  /// [groups, window, target pixels]
  Tensor columns(const Tensor& source) const {
    const Tensor columns = Tensor::zeros({groups_, window_, table_.size(1)}, dtype_);
    for_each_read(source.dense(dtype_), columns, [](auto pixel, auto& entry) { entry = pixel; });
    return columns;
  }
  /// The adjoint of `columns`.
  void add_columns(const Tensor& source, const Tensor& columns) const {
    for_each_read(source, columns, [](auto& pixel, auto entry) { pixel = wrapping_add(pixel, entry); });
  }

 private:
  template <class Visit>
  void for_each_read(const Tensor& source, const Tensor& columns, Visit visit) const {
    const int64_t pixels = pixels_of(convolution_.source);
    const int64_t reads = table_.numel();
    const auto* table = table_.data<int64_t>();
    with_compute_type(dtype_, [&]<class T>(T) {
      for (int64_t channel = 0; channel < convolution_.source[1]; ++channel) {
        T* plane = source.data<T>() + channel * pixels;
        T* entries = columns.data<T>() + channel * reads;
        for (int64_t i = 0; i < reads; ++i) {
          if (table[i] != kInPadding) visit(plane[table[i]], entries[i]);
        }
      }
    });
  }

  const Convolution& convolution_;
  DType dtype_;
  Tensor table_;
  int64_t groups_;
  int64_t window_;
};

/// An empty piece of an uneven shard has nothing to multiply.
bool is_empty(const Convolution& convolution) {
  return element_count(convolution.source) == 0 || element_count(convolution.target) == 0;
}

}  // namespace

Tensor Convolution::to_target(const Tensor& source_values, const Tensor& weight_values) const {
  Tensor result = Tensor::zeros(target, compute_dtype(source_values.dtype()));
  if (is_empty(*this)) return result;
  const Unfolding unfolding(*this, result.dtype());
  const Tensor filters = unfolding.filters(weight_values);
  for (int64_t sample = 0; sample < source[0]; ++sample) {
    const Tensor columns = unfolding.columns(source_values.select(0, sample));
    unfolding.rows(result.select(0, sample)).copy_from(math::matrix_product(filters, columns));
  }
  return result;
}

Tensor Convolution::to_source(const Tensor& target_values, const Tensor& weight_values) const {
  Tensor result = Tensor::zeros(source, compute_dtype(target_values.dtype()));
  if (is_empty(*this)) return result;
  const Unfolding unfolding(*this, result.dtype());
  const Tensor filters = unfolding.filters(weight_values).transpose(1, 2);
  for (int64_t sample = 0; sample < source[0]; ++sample) {
    const Tensor rows = unfolding.rows(target_values.select(0, sample));
    unfolding.add_columns(result.select(0, sample), math::matrix_product(filters, rows));
  }
  return result;
}

Tensor Convolution::to_weight(const Tensor& source_values, const Tensor& target_values) const {
  Tensor result = Tensor::zeros(weight, compute_dtype(source_values.dtype()));
  if (is_empty(*this)) return result;
  const Unfolding unfolding(*this, result.dtype());
  for (int64_t sample = 0; sample < source[0]; ++sample) {
    const Tensor rows = unfolding.rows(target_values.select(0, sample));
    const Tensor columns = unfolding.columns(source_values.select(0, sample));
    accumulate(unfolding.filters(result), math::matrix_product(rows, columns.transpose(1, 2)));
  }
  return result;
}

void accumulate(const Tensor& total, const Tensor& term) {
  const Tensor terms = term.expand(total.shape()).dense(total.dtype());
  const int64_t count = total.numel();
  with_compute_type(total.dtype(), [&]<class T>(T) {
    T* to = total.data<T>();
    const T* from = terms.data<T>();
    for (int64_t i = 0; i < count; ++i) to[i] = wrapping_add(to[i], from[i]);
  });
}

}  // namespace shardsim::ops::nn
