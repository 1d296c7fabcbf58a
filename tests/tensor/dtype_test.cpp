#include "tensor/dtype.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>
#include <string>

#include "tensor/error.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

double rounded(double value, DType dtype) { return Scalar(value).cast(dtype).to_double(); }

TEST(DTypes, PromoteAsPyTorchDoes) {
  // Row a holds torch.promote_types(a, b) for each b of the first row.
  std::istringstream table(R"(
      bool   u8     i8     i16    i32    i64    f16    bf16   f32    f64     cfloat  cdouble
      u8     u8     i16    i16    i32    i64    f16    bf16   f32    f64     cfloat  cdouble
      i8     i16    i8     i16    i32    i64    f16    bf16   f32    f64     cfloat  cdouble
      i16    i16    i16    i16    i32    i64    f16    bf16   f32    f64     cfloat  cdouble
      i32    i32    i32    i32    i32    i64    f16    bf16   f32    f64     cfloat  cdouble
      i64    i64    i64    i64    i64    i64    f16    bf16   f32    f64     cfloat  cdouble
      f16    f16    f16    f16    f16    f16    f16    f32    f32    f64     cfloat  cdouble
      bf16   bf16   bf16   bf16   bf16   bf16   f32    bf16   f32    f64     cfloat  cdouble
      f32    f32    f32    f32    f32    f32    f32    f32    f32    f64     cfloat  cdouble
      f64    f64    f64    f64    f64    f64    f64    f64    f64    f64     cdouble cdouble
      cfloat cfloat cfloat cfloat cfloat cfloat cfloat cfloat cfloat cdouble cfloat  cdouble
      cdouble cdouble cdouble cdouble cdouble cdouble cdouble cdouble cdouble cdouble cdouble cdouble)");
  std::vector<DType> cells;
  for (std::string name; table >> name;) cells.push_back(parse_dtype(name).value());
  constexpr size_t kSide = 12;
  ASSERT_EQ(cells.size(), kSide * kSide);
  for (size_t i = 0; i < cells.size(); ++i) {
    EXPECT_EQ(promote_types(cells[i / kSide], cells[i % kSide]), cells[i]) << i / kSide << ", " << i % kSide;
  }
}

TEST(DTypes, EachRowReadsBack) {
  for (const DType dtype : kKnownDTypes) {
    EXPECT_EQ(parse_dtype(to_string(dtype)), dtype);
    EXPECT_EQ(rounded(highest_value(dtype), dtype), highest_value(dtype)) << to_string(dtype);
    EXPECT_EQ(rounded(lowest_value(dtype), dtype), lowest_value(dtype)) << to_string(dtype);
  }
  EXPECT_EQ(Scalar(40000).cast(DType::int16).to_int(), 40000 - 65536);
}

TEST(Float8, EveryCodeSurvivesARoundTripAndTiesGoToTheEvenOne) {
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
    const Tensor codes = Tensor::empty({256}, dtype);
    for (int code = 0; code < 256; ++code) codes.data<uint8_t>()[code] = static_cast<uint8_t>(code);
    const std::vector<double> values = codes.to_doubles();
    const Tensor back = Tensor::of({256}, values, dtype);
    for (int code = 0; code < 255; ++code) {
      if (std::isnan(values[code])) continue;
      EXPECT_EQ(back.data<uint8_t>()[code], code);
      if (!std::isfinite(values[code + 1])) continue;
      EXPECT_EQ(rounded((values[code] + values[code + 1]) / 2, dtype), values[code + code % 2]) << code;
    }
  }
}

TEST(Float8, OnlyTheFormatWithInfinitiesOverflows) {
  EXPECT_EQ(rounded(1e9, DType::float8_e4m3fn), 448);
  EXPECT_EQ(rounded(-INFINITY, DType::float8_e4m3fn), -448);
  EXPECT_TRUE(std::isnan(rounded(NAN, DType::float8_e4m3fn)));
  EXPECT_EQ(rounded(0x1p-9, DType::float8_e4m3fn), 0x1p-9);
  EXPECT_EQ(rounded(61439, DType::float8_e5m2), 57344);
  EXPECT_EQ(rounded(61440, DType::float8_e5m2), INFINITY);
}

TEST(Complex, IsReadOnlyThroughItsParts) {
  const Tensor parts = Tensor::of({2, 2, 2}, {1, 2, 3, -4, 5, 6, 7, 8}, DType::float64);
  const Tensor numbers = as_complex(parts);
  EXPECT_TRUE(numbers.shares_storage(parts));
  EXPECT_EQ(format_values(numbers.transpose(0, 1).clone()), "[[1+2j, 5+6j], [3-4j, 7+8j]]");
  EXPECT_EQ(as_real(numbers.to(DType::complex64)).to_doubles(), parts.to_doubles());
  EXPECT_EQ(format_values(Tensor::of({2}, {1, 2}, DType::complex64)), "[1+0j, 2+0j]");
  EXPECT_FALSE(identical(numbers.transpose(0, 1), numbers));
  EXPECT_THROW(numbers.to_doubles(), Refusal);
  EXPECT_THROW(numbers.at(0), Refusal);
}

Placements checked(const char* text, int64_t size, const std::vector<int>& mesh, DType dtype = DType::float32) {
  return checked_placements(parse_placements(text), Tensor::meta({size}, dtype), Mesh::of(mesh));
}

TEST(ShardOrder, TheAxisWithTurnZeroCutsFirst) {
  EXPECT_EQ(to_string(checked("S(0)[0]S(0)[1]", 12, {2, 3})), "[S(0), S(0)]");
  EXPECT_EQ(to_string(checked("[S(0)[1], S(-1)[0]]", 12, {2, 3})), "[_S(0, 3), S(0)]");
  EXPECT_EQ(to_string(checked("_S(0, 3)[1]S(0)[0]", 12, {2, 3})), "[_S(0, 3), S(0)]");
  EXPECT_EQ(to_string(checked("S(0)[1]S(0)[2]S(0)[0]", 24, {4, 3, 2})), "[_S(0, 2), _S(0, 2), S(0)]");
  // Rank 4 is at (1, 1): the second half of the middle third.
  EXPECT_EQ(list_indices(layout_of({11}, Mesh::of({2, 3}), checked("S(0)[1]S(0)[0]", 11, {2, 3}), 4)[0]),
            (std::vector<int64_t>{6, 7}));
}

TEST(ShardOrder, RefusesWhatItCannotHold) {
  EXPECT_THROW(checked("S(0)[1]S(0)[1]", 12, {2, 3}), Refusal);
  EXPECT_THROW(checked("S(0)[1]S(0)", 12, {2, 3}), Refusal);
  EXPECT_THROW(checked("S(0)[1]S(0)[0]", 9, {4, 2}), Refusal);
  EXPECT_THROW(parse_placements("S(0)[x]"), InvalidInput);
}

TEST(Pending, NeedsADtypeThatSuitsItsReduction) {
  EXPECT_EQ(to_string(checked("Partial(bxor)", 4, {2}, DType::int16)), "[P(bxor)]");
  EXPECT_THROW(checked("P(band)", 4, {2}), Refusal);
  EXPECT_THROW(checked("P(max)", 4, {2}, DType::complex64), Refusal);
  EXPECT_THROW(checked("P(band), P(bor)", 4, {2, 2}, DType::int32), Refusal);
}

}  // namespace
}  // namespace shardsim
