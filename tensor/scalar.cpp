#include "tensor/scalar.hpp"

#include <fmt/core.h>

#include <bit>

#include "tensor/element.hpp"

namespace shardsim {

int64_t Scalar::to_int() const { return is_floating() ? truncate_to_int64(real_) : integer_; }

Scalar Scalar::cast(DType dtype) const {
  // A real number stays real: the imaginary part would be zero.
  dtype = real_dtype(dtype);
  if (dtype == dtype_) return *this;
  if (dtype == DType::float64) return to_double();
  if (dtype == DType::float32)
    return static_cast<double>(is_floating() ? static_cast<float>(real_) : static_cast<float>(integer_));
  alignas(8) std::byte element[8];
  store_element(element, dtype, *this);
  return load_element(element, dtype);
}

bool Scalar::operator==(const Scalar& other) const {
  return dtype_ == other.dtype_ && integer_ == other.integer_ &&
         std::bit_cast<uint64_t>(real_) == std::bit_cast<uint64_t>(other.real_);
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype() == DType::boolean) return scalar.to_bool() ? "True" : "False";
  if (!scalar.is_floating()) return std::to_string(scalar.to_int());
  std::string text = fmt::format("{}", scalar.to_double());
  if (text == "-nan") return "nan";
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

}  // namespace shardsim
