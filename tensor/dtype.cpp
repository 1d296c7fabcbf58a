#include "tensor/dtype.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// Whether `wide` may stand for `narrow`. As in ATen, any float stands for any integer.
constexpr bool covers(const DTypeTraits& wide, const DTypeTraits& narrow) {
  if (wide.category < narrow.category) return false;
  if (wide.category >= DTypeCategory::floating && narrow.category < DTypeCategory::floating) return true;
  return wide.roundoff <= narrow.roundoff && wide.lowest <= narrow.lowest && wide.highest >= narrow.highest;
}

/// The smallest dtype of the higher category that covers both.
constexpr DType join(DType a, DType b) {
  const DTypeTraits& first = traits_of(a);
  const DTypeTraits& second = traits_of(b);
  if (covers(first, second)) return a;
  if (covers(second, first)) return b;
  std::optional<DType> smallest;
  for (const DType dtype : kKnownDTypes) {
    const DTypeTraits& both = traits_of(dtype);
    if (both.category != std::max(first.category, second.category)) continue;
    if (covers(both, first) && covers(both, second) && (!smallest || both.bytes < item_size(*smallest))) {
      smallest = dtype;
    }
  }
  return smallest.value();
}

constexpr auto kPromotions = [] {
  std::array<std::array<DType, kKnownDTypes.size()>, kKnownDTypes.size()> table{};
  for (size_t a = 0; a < table.size(); ++a) {
    for (size_t b = 0; b < table.size(); ++b) table[a][b] = join(kKnownDTypes[a], kKnownDTypes[b]);
  }
  return table;
}();

constexpr std::pair<std::string_view, DType> kAliases[] = {
    {"float", DType::float32},    {"fp32", DType::float32},       {"f32", DType::float32},  {"double", DType::float64},
    {"fp64", DType::float64},     {"f64", DType::float64},        {"half", DType::float16}, {"fp16", DType::float16},
    {"f16", DType::float16},      {"bf16", DType::bfloat16},      {"long", DType::int64},   {"i64", DType::int64},
    {"int", DType::int32},        {"i32", DType::int32},          {"i8", DType::int8},      {"u8", DType::uint8},
    {"byte", DType::uint8},       {"boolean", DType::boolean},    {"short", DType::int16},  {"i16", DType::int16},
    {"cfloat", DType::complex64}, {"cdouble", DType::complex128},
};

}  // namespace

double unit_roundoff(DType dtype) { return traits_of(dtype).roundoff; }
double lowest_value(DType dtype) { return traits_of(dtype).lowest; }
double highest_value(DType dtype) { return traits_of(dtype).highest; }
double smallest_normal(DType dtype) {
  return traits_of(traits_of(dtype).roundoff == 0 ? DType::float32 : dtype).smallest_normal;
}
std::string_view to_string(DType dtype) { return traits_of(dtype).name; }

DType promote_types(DType a, DType b) { return kPromotions[static_cast<size_t>(a)][static_cast<size_t>(b)]; }

bool can_cast(DType from, DType to) { return traits_of(from).category <= traits_of(to).category; }

void refuse_complex(DType dtype) {
  refuse("an element of {} is needed as one real number here; take its parts with view_as_real", to_string(dtype));
}

std::optional<DType> parse_dtype(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) {
    if (std::isspace(c) == 0) name += static_cast<char>(std::tolower(c));
  }
  if (name.starts_with("torch.")) name.erase(0, 6);
  for (const DType dtype : kKnownDTypes) {
    if (name == to_string(dtype)) return dtype;
  }
  for (const auto& [alias, dtype] : kAliases) {
    if (name == alias) return dtype;
  }
  return std::nullopt;
}

}  // namespace shardsim
