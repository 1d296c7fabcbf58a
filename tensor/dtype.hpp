#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>

namespace shardsim {

/// The order means nothing. A new dtype goes at the end, with a row in `kDTypeTraits`.
enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  int16,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2
};

/// In the order of promotion: a result is of the highest category among its operands.
enum class DTypeCategory : uint8_t { boolean, integer, floating, complex };

/// For a complex dtype, the figures from `roundoff` on are those of each part.
struct DTypeTraits {
  std::string_view name;
  DTypeCategory category;
  int64_t bytes;
  double roundoff;
  double lowest;
  double highest;
  double smallest_normal;
  bool has_infinity;
};

/// One row for each dtype, in the enum's order.
inline constexpr DTypeTraits kDTypeTraits[] = {
    {"bool", DTypeCategory::boolean, 1, 0, 0, 1, 0, false},
    {"uint8", DTypeCategory::integer, 1, 0, 0, 255, 0, false},
    {"int8", DTypeCategory::integer, 1, 0, -128, 127, 0, false},
    {"int32", DTypeCategory::integer, 4, 0, -0x1p31, 0x1p31 - 1, 0, false},
    {"int64", DTypeCategory::integer, 8, 0, -0x1p63, 0x1.fffffffffffffp62, 0, false},
    {"float16", DTypeCategory::floating, 2, 0x1p-11, -65504, 65504, 0x1p-14, true},
    {"bfloat16", DTypeCategory::floating, 2, 0x1p-8, -0x1.fep127, 0x1.fep127, 0x1p-126, true},
    {"float32", DTypeCategory::floating, 4, 0x1p-24, -0x1.fffffep127, 0x1.fffffep127, 0x1p-126, true},
    {"float64", DTypeCategory::floating, 8, 0x1p-53, -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, 0x1p-1022, true},
    {"int16", DTypeCategory::integer, 2, 0, -32768, 32767, 0, false},
    {"complex64", DTypeCategory::complex, 8, 0x1p-24, -0x1.fffffep127, 0x1.fffffep127, 0x1p-126, true},
    {"complex128", DTypeCategory::complex, 16, 0x1p-53, -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, 0x1p-1022,
     true},
    {"float8_e4m3fn", DTypeCategory::floating, 1, 0x1p-4, -448, 448, 0x1p-6, false},
    {"float8_e5m2", DTypeCategory::floating, 1, 0x1p-3, -57344, 57344, 0x1p-14, true},
};

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypeTraits[static_cast<size_t>(dtype)]; }

/// Every dtype.
inline constexpr auto kKnownDTypes = [] {
  std::array<DType, std::size(kDTypeTraits)> all{};
  for (size_t row = 0; row < all.size(); ++row) all[row] = static_cast<DType>(row);
  return all;
}();

/// The nine common dtypes. Programs run arithmetic on each of these, so the list does not grow.
inline constexpr DType kAllDTypes[] = {DType::boolean, DType::uint8,    DType::int8,    DType::int32,  DType::int64,
                                       DType::float16, DType::bfloat16, DType::float32, DType::float64};

/// Real floats: as in PyTorch, not the complex dtypes.
constexpr bool is_floating(DType dtype) { return traits_of(dtype).category == DTypeCategory::floating; }
constexpr bool is_complex(DType dtype) { return traits_of(dtype).category == DTypeCategory::complex; }
/// Integers proper: not bool.
constexpr bool is_integer(DType dtype) { return traits_of(dtype).category == DTypeCategory::integer; }

constexpr int64_t item_size(DType dtype) { return traits_of(dtype).bytes; }
constexpr bool is_half(DType dtype) { return is_floating(dtype) && item_size(dtype) == 2; }
constexpr bool is_float8(DType dtype) { return is_floating(dtype) && item_size(dtype) == 1; }

/// The type that kernels compute in: float32 for narrower floats, int64 for integers and bool.
constexpr DType compute_dtype(DType dtype) {
  if (is_floating(dtype)) return item_size(dtype) < 4 ? DType::float32 : dtype;
  return is_complex(dtype) ? dtype : DType::int64;
}

/// The dtype of the parts of a complex number. Any other dtype stays.
constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::complex128 ? DType::float64 : DType::float32;
}

/// The largest relative error of one rounding; zero for integers and bool.
double unit_roundoff(DType dtype);
/// The smallest and largest finite values.
double lowest_value(DType dtype);
double highest_value(DType dtype);
/// Below this size, a float starts to lose digits.
double smallest_normal(DType dtype);

/// ATen's promotion of two dtypes of the same priority.
DType promote_types(DType a, DType b);
/// ATen's rule for writing a result into a tensor: never into a lower category.
bool can_cast(DType from, DType to);

/// Code that reads a complex element as one real number ends here, so that no imaginary part is lost unseen.
[[noreturn]] void refuse_complex(DType dtype);

std::string_view to_string(DType dtype);
/// Reads `float32`, `torch.float32` and aliases such as `float`, `long` or `BF16`.
std::optional<DType> parse_dtype(std::string_view text);

}  // namespace shardsim
