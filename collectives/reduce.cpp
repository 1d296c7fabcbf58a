#include "collectives/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "tensor/loop.hpp"

namespace shardsim {
namespace {

/// Elements reduced at a time, so that the accumulators stay in the first-level cache.
constexpr int64_t kTile = 512;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar identity_of(const Placement& pending, DType dtype) {
  const auto extreme = [&](bool lowest) -> Scalar {
    if (is_floating(dtype)) return lowest ? -kInfinity : kInfinity;
    if (dtype != DType::int64) return static_cast<int64_t>(lowest ? lowest_value(dtype) : highest_value(dtype));
    return lowest ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int64_t>::max();
  };
  if (pending.reduction == Reduction::max) return extreme(true);
  if (pending.reduction == Reduction::min) return extreme(false);
  if (pending.reduction == Reduction::norm && pending.order < 0) return kInfinity;
  if (pending.reduction == Reduction::band) return -1;
  return pending.reduction == Reduction::product ? 1 : 0;
}

/// The p-norm of two magnitudes. Scaling by the dominant one avoids overflow, and keeps the identity exact.
double norm_of_two(double a, double b, double p) {
  // The pieces of a 0-norm are counts of non-zeros, which add up.
  if (p == 0 || p == 1 || std::isnan(a) || std::isnan(b)) return a + b;
  const double dominant = p > 0 ? std::max(a, b) : std::min(a, b);
  const double other = p > 0 ? std::min(a, b) : std::max(a, b);
  if (std::isinf(p) || dominant == 0 || std::isinf(dominant)) return dominant;
  return dominant * std::pow(1 + std::pow(other / dominant, p), 1 / p);
}

/// `Wide` is double or int64_t.
template <class Wide>
SHARDSIM_VECTORISED void accumulate(Reduction reduction, Wide* total, const Wide* next, int64_t length) {
  // Unsigned arithmetic wraps.
  using Ring = std::conditional_t<std::is_integral_v<Wide>, uint64_t, double>;
  if (reduction == Reduction::max) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) total[i] = next[i] > total[i] || std::isnan(next[i]) ? next[i] : total[i];
  } else if (reduction == Reduction::min) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) total[i] = next[i] < total[i] || std::isnan(next[i]) ? next[i] : total[i];
  } else if (reduction == Reduction::product) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) total[i] = static_cast<Wide>(Ring(total[i]) * Ring(next[i]));
  } else {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) total[i] = static_cast<Wide>(Ring(total[i]) + Ring(next[i]));
  }
}

void accumulate_bits(Reduction reduction, int64_t* total, const int64_t* next, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    total[i] = reduction == Reduction::band  ? total[i] & next[i]
               : reduction == Reduction::bor ? total[i] | next[i]
                                             : total[i] ^ next[i];
  }
}

/// The commonest reduction, in one pass. It gives the same bits as the general path.
SHARDSIM_VECTORISED void sum_floats(std::span<const std::byte* const> inputs, int64_t start, int64_t length,
                                    float* out) {
  const auto input = [&](size_t index) { return reinterpret_cast<const float*>(inputs[index]) + start; };
  const float* first = input(0);
  const float* last = input(inputs.size() - 1);
  if (inputs.size() == 2) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = first[i] + last[i];
    return;
  }
  double total[kTile];
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) total[i] = first[i];
  for (size_t index = 1; index + 1 < inputs.size(); ++index) {
    const float* next = input(index);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) total[i] += next[i];
  }
#pragma omp simd
  for (int64_t i = 0; i < length; ++i) out[i] = static_cast<float>(total[i] + last[i]);
}

template <class Wide>
void reduce_tile(const Placement& pending, DType dtype, int averaged_over, std::span<const std::byte* const> inputs,
                 int64_t start, int64_t length, std::byte* out) {
  constexpr DType kWide = std::is_integral_v<Wide> ? DType::int64 : DType::float64;
  const int64_t item = item_size(dtype);
  Wide total[kTile];
  Wide buffer[kTile];
  const auto widen = [&](const std::byte* input) -> const Wide* {
    if (dtype == kWide) return reinterpret_cast<const Wide*>(input) + start;
    convert_run(reinterpret_cast<std::byte*>(buffer), kWide, sizeof(Wide), input + start * item, dtype, item, length);
    return buffer;
  };

  if (pending.reduction != Reduction::norm) {
    std::copy_n(widen(inputs.front()), length, total);
    for (const std::byte* input : inputs.subspan(1)) {
      if (!is_bitwise(pending.reduction)) {
        accumulate(pending.reduction, total, widen(input), length);
      } else if constexpr (std::is_integral_v<Wide>) {
        accumulate_bits(pending.reduction, total, widen(input), length);
      }
    }
  } else if constexpr (std::is_floating_point_v<Wide>) {
    std::fill_n(total, length, identity_of(pending, dtype).to_double());
    for (const std::byte* input : inputs) {
      const double* next = widen(input);
      for (int64_t i = 0; i < length; ++i) total[i] = norm_of_two(total[i], std::abs(next[i]), pending.order);
    }
  }
  if (averaged_over > 1) {
    for (int64_t i = 0; i < length; ++i) total[i] /= averaged_over;
  }
  convert_run(out, dtype, item, reinterpret_cast<const std::byte*>(total), kWide, sizeof(Wide), length);
}

}  // namespace

Reducer::Reducer(const Move& move) : dtype_(move.meta.dtype()) {
  for (const int axis : list_axes(move.reduced)) {
    pending_ = move.from[axis];
    if (pending_.reduction == Reduction::avg) averaged_over_ *= move.mesh.size(axis);
  }
}

Reducer::Reducer(Reduction reduction, DType dtype, int members)
    : pending_(Placement::partial(reduction)),
      dtype_(dtype),
      averaged_over_(reduction == Reduction::avg ? members : 1) {}

void Reducer::reduce(std::span<const std::byte* const> inputs, int64_t length, std::byte* out) const {
  // Complex numbers only add up, which they do part by part.
  const DType dtype = real_dtype(dtype_);
  if (is_complex(dtype_)) length *= 2;
  const bool float_sum = dtype == DType::float32 && pending_.reduction == Reduction::sum && averaged_over_ == 1;
  for (int64_t start = 0; start < length; start += kTile) {
    const int64_t count = std::min(kTile, length - start);
    std::byte* tile = out + start * item_size(dtype);
    if (float_sum && inputs.size() > 1) {
      sum_floats(inputs, start, count, reinterpret_cast<float*>(tile));
    } else if (is_floating(dtype)) {
      reduce_tile<double>(pending_, dtype, averaged_over_, inputs, start, count, tile);
    } else {
      reduce_tile<int64_t>(pending_, dtype, averaged_over_, inputs, start, count, tile);
    }
  }
}

Scalar target_identity(const Move& move) {
  const auto pending = std::find_if(move.to.begin(), move.to.end(), [](const Placement& p) { return p.is_partial(); });
  return pending == move.to.end() ? Scalar() : identity_of(*pending, move.meta.dtype());
}

}  // namespace shardsim
