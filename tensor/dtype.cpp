#include "tensor/dtype.hpp"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <string>
#include <utility>

namespace shardsim {
namespace {

struct Traits {
  std::string_view name;
  double roundoff;
  double lowest;
  double highest;
};

constexpr Traits kTraits[] = {
    {"bool", 0, 0, 1},
    {"uint8", 0, 0, 255},
    {"int8", 0, -128, 127},
    {"int32", 0, -0x1p31, 0x1p31 - 1},
    {"int64", 0, -0x1p63, 0x1.fffffffffffffp62},
    {"float16", 0x1p-11, -65504, 65504},
    {"bfloat16", 0x1p-8, -0x1.fep127, 0x1.fep127},
    {"float32", 0x1p-24, -FLT_MAX, FLT_MAX},
    {"float64", 0x1p-53, -DBL_MAX, DBL_MAX},
};

constexpr std::pair<std::string_view, DType> kAliases[] = {
    {"float", DType::float32}, {"fp32", DType::float32},    {"f32", DType::float32},  {"double", DType::float64},
    {"fp64", DType::float64},  {"f64", DType::float64},     {"half", DType::float16}, {"fp16", DType::float16},
    {"f16", DType::float16},   {"bf16", DType::bfloat16},   {"long", DType::int64},   {"i64", DType::int64},
    {"int", DType::int32},     {"i32", DType::int32},       {"i8", DType::int8},      {"u8", DType::uint8},
    {"byte", DType::uint8},    {"boolean", DType::boolean},
};

const Traits& traits(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

}  // namespace

double unit_roundoff(DType dtype) { return traits(dtype).roundoff; }
double lowest_value(DType dtype) { return traits(dtype).lowest; }
double highest_value(DType dtype) { return traits(dtype).highest; }
std::string_view to_string(DType dtype) { return traits(dtype).name; }

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  // ATen gives int16 here, which shardsim lacks; int32 holds the same values.
  if (low == DType::uint8 && high == DType::int8) return DType::int32;
  return high;
}

bool can_cast(DType from, DType to) {
  if (is_floating(from) && !is_floating(to)) return false;
  return from == DType::boolean || to != DType::boolean;
}

std::optional<DType> parse_dtype(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) {
    if (std::isspace(c) == 0) name += static_cast<char>(std::tolower(c));
  }
  if (name.starts_with("torch.")) name.erase(0, 6);
  for (const DType dtype : kAllDTypes) {
    if (name == to_string(dtype)) return dtype;
  }
  for (const auto& [alias, dtype] : kAliases) {
    if (name == alias) return dtype;
  }
  return std::nullopt;
}

}  // namespace shardsim
