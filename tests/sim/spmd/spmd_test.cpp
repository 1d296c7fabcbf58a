#include "sim/spmd/spmd.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

#include "ops/builtin.hpp"
#include "propagator/propagator.hpp"

namespace shardsim {
namespace {

using Ranks = std::vector<int>;

/// The parameter is the number of processes.
class Spmd : public testing::TestWithParam<int> {
 protected:
  static LaunchResult run(const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options = {}) {
    std::vector<LaunchResult> results(static_cast<size_t>(GetParam()));
    run_on_threads(GetParam(), [&](Transport& job) { results[job.process()] = launch(job, mesh, function, options); });
    for (const LaunchResult& result : results) EXPECT_EQ(to_string(result), to_string(results[0]));
    return results[0];
  }

  static Failure failure_of(const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options = {}) {
    return run(mesh, function, options)
        .failure.value_or(Failure{.kind = FailureKind::expectation, .message = "passed"});
  }

  static DTensor pending(Rank& rank, const Mesh& on, Site site = here()) {
    return rank.from_local(Tensor::full({2}, rank.index(), DType::float32), on,
                           Placements(on.ndim(), Placement::partial()), {}, site);
  }

  const Mesh line_ = Mesh::of({4});
  const Mesh grid_ = Mesh({{"dp", 2}, {"tp", 2}});
};

TEST_P(Spmd, ComputesOnUnevenShardsAndCountsTraffic) {
  const LaunchResult result = run(line_, [](Rank& rank) {
    const DTensor x = rank.distribute(Tensor::iota({5}), rank.mesh(), parse_placements("S(0)"));
    EXPECT_EQ(x.local().numel(), std::vector({2, 2, 1, 0})[rank.index()]);
    const DTensor same = rank.call("mul_", {x, 2});
    EXPECT_EQ(rank.call_number("_local_scalar_dense", {rank.call("sum", {same})}).to_int(), 20);
    EXPECT_EQ(x.full().to_integers(), std::vector<int64_t>({0, 2, 4, 6, 8}));
  });
  EXPECT_FALSE(result.failure) << to_string(result);
  EXPECT_EQ(result.traffic, 2 * 3 * 8 + 3 * 5 * 8);
}

TEST_P(Spmd, CopiesOfASubMeshGoTheirOwnWays) {
  const LaunchResult result = run(grid_, [](Rank& rank) {
    const DTensor x = pending(rank, rank.mesh().sub_mesh({"tp"}));
    const int group = rank.mesh().coordinate(rank.index(), 0);
    for (int i = 0; i < 1 + 2 * group; ++i) EXPECT_EQ(x.full().at(0).to_double(), group == 0 ? 1 : 5);
    EXPECT_EQ(pending(rank, rank.mesh()).full().at(0).to_double(), 6);
  });
  EXPECT_FALSE(result.failure) << to_string(result);
}

TEST_P(Spmd, NamesTheRankAndTheSourceLineOfASkippedCollective) {
  const int skipped_line = __LINE__ + 3;
  const Failure failure = failure_of(line_, [](Rank& rank) {
    const DTensor x = pending(rank, rank.mesh());
    if (rank.index() != 2) x.full();
    x.full();
  });
  EXPECT_EQ(failure.kind, FailureKind::divergence);
  EXPECT_EQ(failure.ranks, Ranks{2});
  EXPECT_EQ(failure.line, skipped_line);
  EXPECT_NE(failure.message.find("spmd_test.cpp"), std::string::npos);
}

TEST_P(Spmd, TellsTensorsOfOneShapeApart) {
  const Failure failure = failure_of(line_, [](Rank& rank) {
    const DTensor a = pending(rank, rank.mesh());
    const DTensor b = pending(rank, rank.mesh());
    (rank.index() == 1 ? a : b).full();
  });
  EXPECT_EQ(failure.kind, FailureKind::divergence);
  EXPECT_EQ(failure.ranks, Ranks{1});
}

TEST_P(Spmd, ReportsADeadlockAsItsCycle) {
  const Failure failure = failure_of(grid_, [](Rank& rank) {
    const DTensor by_row = pending(rank, rank.mesh().sub_mesh({"tp"}));
    const DTensor by_column = pending(rank, rank.mesh().sub_mesh({"dp"}));
    (rank.index() == 0 || rank.index() == 3 ? by_row : by_column).full();
  });
  EXPECT_EQ(failure.kind, FailureKind::divergence);
  EXPECT_EQ(
      failure.message,
      "deadlock: rank 0 waits for rank 1, which waits for rank 3, which waits for rank 2, which waits for rank 0");
}

TEST_P(Spmd, ReportsAnErrorOnOneRankAsTheCause) {
  const Failure failure = failure_of(line_, [](Rank& rank) {
    const DTensor x = pending(rank, rank.mesh());
    if (rank.index() == 3) throw std::runtime_error("out of data");
    x.full();
  });
  EXPECT_EQ(failure.kind, FailureKind::refused);
  EXPECT_EQ(failure.ranks, Ranks{3});
  EXPECT_EQ(failure.message, "rank 3 threw: out of data");
}

TEST_P(Spmd, ChecksLocalPiecesAcrossRanks) {
  const Failure replicas = failure_of(Mesh::of({2, 3}), [](Rank& rank) {
    rank.from_local(Tensor::full({2}, rank.index() == 4 ? 9 : rank.index() / 3, DType::int32), rank.mesh(),
                    parse_placements("S(0), R"));
  });
  EXPECT_EQ(replicas.kind, FailureKind::replica_mismatch);
  EXPECT_EQ(replicas.ranks, Ranks{4});

  const auto uneven = [](std::optional<Shape> shape) {
    return [shape](Rank& rank) {
      rank.from_local(Tensor::iota({rank.index() == 0 ? 1 : 2}), rank.mesh(), parse_placements("S(0)"), shape);
    };
  };
  EXPECT_EQ(failure_of(line_, uneven({})).kind, FailureKind::divergence);
  const Failure misfit = failure_of(line_, uneven(Shape{7}));
  EXPECT_EQ(misfit.kind, FailureKind::refused);
  EXPECT_EQ(misfit.ranks, Ranks({0, 3}));
}

TEST_P(Spmd, CatchesARuleThatReadsTheRank) {
  Registry registry(&builtin_ops());
  registry.strategy_for({"aten.neg.default"}, Replace::yes).rules([](RuleSet& rules) {
    if (asking_rank() != 1) rules.linear({"self"});
  });
  registry.derive_variants();
  const Failure failure =
      failure_of(line_, [](Rank& rank) { rank.call("neg", {pending(rank, rank.mesh())}); }, {.registry = &registry});
  EXPECT_EQ(failure.kind, FailureKind::divergence);
  EXPECT_EQ(failure.ranks, Ranks{1});
  EXPECT_NE(failure.message.find("chooses"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Hostings, Spmd, testing::Values(1, 3, 5));

TEST(SpmdHandles, ATensorThatOutlivesItsRankIsRefused) {
  DTensor escaped;
  launch(Mesh::of({2}), [&](Rank& rank) { escaped = rank.call("zeros", {Shape{2}}); });
  EXPECT_THROW(escaped.local(), Refusal);
}

}  // namespace
}  // namespace shardsim
