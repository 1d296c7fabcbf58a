#include <gtest/gtest.h>

#include <limits>

#include "tensor/error.hpp"
#include "tests/collectives/support.hpp"

namespace shardsim::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Checks on every transport that the hosted ranks end with `want`, bit for bit.
void expect_everywhere(const Plan& plan, const Tensors& pieces, const Tensors& want) {
  const int ranks = plan.source.mesh.world_size();
  on_every_transport(ranks, [&](Transport& transport) {
    Communicator communicator(transport, {ranks, transport.processes()});
    const Tensors got = run_hosted(communicator, plan, pieces);
    for (size_t i = 0; i < got.size(); ++i) {
      const Tensor& wanted = want[hosted_ranks(communicator)[i]];
      EXPECT_TRUE(identical(got[i], wanted)) << to_string(plan.source) << " to " << to_string(plan.target) << ": "
                                             << format_values(got[i]) << ", not " << format_values(wanted);
    }
  });
}

/// One row of values for each rank of a 1-D mesh.
void expect_conversion(const char* from, const char* to, DType dtype, const std::vector<std::vector<double>>& before,
                       const std::vector<std::vector<double>>& after) {
  const auto tensors = [&](const std::vector<std::vector<double>>& rows) {
    Tensors pieces;
    for (const auto& row : rows) pieces.push_back(Tensor::of({std::ssize(row)}, row, dtype));
    return pieces;
  };
  const TensorSpec source = spec_of({std::ssize(after[0])}, Mesh::of({static_cast<int>(before.size())}), from, dtype);
  expect_everywhere(plan_redistribution(source, parse_placements(to)), tensors(before), tensors(after));
}

void expect_reduction(const char* pending, DType dtype, const std::vector<std::vector<double>>& pieces,
                      const std::vector<double>& want) {
  expect_conversion(pending, "R", dtype, pieces, std::vector(pieces.size(), want));
}

TEST(Collectives, KeepTheValueOfAwkwardLayouts) {
  const Mesh mesh = Mesh::of({2, 3});
  const char* const kLayouts[] = {"R R",        "S(0) S(0)",     "S(1) S(0)",   "_S(0, 2) S(0)",
                                  "R _S(1, 3)", "P(sum) P(avg)", "S(1) P(max)", "MaskP R"};
  for (const char* from : kLayouts) {
    const TensorSpec source = spec_of({7, 5}, mesh, from, DType::float64);
    const Tensors before = make_pieces(source);
    for (const char* to : kLayouts) {
      const Plan plan = plan_redistribution(source, parse_placements(to));
      const Tensors after = run_alone(plan, before);
      EXPECT_TRUE(
          same_value(read_value(spec_of({7, 5}, mesh, to, DType::float64), after), read_value(source, before), 1e-14))
          << from << " to " << to;
      expect_everywhere(plan, before, after);
    }
  }
}

TEST(Collectives, TheTestsOracleSeesAMisplacedPiece) {
  const TensorSpec spec = spec_of({4, 2}, Mesh::of({2, 2}), "S(0) R");
  const Tensors right = make_pieces(spec);
  EXPECT_FALSE(same_value(read_value(spec, {right[2], right[3], right[0], right[1]}), read_value(spec, right), 1e-5));
  EXPECT_FALSE(read_value(spec, {right[0], right[2], right[2], right[3]}));
}

TEST(Collectives, IntegersStayExactAndWrap) {
  expect_reduction("P(sum)", DType::uint8, {{200, 1}, {100, 2}, {1, 3}}, {45, 6});
  expect_reduction("P(product)", DType::int8, {{16, -3}, {9, 5}}, {-112, -15});
  const int64_t big = std::numeric_limits<int64_t>::max();
  const Tensor want = Tensor::of_integers({2}, {big - 1, -big - 1});
  expect_everywhere(plan_redistribution(spec_of({2}, Mesh::of({2}), "P", DType::int64), parse_placements("R")),
                    {Tensor::of_integers({2}, {big, big}), Tensor::of_integers({2}, {-1, 1})}, {want, want});
}

TEST(Collectives, NanSurvivesWhereverItIs) {
  const std::vector<std::vector<double>> pieces{{kNan, 1, 1, 4}, {2, kNan, 2, -kInf}, {3, 3, kNan, 5}};
  expect_reduction("P(max)", DType::float32, pieces, {kNan, kNan, kNan, 5});
  expect_reduction("P(min)", DType::float64, pieces, {kNan, kNan, kNan, -kInf});
}

TEST(Collectives, FloatsAreRoundedOnce) {
  expect_reduction("P(sum)", DType::float32, {{1e8}, {1}, {-1e8}}, {1});
  expect_reduction("P(sum)", DType::float16, {{60000}, {60000}, {-60000}}, {60000});
  expect_reduction("P(avg)", DType::float32, {{0.125}, {1000}, {-700.5}}, {99.875});
}

TEST(Collectives, BoolsReduceByOrAndAnd) {
  const std::vector<std::vector<double>> pieces{{0, 1, 1}, {0, 0, 1}};
  for (const char* any : {"P(sum)", "P(max)"}) expect_reduction(any, DType::boolean, pieces, {0, 1, 1});
  for (const char* all : {"P(product)", "P(min)"}) expect_reduction(all, DType::boolean, pieces, {0, 0, 1});
}

TEST(Collectives, NormsOfEveryOrder) {
  const std::vector<std::vector<double>> pieces{{-3, 0, 0}, {6, 0, -2}};
  expect_reduction("_NormP(1)", DType::float32, pieces, {9, 0, 2});
  expect_reduction("_NormP(0)", DType::float32, pieces, {9, 0, 2});
  expect_reduction("_NormP(-1)", DType::float32, pieces, {2, 0, 0});
  expect_reduction("_NormP(inf)", DType::float32, pieces, {6, 0, 2});
  expect_reduction("_NormP(-inf)", DType::float32, pieces, {3, 0, 0});
  expect_reduction("_NormP(2)", DType::float64, {{0x3p900}, {-0x4p900}}, {0x5p900});
  expect_reduction("_NormP(2)", DType::float32, {{-3, 4}}, {3, 4});
}

TEST(Collectives, PendingTargetsArePaddedWithTheIdentity) {
  expect_conversion("S(0)", "P(max)", DType::int8, {{1}, {2}}, {{1, -128}, {-128, 2}});
  expect_conversion("S(0)", "P(avg)", DType::float32, {{1}, {2}}, {{2, 0}, {0, 4}});
  expect_conversion("S(0)", "_NormP(-2)", DType::float32, {{1}, {2}}, {{1, kInf}, {kInf, 2}});
  expect_conversion("R", "MaskP", DType::int32, {{5}, {5}}, {{5}, {0}});
  expect_conversion("R", "P(product)", DType::float32, {{5}, {5}}, {{5}, {1}});
  expect_conversion("R", "P(min)", DType::float32, {{5}, {5}}, {{5}, {5}});
  expect_conversion("R", "_NormP(0)", DType::float32, {{5}, {5}}, {{5}, {0}});
}

TEST(Collectives, AnAverageOfFloat16DoesNotOverflow) {
  expect_conversion("S(0)", "P(avg)", DType::float16, {{60000}, {2}}, {{60000, 2}, {60000, 2}});
  expect_conversion("P(sum)", "P(avg)", DType::float16, {{60000}, {0}}, {{60000}, {60000}});
}

TEST(Collectives, ReplicasBecomeAnAverageBesideAReduction) {
  const Tensor low = Tensor::of({}, {1});
  const Tensor high = Tensor::of({}, {3});
  expect_everywhere(plan_redistribution(spec_of({}, Mesh::of({2, 2}), "R P(max)"), parse_placements("P(avg) R")),
                    {low, high, low, high}, Tensors(4, high));
}

TEST(Collectives, BroadcastAlongAnyAxis) {
  const Mesh mesh = Mesh::of({3, 2});
  on_every_transport(6, [&](Transport& transport) {
    for (int axis = 0; axis < 2; ++axis) {
      Communicator communicator(transport, {6, transport.processes()});
      const std::vector<int> ranks = hosted_ranks(communicator);
      Tensors pieces;
      for (const int rank : ranks) pieces.push_back(Tensor::full({2}, rank, DType::int32));
      pieces = communicator.broadcast(mesh, axis, 1, ranks, pieces);
      int64_t receivers = 0;
      for (size_t i = 0; i < ranks.size(); ++i) {
        EXPECT_EQ(pieces[i].to_integers(), std::vector<int64_t>(2, mesh.peer(ranks[i], axis, 1)));
        receivers += mesh.coordinate(ranks[i], axis) != 1 ? 1 : 0;
      }
      EXPECT_EQ(communicator.bytes_received(), 8 * receivers);
    }
  });
}

TEST(Collectives, ALopsidedReductionArrivesInRounds) {
  // Rank 0 gets the only row, and so every other rank's whole piece.
  const Shape shape{1, 300001};
  const Plan plan = plan_redistribution(spec_of(shape, Mesh::of({5}), "P", DType::int64), parse_placements("S(0)"));
  const Tensors pieces(5, Tensor::iota(shape));
  on_every_transport(5, [&](Transport& transport) {
    Wiretap wire(transport);
    Communicator communicator(wire, {5, transport.processes()});
    const Tensors after = run_hosted(communicator, plan, pieces);
    EXPECT_LT(wire.most_at_once, pieces[0].bytes());
    if (transport.process() != 0) return;
    int64_t next = 0;
    for (const int64_t sum : after[0].to_integers()) ASSERT_EQ(sum, 5 * next++);
  });
}

TEST(Communicator, RunsOneCopyOfASubMeshAlone) {
  const Mesh rows = Mesh({{"dp", 2}, {"tp", 2}}).sub_mesh({"dp"});
  const auto transport = single_process_transport();
  Communicator communicator(*transport, {4, 1});
  const Tensors after = communicator.redistribute(plan_redistribution(spec_of({}, rows, "P"), parse_placements("R")),
                                                  std::array{1, 3}, {Tensor::of({}, {2}), Tensor::of({}, {5})});
  EXPECT_EQ(after[1].to_doubles(), std::vector{7.0});
  EXPECT_EQ(communicator.bytes_received(), 8);
}

TEST(Communicator, RefusesWhatCannotBeDone) {
  const Mesh mesh = Mesh::of({2});
  const Tensor negative = Tensor::of({1}, {-1});
  const auto convert = [&](const char* to, const Tensors& pieces) {
    run_alone(plan_redistribution(spec_of({1}, mesh, "R"), parse_placements(to)), pieces);
  };
  EXPECT_THROW(convert("_NormP(2)", {negative, negative}), Refusal);
  EXPECT_THROW(convert("S(0)", {negative, Tensor::of({2}, {1, 2})}), Refusal);
}

TEST(Communicator, ThousandsOfRanksShareWhatTheyGather) {
  constexpr int kRanks = 16384;
  Tensors pieces;
  for (int rank = 0; rank < kRanks; ++rank) pieces.push_back(Tensor::full({1}, rank, DType::int64));
  const auto transport = single_process_transport();
  Communicator communicator(*transport, {kRanks, 1});
  const TensorSpec source = spec_of({kRanks}, Mesh::of({kRanks}), "S(0)", DType::int64);
  const Tensors after = run_hosted(communicator, plan_redistribution(source, parse_placements("R")), pieces);
  EXPECT_TRUE(identical(after.back(), Tensor::iota({kRanks})));
  EXPECT_TRUE(after.back().shares_storage(after.front()));
  EXPECT_EQ(communicator.bytes_received(), int64_t{8} * kRanks * (kRanks - 1));
}

/// In units of the whole tensor.
double traffic(const Mesh& mesh, const char* from, const char* to, Planner planner = Planner::direct) {
  const TensorSpec source = spec_of({1 << 20, 1 << 20}, mesh, from);
  return static_cast<double>(redistribution_cost(source, parse_placements(to), planner).traffic) /
         static_cast<double>(source.meta.bytes());
}

std::string steps(const Mesh& mesh, const char* from, const char* to, Planner planner = Planner::direct) {
  std::string text;
  for (const PlanStep& step : plan_redistribution(spec_of({16, 16}, mesh, from), parse_placements(to), planner).steps) {
    text += (text.empty() ? "" : "; ") + describe(step, mesh);
  }
  return text;
}

TEST(Planner, CountsTheStandardCollectives) {
  const Mesh mesh({{"tp", 4}});
  EXPECT_EQ(traffic(mesh, "S(0)", "R"), 3);
  EXPECT_EQ(traffic(mesh, "S(0)", "S(1)"), 0.75);
  EXPECT_EQ(traffic(mesh, "P", "S(0)"), 3);
  EXPECT_EQ(traffic(mesh, "P", "R"), 6);
  EXPECT_EQ(traffic(mesh, "P(sum)", "P(avg)") + traffic(mesh, "MaskP", "P") + traffic(mesh, "S(0)", "P(max)"), 0);
  EXPECT_EQ(steps(mesh, "S(0)", "R"), "all-gather over tp");
  EXPECT_EQ(steps(mesh, "S(0)", "S(1)"), "all-to-all over tp");
  EXPECT_EQ(steps(mesh, "P(max)", "S(1)"), "reduce-scatter(max) over tp");
  EXPECT_EQ(steps(mesh, "R", "S(1)"), "local");
}

TEST(Planner, CutsBeforeReducing) {
  const Mesh mesh({{"dp", 2}, {"tp", 4}});
  EXPECT_EQ(traffic(mesh, "R P", "S(0) R"), 6);
  EXPECT_EQ(traffic(mesh, "P P", "R R"), 14);
  EXPECT_EQ(traffic(mesh, "R P", "R R"), 10);
  EXPECT_EQ(steps(mesh, "R P", "R R"), "all-reduce(sum) over tp, shared among dp");
  EXPECT_EQ(steps(mesh, "P R", "R R"), "all-reduce(sum) over dp");
}

TEST(Planner, KeepsOffASlowLinkWhenTimed) {
  const Mesh mesh({{"dp", 2, 1e-5, 1e9}, {"tp", 4, 1e-6, 1e11}});
  EXPECT_EQ(steps(mesh, "R P", "R R"), "all-reduce(sum) over tp");
  EXPECT_DOUBLE_EQ(redistribution_cost(spec_of({1000}, mesh, "S(0) R"), parse_placements("R R")).seconds,
                   1e-5 + 2000 / 1e9);
}

TEST(Planner, StepwiseUndoesInnerCutsFirst) {
  const Mesh mesh({{"dp", 2}, {"tp", 2}});
  EXPECT_EQ(steps(mesh, "S(0) S(0)", "S(1) S(1)", Planner::stepwise).find("over tp"),
            std::string("all-to-all ").size());
  EXPECT_EQ(steps(mesh, "R P", "S(0) R", Planner::stepwise), "local; all-reduce(sum) over tp");
  EXPECT_GT(traffic(mesh, "S(0) S(1)", "S(1) S(0)", Planner::stepwise), traffic(mesh, "S(0) S(1)", "S(1) S(0)"));
}

TEST(Planner, CostsAMillionRanks) {
  EXPECT_EQ(traffic(Mesh::of({1024, 1024}), "S(0) S(1)", "S(1) S(0)"), 1023.0 / 1024);
}

}  // namespace
}  // namespace shardsim::test
