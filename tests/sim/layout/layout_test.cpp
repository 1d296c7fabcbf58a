#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "sim/layout/causes.hpp"
#include "sim/layout/placement_search.hpp"
#include "tensor/error.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

const Closeness kClose{.relative = 1e-6, .absolute = 1e-6};
const Mesh kMesh({{"dp", 2}, {"tp", 3}});

Tensor drawn(const Shape& shape, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random);
  return Tensor::of(shape, values, DType::float64);
}

/// `a * x + b * y`
Tensor blend(double a, const Tensor& x, double b = 0, const Tensor& y = {}) {
  std::vector<double> values = x.to_doubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] = a * values[i] + (y.defined() ? b * y.at(i).to_double() : 0);
  return Tensor::of(x.shape(), values, DType::float64);
}

/// Pending pieces are unequal: noise is added at one position of the axis and taken away at the next.
Tensors deal(const Tensor& whole, const Mesh& mesh, const Placements& placements) {
  Tensors pieces;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    Tensor term = whole;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      if (!placements[axis].is_partial()) continue;
      const int position = mesh.coordinate(rank, axis);
      term = blend(placements[axis].is_partial(Reduction::sum) ? 1.0 / mesh.size(axis) : 1, term,
                   position > 1 ? 0 : 1 - 2 * position, drawn(whole.shape(), 7 + axis));
    }
    pieces.push_back(take_piece(term, layout_of(whole.shape(), mesh, placements, rank)));
  }
  return pieces;
}

Tensors deal(const Tensor& whole, const char* placements) { return deal(whole, kMesh, parse_placements(placements)); }

Tensor rows(const Tensor& whole, const Shape& indices) {
  const Tensor piece = Tensor::zeros({std::ssize(indices), whole.size(1)}, whole.dtype());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != kPadding) piece.select(0, i).copy_from(whole.select(0, indices[i]));
  }
  return piece;
}

TEST(PlacementSearch, FindsEveryPairOfPlacementsAndNoneAfterOneElementChanges) {
  const Placements choices = parse_placements("R S(0) S(1) _S(0, 2) _S(1, 3) P(sum) P(avg)");
  for (const Shape& shape : {Shape{24, 54}, Shape{13, 19}, Shape{2, 1}}) {
    const Tensor whole = drawn(shape);
    const Wanted wanted(whole, kClose);
    for (const Placement& first : choices) {
      for (const Placement& second : choices) {
        SCOPED_TRACE(to_string(shape) + to_string(Placements{first, second}));
        Tensors pieces = deal(whole, kMesh, {first, second});
        const std::optional<Placements> found = find_placements(wanted, kMesh, pieces);
        ASSERT_TRUE(found);
        EXPECT_TRUE(lies_as(wanted, kMesh, pieces, *found));
        if (shape[0] == 24) {
          EXPECT_EQ(to_string(*found), to_string(Placements{first, second}));
        }
        Tensor& last = *std::find_if(pieces.rbegin(), pieces.rend(), [](const Tensor& t) { return t.numel() > 0; });
        last = last.clone();
        last.set(last.numel() - 1, 9.0);
        EXPECT_FALSE(find_placements(wanted, kMesh, pieces));
      }
    }
  }
}

TEST(PlacementSearch, PassesOverRanksThatHoldNothing) {
  const Tensor whole = drawn({6, 4});
  Tensors pieces = deal(whole, "S(0) R");
  for (const int rank : {0, 1, 3, 4}) pieces[rank] = {};
  EXPECT_EQ(to_string(find_placements(Wanted(whole, kClose), kMesh, pieces).value()), "[S(0), R]");
  EXPECT_FALSE(find_placements(Wanted(whole, kClose), kMesh, Tensors(6)));
  EXPECT_THROW(find_placements(Wanted(whole, kClose), kMesh, Tensors(5)), InvalidInput);
}

TEST(PlacementSearch, SettlesEightAxesAndLargeIntegers) {
  const Mesh mesh = Mesh::of({2, 2, 2, 2, 2, 2, 2, 2});
  const Placements placements = parse_placements("S(1) R S(0) P(sum) _S(0, 2) S(1) R S(0)");
  const Tensor whole = drawn({16, 4});
  EXPECT_EQ(find_placements(Wanted(whole, kClose), mesh, deal(whole, mesh, placements)), placements);

  const int64_t large = int64_t{1} << 60;
  const Wanted exact(Tensor::of_integers({1}, {large}), {});
  EXPECT_TRUE(find_placements(exact, Mesh(), {Tensor::of_integers({1}, {large})}));
  EXPECT_FALSE(find_placements(exact, Mesh(), {Tensor::of_integers({1}, {large + 1})}));
}

TEST(Causes, OnAMesh) {
  const Tensor whole = drawn({12, 6});
  const Wanted wanted(whole, kClose);
  const Placements rows_by_dp = parse_placements("S(0) R");
  EXPECT_EQ(diagnose(wanted, kMesh, deal(blend(2, whole), "S(0) R")).text, "is exactly 2 times the reference");
  EXPECT_EQ(diagnose(wanted, kMesh, deal(blend(1.0 / 3, whole), "S(0) R"), rows_by_dp).text,
            "is exactly 1/3 times the reference");
  EXPECT_EQ(diagnose(wanted, kMesh, deal(blend(-0.7311, whole), "S(1) S(0)")).text, "is -0.7311 times the reference");
  EXPECT_EQ(diagnose(wanted, kMesh, deal(whole, "S(0) P(sum)"), rows_by_dp).text, "becomes right when summed over tp");
  EXPECT_EQ(diagnose(wanted, kMesh, deal(whole, "S(0) P(avg)"), rows_by_dp).cause, Cause::missing_average);
  EXPECT_EQ(diagnose(wanted, kMesh, deal(whole, "_S(0, 2) R"), rows_by_dp).cause, Cause::permuted);

  const Tensor old = drawn({12, 6}, 2);
  EXPECT_EQ(diagnose(wanted, kMesh, deal(old, "S(0) R"), std::nullopt, {old}).cause, Cause::stale);
  EXPECT_EQ(diagnose(wanted, kMesh, deal(old, "S(0) R")).cause, Cause::unknown);

  Tensors pieces = deal(whole, "S(0) S(0)");
  std::swap(pieces[1], pieces[4]);
  EXPECT_EQ(diagnose(wanted, kMesh, pieces).text, "holds the right blocks in the wrong order");
  pieces[4] = drawn({2, 6}, 3);
  EXPECT_EQ(diagnose(wanted, kMesh, pieces).ranks, std::vector{4});
  EXPECT_EQ(diagnose(wanted, kMesh, pieces).cause, Cause::one_rank);
}

TEST(Sites, AreFoundForTheUsualCuts) {
  const Tensor whole = drawn({12, 5});
  const Wanted wanted(whole, kClose);
  const std::vector<std::pair<std::string, std::vector<Shape>>> cuts = {
      {"S(0)", {{7, 8, 9, 10, 11}, {0, 1}, {2, 3, 4, 5, 6}}},
      {"_S(0, 3)", {{0, 1, 4, 5, 8, 9}, {2, 3, 6, 7, 10, 11}}},
      {"_S(0, 6)", {{0, 2, 4, 6, 8, 10}, {1, 3, 5, 7, 9, 11}}},
      {"S(0) zigzag", {{0, 1, 2, 9, 10, 11}, {3, 4, 5, 6, 7, 8}}},
      {"S(0) padded", {{0, 1, 2, 3, 4, 5, 6}, {7, 8, 9, 10, 11, kPadding, kPadding}}},
      {"S(0) in blocks", {{0, 1, 2, 3, 8, 10}, {4, 5, 6, 7, 9, 11}}},
      {"S(0) reordered", {{5, 1, 0, 7, 9}, {11, 2, 3, 10, 8, 6, 4}}}};
  for (const auto& [name, held] : cuts) {
    Tensors pieces;
    for (const Shape& indices : held) pieces.push_back(rows(whole, indices));
    const bool unusual = name.ends_with("blocks") || name.ends_with("reordered");
    EXPECT_EQ(covers(locate_pieces(wanted, pieces, false), 60), !unusual) << name;
    const Sites sites = locate_pieces(wanted, pieces, unusual);
    EXPECT_EQ(describe_sites(sites, whole.shape()), name);
    for (size_t i = 0; i < held.size(); ++i) EXPECT_EQ(sites[i].value().indices[0], held[i]) << name;
    EXPECT_TRUE(identical(overlay(Tensor::zeros({12, 5}, DType::float64), pieces, sites), whole)) << name;
    pieces[0].set(7, 9.0);
    EXPECT_FALSE(locate_pieces(wanted, pieces, true)[0]) << name;
  }
  EXPECT_EQ(describe_sites(locate_pieces(wanted, deal(whole, "S(1) S(0)"), false), {12, 5}), "S(0) S(1)");
  EXPECT_EQ(describe_sites(locate_pieces(wanted, {whole.reshape({60}).narrow(0, 7, 9)}, false), {12, 5}), "flat");
}

TEST(Sites, OfEqualPiecesSpreadOverTheWhole) {
  const Wanted wanted(Tensor::zeros({9}, DType::float32), {});
  EXPECT_TRUE(covers(locate_pieces(wanted, Tensors(3, Tensor::zeros({3}, DType::float32)), false), 9));
  EXPECT_FALSE(covers(locate_pieces(wanted, Tensors(2, Tensor::zeros({3}, DType::float32)), false), 9));
}

TEST(Sites, OfTermsAreThoseOfTheirSums) {
  const Tensor whole = drawn({4, 5});
  const std::vector<Grouping> groupings = {{{0, 3}, {1, 4}, {2, 5}}, {{0, 1, 2}, {3, 4, 5}}};
  const Summed summed = locate_sums(Wanted(whole, kClose), deal(whole, "S(0) P(sum)"), groupings).value();
  EXPECT_EQ(summed.grouping, 1);
  EXPECT_FALSE(summed.averaged);
  EXPECT_EQ(summed.sites[4].value().indices[0], (Shape{2, 3}));
  EXPECT_FALSE(locate_sums(Wanted(drawn({4, 5}, 2), kClose), deal(whole, "S(0) P(sum)"), groupings));
}

TEST(Causes, AtSites) {
  const Tensor whole = drawn({12, 6});
  const Wanted wanted(whole, kClose);
  const Sites sites = locate_pieces(wanted, deal(whole, "S(0) R"), false);
  const auto cause_of = [&](const Tensors& pieces, const Tensors& earlier = {}) {
    EXPECT_FALSE(misfits(wanted, pieces, sites).pieces.empty());
    return diagnose(wanted, {pieces, sites, {{0}, {1}, {2}, {3}, {4}, {5}}}, earlier);
  };
  EXPECT_TRUE(misfits(wanted, deal(whole, "S(0) R"), sites).pieces.empty());
  EXPECT_EQ(cause_of(deal(whole, "S(0) P(sum)")).text, "becomes right when summed over ranks 0-2 and over ranks 3-5");
  EXPECT_EQ(cause_of(deal(whole, "S(0) P(avg)")).cause, Cause::missing_average);
  EXPECT_EQ(cause_of(deal(blend(4, whole), "S(0) R")).factor, 4);
  EXPECT_EQ(cause_of(deal(whole, "_S(0, 2) R")).cause, Cause::permuted);
  const Tensor old = drawn({12, 6}, 2);
  EXPECT_EQ(cause_of(deal(old, "S(0) R"), {old}).cause, Cause::stale);
  Tensors pieces = deal(whole, "S(0) R");
  pieces[5] = drawn({6, 6}, 3);
  EXPECT_EQ(cause_of(pieces).text, "is wrong on rank 5 alone");
}

TEST(Misfits, ShowASmallErrorThatAllElementsShare) {
  const Tensor whole = drawn({100});
  const Sites sites = {PieceSite::all_of({100})};
  EXPECT_TRUE(misfits(Wanted(whole, {.absolute = 0.2}), {blend(1.1, whole)}, sites).pieces.empty());
  EXPECT_FALSE(
      misfits(Wanted(whole, {.absolute = 0.2, .root_mean_square = 0.02}), {blend(1.1, whole)}, sites).pieces.empty());
  EXPECT_FALSE(misfits(Wanted(whole, {.absolute = 0.2}), {blend(NAN, whole)}, sites).pieces.empty());
}

TEST(Misfits, FindOneElementAnywhereInALargeFloat32Tensor) {
  const Shape shape = {300, 200};
  const std::vector<double> values = drawn(shape).to_doubles();
  const auto with = [&](size_t position, double value) {
    std::vector<double> changed = values;
    changed[position] = value;
    return Tensor::of(shape, changed, DType::float32);
  };
  const Sites sites = {PieceSite::all_of(shape)};
  for (const size_t position : {0, 16'383, 16'384, 59'999}) {
    const Tensor zero = with(position, 0), one = with(position, 1), infinite = with(position, INFINITY);
    const auto off_at = [&](const Tensor& whole, const Tensor& got, const Closeness& closeness) {
      return misfits(Wanted(whole, closeness), {got}, sites).position;
    };
    const auto there = static_cast<int64_t>(position);
    EXPECT_EQ(off_at(zero, one, {.absolute = 1.1}), -1);
    EXPECT_EQ(off_at(zero, one, {.absolute = 0.9}), there);
    EXPECT_EQ(off_at(zero, one, {.absolute = 1.1, .root_mean_square = 1e-3}), there);
    EXPECT_EQ(off_at(zero, with(position, NAN), {.absolute = 1.1}), there);
    EXPECT_EQ(off_at(infinite, one, {.relative = 0.1}), there);
    EXPECT_EQ(off_at(infinite, infinite, {.relative = 0.1}), -1);
  }
}

}  // namespace
}  // namespace shardsim
