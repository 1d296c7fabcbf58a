#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "tensor/tensor.hpp"

namespace shardsim {

/// An element may be off by `absolute + relative * |want| + allowance`. The default asks for equality.
struct Closeness {
  double relative = 0;
  double absolute = 0;
  /// Undefined, or of the whole tensor's shape.
  Tensor allowance = {};
  /// A bound on the root mean square of all errors beyond the allowance. It shows a small error that all elements
  /// share, where rounding is too coarse to show it in any one. Only `misfits` applies it.
  double root_mean_square = INFINITY;
};

/// A tensor's elements in row-major order. Those of a dense float32 tensor, the usual large one, are read in place.
class Reals {
 public:
  Reals() = default;
  explicit Reals(const Tensor& tensor);

  double operator[](int64_t position) const { return floats_ != nullptr ? floats_[position] : doubles_[position]; }
  /// Null unless they are read in place.
  const float* floats() const { return floats_; }
  Reals times(double factor) const;

 private:
  Tensor owner_;
  const float* floats_ = nullptr;
  std::vector<double> doubles_;
};

/// A whole tensor, and how near a value must be to count as one of its elements. Positions are row-major.
class Wanted {
 public:
  Wanted(const Tensor& whole, const Closeness& closeness);

  const Tensor& tensor() const { return whole_; }
  const Shape& shape() const { return whole_.shape(); }
  int64_t numel() const { return whole_.numel(); }
  const Closeness& closeness() const { return closeness_; }
  double at(int64_t position) const { return values_[position]; }
  double allowance(int64_t position) const { return has_allowances_ ? allowances_[position] : 0; }

  bool admits(int64_t position, double got) const {
    const double want = values_[position];
    if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
    return std::abs(got - want) <= bound_for(want, allowance(position));
  }

  /// A quick pass for the usual large case: `got` is all of it, in float32, and within every bound. False proves
  /// nothing.
  bool surely_admits(const Tensor& got) const;

  /// The values and the bounds, both times `factor`.
  Wanted times(double factor) const;

 private:
  double bound_for(double want, double allowance) const {
    return closeness_.absolute + closeness_.relative * std::abs(want) + allowance;
  }

  Tensor whole_;
  Closeness closeness_;
  Reals values_;
  Reals allowances_;
  bool has_allowances_ = false;
};

}  // namespace shardsim
