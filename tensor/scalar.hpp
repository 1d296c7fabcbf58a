#pragma once

#include <cstdint>
#include <string>

#include "tensor/dtype.hpp"

namespace shardsim {

/// A Python number: a bool, an integer or a float.
class Scalar {
 public:
  Scalar() = default;
  Scalar(bool value) : dtype_(DType::boolean), integer_(value ? 1 : 0) {}
  Scalar(int value) : integer_(value) {}
  Scalar(int64_t value) : integer_(value) {}
  Scalar(double value) : dtype_(DType::float64), real_(value) {}

  /// boolean, int64 or float64.
  DType dtype() const { return dtype_; }
  bool is_floating() const { return dtype_ == DType::float64; }
  double to_double() const { return is_floating() ? real_ : static_cast<double>(integer_); }
  /// Truncates. NaN and floats out of range give the lowest int64, as x86 does.
  int64_t to_int() const;
  bool to_bool() const { return is_floating() ? real_ != 0 : integer_ != 0; }
  /// The value that a tensor of `dtype` would hold.
  Scalar cast(DType dtype) const;

  /// The same kind and the same bits.
  bool operator==(const Scalar& other) const;

 private:
  DType dtype_ = DType::int64;
  int64_t integer_ = 0;
  double real_ = 0;
};

/// As a program spells it: `True`, `3`, `3.0`, `-inf`.
std::string to_string(const Scalar& scalar);

}  // namespace shardsim
