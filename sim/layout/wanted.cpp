#include "sim/layout/wanted.hpp"

#include "tensor/error.hpp"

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
