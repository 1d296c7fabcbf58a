#include "sim/layout/wanted.hpp"

#include "tensor/error.hpp"

namespace shardsim {

Wanted::Wanted(const Tensor& whole, const Closeness& closeness)
    : whole_(whole), closeness_(closeness), values_(whole.to_doubles()) {
  if (!closeness.allowance.defined()) return;
  if (closeness.allowance.shape() != whole.shape())
    reject("an allowance for {} cannot be {}", describe(whole), describe(closeness.allowance));
  allowances_ = closeness.allowance.to_doubles();
}

Wanted Wanted::times(double factor) const {
  Wanted scaled = *this;
  for (double& value : scaled.values_) value *= factor;
  for (double& allowance : scaled.allowances_) allowance *= std::abs(factor);
  scaled.closeness_.absolute *= std::abs(factor);
  if (std::isfinite(closeness_.root_mean_square)) scaled.closeness_.root_mean_square *= std::abs(factor);
  // The tensor no longer has the values.
  scaled.whole_ = whole_.as_meta();
  return scaled;
}

}  // namespace shardsim
