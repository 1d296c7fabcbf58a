#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "tensor/element.hpp"
#include "tensor/loop.hpp"

namespace shardsim {
namespace {

constexpr int64_t kBlock = 256;

/// An 8-bit float with a sign, and `Digits` bits after the exponent.
template <DType Format, int Digits>
struct Float8 {
  static constexpr DTypeTraits kTraits = traits_of(Format);
  static constexpr int kUnit = 1 << Digits;
  static constexpr int kNan = 0x7f;
  /// The code after that of the largest finite value.
  static constexpr int kPastFinite = kTraits.has_infinity ? 0x80 - kUnit : kNan;
  static constexpr auto kLeastStep = static_cast<float>(kTraits.smallest_normal / kUnit);

  static float decode(uint8_t bits) {
    const int code = bits & 0x7f;
    const int exponent = code / kUnit;
    float size = code == kPastFinite && kTraits.has_infinity ? INFINITY : NAN;
    if (code < kPastFinite) {
      size = std::ldexp(kLeastStep * static_cast<float>(exponent == 0 ? code : kUnit + code % kUnit),
                        std::max(exponent - 1, 0));
    }
    return bits < 0x80 ? size : -size;
  }

  /// Rounds to nearest even. As in ATen, a format without infinities saturates.
  static uint8_t encode(float value) {
    const int sign = std::signbit(value) ? 0x80 : 0;
    if (std::isnan(value)) return static_cast<uint8_t>(sign | kNan);
    const double size = std::min<double>(std::abs(value), kTraits.highest * 2);
    const int doublings = std::ilogb(std::max(size / kTraits.smallest_normal, 1.0));
    const int code = doublings * kUnit + static_cast<int>(std::nearbyint(std::ldexp(size / kLeastStep, -doublings)));
    return static_cast<uint8_t>(sign | std::min(code, kTraits.has_infinity ? kPastFinite : kPastFinite - 1));
  }
};
using E4m3 = Float8<DType::float8_e4m3fn, 3>;
using E5m2 = Float8<DType::float8_e5m2, 2>;

template <class To, class From, class Cast>
inline void cast_each(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t length,
                      Cast cast) {
  if (to_step == sizeof(To) && from_step == sizeof(From)) {
    auto* out = reinterpret_cast<To*>(to);
    const auto* in = reinterpret_cast<const From*>(from);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = cast(in[i]);
    return;
  }
  for (int64_t i = 0; i < length; ++i) {
    *reinterpret_cast<To*>(to + i * to_step) = cast(*reinterpret_cast<const From*>(from + i * from_step));
  }
}

template <class To, class From>
To cast_number(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(truncate_to_int64(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void cast_numbers(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t length) {
  cast_each<To, From>(to, to_step, from, from_step, length, [](From value) { return cast_number<To>(value); });
}

/// From one of the three compute types to any real dtype.
template <class From>
void narrow_run(std::byte* to, DType dtype, int64_t to_step, const std::byte* from, int64_t from_step, int64_t length) {
  switch (dtype) {
    case DType::boolean:
      return cast_each<uint8_t, From>(to, to_step, from, from_step, length, [](From v) { return v != 0; });
    case DType::uint8:
    case DType::int8:
      return cast_numbers<uint8_t, From>(to, to_step, from, from_step, length);
    case DType::int16:
      return cast_numbers<uint16_t, From>(to, to_step, from, from_step, length);
    case DType::int32:
      return cast_numbers<int32_t, From>(to, to_step, from, from_step, length);
    case DType::int64:
      return cast_numbers<int64_t, From>(to, to_step, from, from_step, length);
    case DType::float16:
      return cast_each<uint16_t, From>(to, to_step, from, from_step, length,
                                       [](From v) { return float_to_float16(static_cast<float>(v)); });
    case DType::bfloat16:
      return cast_each<uint16_t, From>(to, to_step, from, from_step, length,
                                       [](From v) { return float_to_bfloat16(static_cast<float>(v)); });
    case DType::float32:
      return cast_numbers<float, From>(to, to_step, from, from_step, length);
    case DType::float64:
      return cast_numbers<double, From>(to, to_step, from, from_step, length);
    case DType::float8_e4m3fn:
      return cast_each<uint8_t, From>(to, to_step, from, from_step, length,
                                      [](From v) { return E4m3::encode(static_cast<float>(v)); });
    case DType::float8_e5m2:
      return cast_each<uint8_t, From>(to, to_step, from, from_step, length,
                                      [](From v) { return E5m2::encode(static_cast<float>(v)); });
    case DType::complex64:
    case DType::complex128:
      refuse_complex(dtype);
  }
}

/// From a narrow dtype to its compute type, which holds it exactly.
void widen_run(std::byte* to, int64_t to_step, const std::byte* from, DType dtype, int64_t from_step, int64_t length) {
  switch (dtype) {
    case DType::int8:
      return cast_numbers<int64_t, int8_t>(to, to_step, from, from_step, length);
    case DType::int16:
      return cast_numbers<int64_t, int16_t>(to, to_step, from, from_step, length);
    case DType::float8_e4m3fn:
      return cast_each<float, uint8_t>(to, to_step, from, from_step, length, E4m3::decode);
    case DType::float8_e5m2:
      return cast_each<float, uint8_t>(to, to_step, from, from_step, length, E5m2::decode);
    case DType::int32:
      return cast_numbers<int64_t, int32_t>(to, to_step, from, from_step, length);
    case DType::float16:
      return cast_each<float, uint16_t>(to, to_step, from, from_step, length,
                                        [](uint16_t v) { return float16_to_float(v); });
    case DType::bfloat16:
      return cast_each<float, uint16_t>(to, to_step, from, from_step, length,
                                        [](uint16_t v) { return bfloat16_to_float(v); });
    default:
      return cast_numbers<int64_t, uint8_t>(to, to_step, from, from_step, length);
  }
}

template <class Bits>
void move_bits(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t length) {
  if (from_step == 0 && to_step == sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, from, sizeof bits);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) std::memcpy(to + i * sizeof bits, &bits, sizeof bits);
    return;
  }
  for (int64_t i = 0; i < length; ++i) std::memcpy(to + i * to_step, from + i * from_step, sizeof(Bits));
}

void move_run(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t length, int64_t size) {
  if (to_step == size && from_step == size) {
    std::memmove(to, from, static_cast<size_t>(length * size));
  } else if (size == 4) {
    move_bits<uint32_t>(to, to_step, from, from_step, length);
  } else if (size == 8) {
    move_bits<uint64_t>(to, to_step, from, from_step, length);
  } else if (size == 2) {
    move_bits<uint16_t>(to, to_step, from, from_step, length);
  } else if (size == 16) {
    move_bits<std::array<uint64_t, 2>>(to, to_step, from, from_step, length);
  } else {
    move_bits<uint8_t>(to, to_step, from, from_step, length);
  }
}

/// Casts the real parts, then the imaginary ones.
void convert_to_complex(std::byte* to, DType to_dtype, int64_t to_step, const std::byte* from, DType from_dtype,
                        int64_t from_step, int64_t length) {
  const DType to_part = real_dtype(to_dtype);
  const DType from_part = real_dtype(from_dtype);
  convert_run(to, to_part, to_step, from, from_part, from_step, length);
  std::byte* imaginary = to + item_size(to_part);
  if (is_complex(from_dtype)) {
    return convert_run(imaginary, to_part, to_step, from + item_size(from_part), from_part, from_step, length);
  }
  alignas(8) constexpr std::byte kZero[8] = {};
  move_run(imaginary, to_step, kZero, 0, length, item_size(to_part));
}

}  // namespace

void convert_run(std::byte* to, DType to_dtype, int64_t to_step, const std::byte* from, DType from_dtype,
                 int64_t from_step, int64_t length) {
  if (length <= 0) return;
  if (to_dtype == from_dtype) return move_run(to, to_step, from, from_step, length, item_size(to_dtype));
  if (is_complex(to_dtype)) return convert_to_complex(to, to_dtype, to_step, from, from_dtype, from_step, length);
  if (is_complex(from_dtype)) refuse_complex(from_dtype);
  const DType wide = compute_dtype(from_dtype);
  if (wide == from_dtype) {
    return with_compute_type(
        wide, [&](auto zero) { narrow_run<decltype(zero)>(to, to_dtype, to_step, from, from_step, length); });
  }
  if (wide == to_dtype) return widen_run(to, to_step, from, from_dtype, from_step, length);
  // Masks beside float32 tensors are common enough to skip the step through int64.
  if (from_dtype == DType::boolean && to_dtype == DType::float32) {
    return cast_numbers<float, uint8_t>(to, to_step, from, from_step, length);
  }
  alignas(8) std::byte block[kBlock * 8];
  for (int64_t done = 0; done < length; done += kBlock) {
    const int64_t count = std::min(kBlock, length - done);
    widen_run(block, item_size(wide), from + done * from_step, from_dtype, from_step, count);
    convert_run(to + done * to_step, to_dtype, to_step, block, wide, item_size(wide), count);
  }
}

Scalar load_element(const std::byte* element, DType dtype) {
  if (dtype == DType::float32) return static_cast<double>(*reinterpret_cast<const float*>(element));
  if (dtype == DType::float64) return *reinterpret_cast<const double*>(element);
  if (dtype == DType::int64) return *reinterpret_cast<const int64_t*>(element);
  if (is_floating(dtype)) {
    double real = 0;
    convert_run(reinterpret_cast<std::byte*>(&real), DType::float64, 0, element, dtype, 0, 1);
    return real;
  }
  int64_t integer = 0;
  convert_run(reinterpret_cast<std::byte*>(&integer), DType::int64, 0, element, dtype, 0, 1);
  return dtype == DType::boolean ? Scalar(integer != 0) : Scalar(integer);
}

void store_element(std::byte* element, DType dtype, const Scalar& value) {
  if (value.is_floating()) {
    const double real = value.to_double();
    if (dtype == DType::float32) return void(*reinterpret_cast<float*>(element) = static_cast<float>(real));
    return convert_run(element, dtype, 0, reinterpret_cast<const std::byte*>(&real), DType::float64, 0, 1);
  }
  const int64_t integer = value.to_int();
  convert_run(element, dtype, 0, reinterpret_cast<const std::byte*>(&integer), DType::int64, 0, 1);
}

}  // namespace shardsim
