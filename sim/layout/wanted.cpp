#include "sim/layout/wanted.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "tensor/error.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {

Reals::Reals(const Tensor& tensor) {
  if (tensor.dtype() == DType::float32 && tensor.numel() > 0) {
    owner_ = tensor.dense(DType::float32);
    floats_ = reinterpret_cast<const float*>(owner_.data());
  } else {
    doubles_ = tensor.to_doubles();
  }
}

Reals Reals::times(double factor) const {
  Reals scaled;
  scaled.doubles_ = floats_ != nullptr ? owner_.to_doubles() : doubles_;
  for (double& value : scaled.doubles_) value *= factor;
  return scaled;
}

Wanted::Wanted(const Tensor& whole, const Closeness& closeness)
    : whole_(whole), closeness_(closeness), values_(whole), has_allowances_(closeness.allowance.defined()) {
  if (!has_allowances_) return;
  if (closeness.allowance.shape() != whole.shape())
    reject("an allowance for {} cannot be {}", describe(whole), describe(closeness.allowance));
  allowances_ = Reals(closeness.allowance);
}

bool Wanted::surely_admits(const Tensor& got) const {
  constexpr int64_t kPart = 1 << 14;
  static const std::vector<float> kNoAllowance(kPart);
  const bool all_floats = values_.floats() != nullptr && (!has_allowances_ || allowances_.floats() != nullptr);
  if (!all_floats || got.dtype() != DType::float32 || got.numel() != numel()) return false;
  const Reals values(got);
  // For each part, the sum of the squared errors; NaN if an element is off, or not finite.
  std::vector<double> sums(static_cast<size_t>((numel() + kPart - 1) / kPart));
  parallel_for(std::ssize(sums), numel(), [&](int64_t part) {
    const int64_t start = part * kPart, count = std::min(kPart, numel() - start);
    const float* have = values.floats() + start;
    const float* want = values_.floats() + start;
    const float* allowance = has_allowances_ ? allowances_.floats() + start : kNoAllowance.data();
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < count; ++i) {
      const double wanted = want[i], distance = std::abs(have[i] - wanted), error = distance - allowance[i];
      const double excess = distance - bound_for(wanted, allowance[i]);
      squares += (error > 0 ? error * error : 0) + (excess <= 0 ? 0 : std::numeric_limits<double>::quiet_NaN());
    }
    sums[static_cast<size_t>(part)] = squares;
  });
  const double bound = closeness_.root_mean_square;
  return std::accumulate(sums.begin(), sums.end(), 0.0) <= bound * bound * static_cast<double>(numel());
}

Wanted Wanted::times(double factor) const {
  Wanted scaled = *this;
  scaled.values_ = values_.times(factor);
  scaled.allowances_ = allowances_.times(std::abs(factor));
  scaled.closeness_.absolute *= std::abs(factor);
  if (std::isfinite(closeness_.root_mean_square)) scaled.closeness_.root_mean_square *= std::abs(factor);
  // The tensor no longer has the values.
  scaled.whole_ = whole_.as_meta();
  return scaled;
}

}  // namespace shardsim
