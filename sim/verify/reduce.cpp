#include "sim/verify/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "tensor/error.hpp"
#include "tensor/loop.hpp"

namespace shardsim {
namespace {

struct Pending {
  /// `avg` is a sum with a divisor, and the infinite norms are extremes of magnitudes.
  Reduction reduction = Reduction::sum;
  double order = 0;
  double divisor = 1;
};

Pending pending_of(const TensorSpec& spec) {
  Pending pending;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (placement.is_partial(Reduction::avg)) {
      pending.divisor *= spec.mesh.size(axis);
    } else if (placement.is_partial()) {
      pending.reduction = placement.reduction;
      pending.order = placement.order;
    }
  }
  return pending;
}

template <class T>
void add_contributions(const Tensors& dense, double divisor, T* value, T* magnitude) {
  constexpr int64_t kBlock = 512;
  const int64_t count = dense[0].numel();
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t length = std::min(kBlock, count - start);
    double sum[kBlock];
    T* size = magnitude + start;
    std::fill_n(sum, length, 0.0);
    std::fill_n(size, length, T{0});
    for (const Tensor& contribution : dense) {
      const T* in = contribution.data<T>() + start;
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) {
        sum[i] += in[i];
        size[i] += std::abs(in[i]);
      }
    }
    if (divisor != 1) {
      for (int64_t i = 0; i < length; ++i) {
        sum[i] /= divisor;
        size[i] /= static_cast<T>(divisor);
      }
    }
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) value[start + i] = static_cast<T>(sum[i]);
  }
}

Assembled add_floats(const Tensors& contributions, DType wide, double divisor) {
  const auto is_dense = [&](const Tensor& tensor) { return tensor.dtype() == wide && tensor.is_contiguous(); };
  Tensors copies;
  if (!std::all_of(contributions.begin(), contributions.end(), is_dense)) {
    copies.reserve(contributions.size());
    for (const Tensor& contribution : contributions) copies.push_back(contribution.dense(wide));
  }
  const Tensors& dense = copies.empty() ? contributions : copies;
  Assembled sum{Tensor::uninitialised(dense[0].shape(), wide), Tensor::uninitialised(dense[0].shape(), wide)};
  if (wide == DType::float32) {
    add_contributions(dense, divisor, sum.value.data<float>(), sum.magnitude.data<float>());
  } else {
    auto* const magnitude = sum.magnitude.data<double>();
    add_contributions(dense, divisor, sum.value.data<double>(), magnitude);
    // There is no wider type to add these in, so each of many like pieces may err the same way.
    const double growth = std::max(1.0, static_cast<double>(dense.size()) / 8);
    std::transform(magnitude, magnitude + sum.magnitude.numel(), magnitude, [=](double size) { return size * growth; });
  }
  return sum;
}

/// Folds `combine(so far, next)` over the contributions, element by element.
template <class T, class Combine>
Tensor fold(const Tensors& contributions, DType wide, T start, Combine combine) {
  Tensor result = Tensor::full(contributions[0].shape(), start, wide);
  constexpr int64_t kBlock = 256;
  T block[kBlock];
  for (const Tensor& contribution : contributions) {
    const Tensor dense = contribution.contiguous();
    const int64_t width = item_size(dense.dtype());
    for (int64_t done = 0; done < result.numel(); done += kBlock) {
      const int64_t length = std::min(kBlock, result.numel() - done);
      convert_run(reinterpret_cast<std::byte*>(block), wide, sizeof(T), dense.data() + done * width, dense.dtype(),
                  width, length);
      T* const so_far = result.data<T>() + done;
      std::transform(so_far, so_far + length, block, so_far, combine);
    }
  }
  return result;
}

// Objects and not functions, so that the loops that take them have them inline.
constexpr auto larger = [](double a, double b) { return std::isnan(b) || b > a ? b : a; };
constexpr auto smaller = [](double a, double b) { return std::isnan(b) || b < a ? b : a; };

Tensor norm_of(const Tensors& contributions, double order) {
  const auto fold_sizes = [&](double start, auto combine) {
    return fold(contributions, DType::float64, start, [&](double a, double b) { return combine(a, std::abs(b)); });
  };
  // The pieces of a 0-norm are counts of non-zeros, which add up.
  if (order == 0 || order == 1) return fold_sizes(0, std::plus<>());
  Tensor result = order > 0 ? fold_sizes(0, larger) : fold_sizes(INFINITY, smaller);
  if (std::isinf(order)) return result;

  // In units of the dominant piece: far from 1, powers overflow and the root loses digits.
  auto* const dominant = result.data<double>();
  std::vector<double> powers(static_cast<size_t>(result.numel()));
  for (const Tensor& contribution : contributions) {
    const std::vector<double> values = contribution.to_doubles();
    for (size_t i = 0; i < powers.size(); ++i) powers[i] += std::pow(std::abs(values[i]) / dominant[i], order);
  }
  for (size_t i = 0; i < powers.size(); ++i) {
    if (std::isfinite(dominant[i]) && dominant[i] != 0) dominant[i] *= std::pow(powers[i], 1 / order);
  }
  return result;
}

Assembled multiply_floats(const Tensors& contributions, DType wide) {
  // Each factor brings its own rounding, which stops shrinking with the factor once that underflows.
  const double least = smallest_normal(contributions[0].dtype());
  const auto times_size = [&](double a, double b) { return a * std::max(std::abs(b), least); };
  return {fold(contributions, DType::float64, 1.0, std::multiplies<>()),
          fold(contributions, DType::float64, static_cast<double>(contributions.size()), times_size).to(wide)};
}

Assembled reduce_floats(const Tensors& contributions, const Pending& pending, DType wide) {
  if (pending.reduction == Reduction::sum) return add_floats(contributions, wide, pending.divisor);
  if (pending.reduction == Reduction::max) return {fold<double>(contributions, DType::float64, -INFINITY, larger)};
  if (pending.reduction == Reduction::min) return {fold<double>(contributions, DType::float64, INFINITY, smaller)};
  if (pending.reduction == Reduction::product) return multiply_floats(contributions, wide);
  const Tensor value = norm_of(contributions, pending.order);
  // The root of a norm with |p| < 1 magnifies the rounding of its sum.
  const double roundings = pending.order == 0 ? 1 : std::max(2.0, 2 / std::abs(pending.order));
  return {value,
          fold({value}, DType::float64, 0.0, [&](double, double v) { return std::abs(v) * roundings; }).to(wide)};
}

Tensor reduce_integers(const Tensors& contributions, Reduction reduction) {
  const auto fold_integers = [&](int64_t start, auto combine) {
    return fold(contributions, DType::int64, start, combine);
  };
  if (reduction == Reduction::max) return fold_integers(INT64_MIN, [](int64_t a, int64_t b) { return std::max(a, b); });
  if (reduction == Reduction::min) return fold_integers(INT64_MAX, [](int64_t a, int64_t b) { return std::min(a, b); });
  if (reduction == Reduction::band) return fold_integers(-1, std::bit_and<>());
  if (reduction == Reduction::bor) return fold_integers(0, std::bit_or<>());
  if (reduction == Reduction::bxor) return fold_integers(0, std::bit_xor<>());
  // Unsigned, so that they wrap.
  if (reduction == Reduction::product)
    return fold_integers(1, [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a * b); });
  return fold_integers(0, [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); });
}

}  // namespace

Assembled reduce_contributions(const TensorSpec& spec, const Tensors& contributions) {
  const DType dtype = contributions[0].dtype();
  const Pending pending = pending_of(spec);
  if (is_floating(real_dtype(dtype)) && !can_be_pending(dtype, pending.reduction)) {
    refuse("{} cannot be pending by {}", to_string(dtype), to_string(pending.reduction));
  }
  if (is_complex(dtype)) {
    Tensors parts;
    for (const Tensor& contribution : contributions) parts.push_back(as_real(contribution));
    const Assembled sum = add_floats(parts, real_dtype(dtype), pending.divisor);
    return {as_complex(sum.value), as_complex(sum.magnitude), true};
  }
  if (is_floating(dtype)) {
    Assembled wide = reduce_floats(contributions, pending, compute_dtype(dtype));
    return {wide.value.dtype() == dtype ? std::move(wide.value) : wide.value.to(dtype), std::move(wide.magnitude),
            true};
  }
  if (pending.divisor == 1 && pending.reduction != Reduction::norm) {
    return {reduce_integers(contributions, pending.reduction).to(dtype), {}, true};
  }
  // Only a wrong rule leaves integers pending like this; a fraction must stay visible.
  const Tensor exact = reduce_floats(contributions, pending, DType::float64).value;
  const Tensor rounded = exact.to(dtype);
  return {rounded.to_doubles() == exact.to_doubles() ? rounded : exact, {}, true};
}

}  // namespace shardsim
