#include "tensor/tensor.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "tensor/element.hpp"
#include "tensor/error.hpp"
#include "tensor/layout.hpp"
#include "tensor/pieces.hpp"
#include "tensor/random.hpp"

namespace shardsim {
namespace {

using Integers = std::vector<int64_t>;

double rounded(double value, DType dtype) { return Scalar(value).cast(dtype).to_double(); }

TEST(Casts, HalvesRoundToNearestEven) {
  EXPECT_EQ(rounded(2049, DType::float16), 2048);
  EXPECT_EQ(rounded(2051, DType::float16), 2052);
  EXPECT_EQ(rounded(65519, DType::float16), 65504);
  EXPECT_EQ(rounded(65520, DType::float16), INFINITY);
  EXPECT_EQ(rounded(0x1.8p-24, DType::float16), 0x1p-23);
  EXPECT_EQ(rounded(257, DType::bfloat16), 256);
  EXPECT_EQ(rounded(259, DType::bfloat16), 260);
  EXPECT_TRUE(std::isnan(rounded(NAN, DType::bfloat16)));
}

TEST(Casts, EveryFloat16SurvivesTheRoundTrip) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = float16_to_float(static_cast<uint16_t>(bits));
    ASSERT_TRUE(std::isnan(value) || float_to_float16(value) == bits) << bits;
  }
}

TEST(Casts, IntegersWrapAndFloatsTruncate) {
  EXPECT_EQ(Tensor::of_integers({3}, {200, -129, 256}, DType::int8).to_integers(), Integers({-56, 127, 0}));
  EXPECT_EQ(Tensor::of({3}, {-1.9, 2.9, 0.2}, DType::uint8).to_integers(), Integers({255, 2, 0}));
  EXPECT_EQ(Tensor::of({3}, {0.2, 0, NAN}, DType::boolean).to_integers(), Integers({1, 0, 1}));
}

TEST(DTypes, PromoteAndParse) {
  EXPECT_EQ(promote_types(DType::float16, DType::bfloat16), DType::float32);
  EXPECT_EQ(promote_types(DType::int64, DType::float16), DType::float16);
  EXPECT_EQ(promote_types(DType::boolean, DType::uint8), DType::uint8);
  EXPECT_EQ(parse_dtype(" Torch.BF16"), DType::bfloat16);
  EXPECT_EQ(parse_dtype("complex32"), std::nullopt);
}

TEST(Views, ReshapeAliasesOnlyWhereStridesAllow) {
  const Tensor base = Tensor::iota({2, 3, 4});
  const Tensor sliced = base.narrow(2, 1, 2);
  EXPECT_TRUE(sliced.reshape({6, 2}).shares_storage(base));
  EXPECT_FALSE(sliced.reshape({2, 6}).shares_storage(base));
  EXPECT_EQ(sliced.reshape({2, 6}).to_integers(), Integers({1, 2, 5, 6, 9, 10, 13, 14, 17, 18, 21, 22}));
  EXPECT_EQ(base.select(0, -1).transpose(0, 1).narrow(0, 0, 2, 3).to_integers(), Integers({12, 16, 20, 15, 19, 23}));
  EXPECT_THROW(base.narrow(1, 2, 2), Refusal);
  EXPECT_THROW(Tensor::meta({int64_t{1} << 40, int64_t{1} << 40}, DType::int8), LimitExceeded);
}

TEST(Views, IdentityAndDigestIgnoreStridesButNotBits) {
  const Tensor turned = Tensor::iota({3, 2}).to(DType::float32).transpose(0, 1);
  const Tensor copy = turned.clone();
  EXPECT_TRUE(identical(turned, copy));
  EXPECT_EQ(digest(turned), digest(copy));
  copy.set(0, -0.0);
  EXPECT_FALSE(identical(turned, copy));
  EXPECT_NE(digest(turned), digest(copy));
}

TEST(Views, IdentityNoticesAnyOneElementInAnyOrderOfDims) {
  Random random(1);
  // The last two are compared in tiles, on several threads.
  for (const Shape& shape : {Shape{3, 1, 5}, {2, 70, 3}, {40, 33, 2}, {1, 1, 300'001}, {65, 67, 71}}) {
    for (int round = 0; round < 12; ++round) {
      const auto stored_anyhow = [&] {
        const Shape order = random.permutation(3);
        Shape padded = shape;
        padded[2] += random.integer(0, 1);
        const Shape stored = {padded[order[0]], padded[order[1]], padded[order[2]]};
        Shape back(3);
        for (int64_t d = 0; d < 3; ++d) back[order[d]] = d;
        Tensor tensor = Tensor::zeros(stored, DType::int32).permute(back).narrow(2, 0, shape[2]);
        tensor.copy_from(Tensor::iota(shape));
        return tensor;
      };
      const Tensor a = stored_anyhow();
      const Tensor b = stored_anyhow();
      ASSERT_TRUE(identical(a, b));
      for (const int64_t position : {int64_t{0}, random.integer(0, a.numel() - 1), a.numel() - 1}) {
        b.set(position, -1);
        ASSERT_FALSE(identical(a, b)) << to_string(shape) << " at " << position;
        b.set(position, position);
      }
    }
  }
}

TEST(Pieces, AreTakenAndPutAsTheirLayoutsSay) {
  const Mesh mesh = Mesh::of({2, 3});
  const Tensor whole = Tensor::iota({4, 7}).transpose(0, 1);
  for (const char* text : {"R, R", "S(0), S(1)", "S(0), S(0)", "S(1), S(1)", "P(sum), S(1)", "_S(0, 3), S(0)"}) {
    const Placements placements = parse_placements(text);
    const Tensor rebuilt = Tensor::zeros(whole.shape(), whole.dtype());
    for (int rank = 0; rank < mesh.size(); ++rank) {
      const Tensor piece = piece_of(whole, mesh, placements, rank);
      EXPECT_TRUE(identical(piece, take_piece(whole, layout_of(whole.shape(), mesh, placements, rank)))) << text;
      put_piece_of(rebuilt, mesh, placements, rank, piece);
    }
    EXPECT_TRUE(identical(rebuilt, whole)) << text;
  }
}

TEST(Placements, ReadAsPeopleAndPyTorchWriteThem) {
  for (const char* text : {"S(0), R", "(Shard(dim=0), Replicate())", "S(0)R", "[ s( 0 ) , r, ]"}) {
    EXPECT_EQ(to_string(parse_placements(text)), "[S(0), R]") << text;
  }
  EXPECT_EQ(to_string(parse_placements(
                "RP_StridedShard(dim=1, sf=2)Partial(\"max\")_NormPartial(-inf)MaskP(sum, torch.Size([4, 2]), 0)")),
            "[R, P(sum), _S(1, 2), P(max), _NormP(-inf), MaskP]");
  for (const char* text : {"S", "S(1 2)", "_S(0)", "P(median)", "Shrad(0)", "[R", "R(1)"}) {
    EXPECT_THROW(parse_placements(text), InvalidInput) << text;
  }
}

TEST(Placements, MustFitTheTensorAndEachOther) {
  const auto checked = [](const char* text, DType dtype) {
    return checked_placements(parse_placements(text), Tensor::meta({4, 4}, dtype), Mesh::of({2, 2}));
  };
  EXPECT_EQ(to_string(checked("S(-1), P(avg)", DType::float32)), "[S(1), P(avg)]");
  for (const char* text : {"R", "S(2), R", "P(sum), P(max)", "P(avg), R"})
    EXPECT_THROW(checked(text, DType::int32), Refusal) << text;
}

TEST(Meshes, SubMeshesKeepTheWholeMeshsRanks) {
  const Mesh sub = Mesh({{"a", 2}, {"b", 3}, {"c", 2}}).sub_mesh({"a", "c"});
  EXPECT_EQ(sub.copies(), 3);
  EXPECT_EQ(sub.index_of(9), 3);
  EXPECT_EQ(sub.member(9, 0), 2);
  EXPECT_THROW(Mesh::of({2048, 1024}), LimitExceeded);
}

TEST(Layouts, CutFromTheFirstAxisToTheLast) {
  const auto held = [](const char* placements, int rank) {
    return list_indices(layout_of({10}, Mesh::of({2, 2}), parse_placements(placements), rank)[0]);
  };
  EXPECT_EQ(held("S(0), S(0)", 1), Integers({3, 4}));
  EXPECT_EQ(held("_S(0, 2), R", 2), Integers({3, 4, 8, 9}));
  EXPECT_EQ(held("_S(0, 2), S(0)", 1), Integers({5, 6, 7}));
}

TEST(Layouts, PiecesTileTheTensorAndBoundsAreExact) {
  Random random(7);
  for (int trial = 0; trial < 300; ++trial) {
    const Mesh mesh = Mesh::of({static_cast<int>(random.integer(1, 6)), static_cast<int>(random.integer(1, 4))});
    const Tensor whole = Tensor::iota({random.integer(0, 30), random.integer(1, 4)});
    Placements placements;
    for (int axis = 0; axis < 2; ++axis)
      placements.push_back(Placement::shard(random.chance(0.75) ? 0 : 1, random.integer(1, 4)));
    const Tensor rebuilt = Tensor::full(whole.shape(), -1, DType::int64);
    SizeBounds seen{INT64_MAX, 0};
    int64_t elements = 0;
    for (int rank = 0; rank < mesh.size(); ++rank) {
      const Layout layout = layout_of(whole.shape(), mesh, placements, rank);
      const Tensor piece = take_piece(whole, layout);
      ASSERT_EQ(piece.shape(), local_shape(whole.shape(), mesh, placements, rank));
      put_piece(rebuilt, layout, piece);
      seen = {std::min(seen.smallest, piece.size(0)), std::max(seen.largest, piece.size(0))};
      elements += piece.numel();
    }
    const SizeBounds bounds = local_size_bounds(whole.size(0), 0, mesh, placements);
    ASSERT_TRUE(identical(rebuilt, whole) && elements == whole.numel()) << to_string(placements);
    ASSERT_TRUE(bounds.smallest == seen.smallest && bounds.largest == seen.largest) << to_string(placements);
  }
}

TEST(Tensor, KeepsItsValuesWhileDeadTensorsAreReused) {
  for (const int64_t length : {1, 8, 9, 16, 17, 128, 129}) {
    Tensors kept;
    std::thread([&] {
      kept.push_back(Tensor::iota({length}));
      kept.push_back(Tensor::iota({1, length}).select(0, 0));
    }).join();
    kept.push_back(Tensor::iota({length, 1}).reshape({length}));
    for (int round = 0; round < 300; ++round) kept.push_back(Tensor::full({length}, -1, DType::int64));
    kept.resize(3);
    EXPECT_TRUE(Tensor::meta({length}, DType::int64).is_meta());
    for (const Tensor& tensor : kept) EXPECT_TRUE(identical(tensor, Tensor::iota({length}))) << length;
  }
}

}  // namespace
}  // namespace shardsim
