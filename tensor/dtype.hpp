#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shardsim {

enum class DType : uint8_t { boolean, uint8, int8, int32, int64, float16, bfloat16, float32, float64 };

inline constexpr DType kAllDTypes[] = {DType::boolean, DType::uint8,    DType::int8,    DType::int32,  DType::int64,
                                       DType::float16, DType::bfloat16, DType::float32, DType::float64};

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
/// Integers proper: not bool.
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_floating(dtype); }

constexpr int64_t item_size(DType dtype) {
  constexpr int64_t kSizes[] = {1, 1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

/// The type that kernels compute in: float32 for the half types, int64 for integers and bool.
constexpr DType compute_dtype(DType dtype) {
  if (!is_floating(dtype)) return DType::int64;
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

/// The largest relative error of one rounding; zero for integers and bool.
double unit_roundoff(DType dtype);
/// The smallest and largest finite values.
double lowest_value(DType dtype);
double highest_value(DType dtype);

/// ATen's promotion of two dtypes of the same priority.
DType promote_types(DType a, DType b);
/// ATen's rule for writing a result into a tensor: never float to integer, nor number to bool.
bool can_cast(DType from, DType to);

std::string_view to_string(DType dtype);
/// Reads `float32`, `torch.float32` and aliases such as `float`, `long` or `BF16`.
std::optional<DType> parse_dtype(std::string_view text);

}  // namespace shardsim
