#include "sim/runtime/switchboard.hpp"

#include <gtest/gtest.h>

#include "collectives/group_exchange.hpp"
#include "tests/collectives/support.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim::test {
namespace {

using enum GroupCall::Kind;
using Rows = std::vector<std::vector<double>>;

/// Ranks 3, 0 and 2 of four make a call, with a [3, 1] tensor of 10 * position + row unless `adjust` gives another.
/// Expects each member's result, where an empty one is none, and the group's traffic.
void expect_results(
    const GroupCall& call, const Rows& want, int64_t traffic,
    FunctionRef<void(int, GroupCall&, Tensor&)> adjust = [](int, GroupCall&, Tensor&) {}) {
  const Group group({3, 0, 2});
  on_every_transport(4, [&](Transport& transport) {
    Switchboard board(transport, 4);
    std::map<int, GroupCall> posted;
    for (int position = 0; position < group.size(); ++position) {
      const int rank = group.rank(position);
      if (board.hosting().process_of(rank) != transport.process()) continue;
      GroupCall own = call;
      Tensor input = Tensor::of({3, 1}, {10.0 * position, 10.0 * position + 1, 10.0 * position + 2});
      adjust(position, own, input);
      own.group = group;
      own.meta = input;
      board.post({rank, 7, own}, input);
      posted[rank] = checked(own, rank);
    }
    const Switchboard::Round round = board.round();
    EXPECT_EQ(round.completions.size(), posted.size());
    for (const Switchboard::Completion& done : round.completions) {
      const int position = group.position_of(done.rank);
      EXPECT_EQ(done.result.defined() ? done.result.to_doubles() : std::vector<double>(), want[position]);
      if (!done.result.defined()) continue;
      EXPECT_EQ(done.result.shape(), result_meta(posted[done.rank], position).shape());
    }
    EXPECT_EQ(board.traffic(), traffic) << to_string(call.kind);
  });
}

TEST(Switchboard, RunsEachCollectiveInItsGroupsOrder) {
  expect_results({.kind = all_reduce}, Rows(3, {30, 33, 36}), 48);
  expect_results({.kind = all_reduce, .op = ReduceOp::avg}, Rows(3, {10, 11, 12}), 48);
  expect_results({.kind = all_gather, .dim = -1}, Rows(3, {0, 10, 20, 1, 11, 21, 2, 12, 22}), 72);
  expect_results({.kind = reduce_scatter, .op = ReduceOp::max}, {{20}, {21}, {22}}, 24);
  expect_results({.kind = all_to_all, .concat_dim = 1}, {{0, 10, 20}, {1, 11, 21}, {2, 12, 22}}, 24);
  expect_results({.kind = broadcast, .peer = 1}, Rows(3, {10, 11, 12}), 24);
  expect_results({.kind = shift, .peer = -4}, {{10, 11, 12}, {20, 21, 22}, {0, 1, 2}}, 36);
  expect_results({.kind = reduce, .op = ReduceOp::min, .peer = 2}, {{}, {}, {0, 1, 2}}, 24);
  expect_results({.kind = gather}, {{0, 1, 2, 10, 11, 12, 20, 21, 22}, {}, {}}, 24);
  expect_results({.kind = scatter, .peer = 2}, {{20}, {21}, {22}}, 8);
  expect_results({.kind = all_reduce, .op = ReduceOp::bit_xor}, Rows(3, {30, 31, 24}), 48,
                 [](int, GroupCall&, Tensor& input) { input = input.to(DType::int32); });
}

TEST(Switchboard, ExchangesUnequalParts) {
  expect_results({.kind = all_to_all}, {{0, 1, 20}, {21}, {2, 22}}, 12,
                 [](int position, GroupCall& call, Tensor& input) {
                   call.send_splits = std::vector<Shape>{{2, 0, 1}, {0, 0, 0}, {1, 1, 1}}[position];
                   call.receive_splits = std::vector<Shape>{{2, 0, 1}, {0, 0, 1}, {1, 0, 1}}[position];
                   if (position == 1) input = Tensor::empty({0, 1}, DType::float32);
                 });
}

TEST(Switchboard, CompletesABatchOfSendsAndReceivesAroundARing) {
  on_every_transport(3, [](Transport& transport) {
    Switchboard board(transport, 3);
    const Group all({0, 1, 2});
    const int first = board.hosting().first_rank(transport.process());
    const int count = board.hosting().rank_count(transport.process());
    for (int rank = first; rank < first + count; ++rank) {
      const Tensor own = Tensor::full({2}, rank, DType::int8);
      board.post({rank, 0, {.kind = send, .group = all, .meta = own, .peer = (rank + 1) % 3}}, own);
      board.post({rank, 1, {.kind = recv, .group = all, .meta = own, .peer = GroupCall::kAnySource}}, {});
      board.wait(rank, 1);
    }
    const Switchboard::Round round = board.round(std::to_string(transport.process()));
    EXPECT_FALSE(round.standstill);
    EXPECT_EQ(round.notes.back(), std::to_string(transport.processes() - 1));
    EXPECT_EQ(std::ssize(round.completions), 2 * count);
    for (const Switchboard::Completion& done : round.completions) {
      if (done.ticket == 0) continue;
      EXPECT_EQ(done.source, (done.rank + 2) % 3);
      EXPECT_EQ(done.result.at(1).to_int(), done.source);
    }
  });
}

TEST(GroupCalls, AreRefusedWithTheirCause) {
  const auto refusal = [](GroupCall call, int rank = 0) -> std::string {
    try {
      call.group = Group({0, 1});
      call.meta = Tensor::meta({3}, DType::float32);
      checked(call, rank);
    } catch (const Refusal& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_TRUE(holds(refusal({.kind = all_reduce}, 2), "rank 2 is not in the group [0, 1]"));
  EXPECT_TRUE(holds(refusal({.kind = broadcast, .peer = 2}), "the root 2 is outside"));
  EXPECT_TRUE(holds(refusal({.kind = reduce_scatter}), "does not divide into 2"));
  EXPECT_TRUE(holds(refusal({.kind = all_to_all, .send_splits = {1, 1}, .receive_splits = {1, 1}}), "add up"));
  EXPECT_THROW(Group({1, 0, 1}), Refusal);
}

class Arbitration : public testing::Test {
 protected:
  void enter(int rank, int line, GroupCall call, bool waits = true) {
    if (!call.meta.defined()) call.meta = Tensor::meta({2}, DType::float32);
    arbiter.post({rank, line, std::move(call), std::make_shared<const CallOrigin>(CallOrigin{.line = line})});
    if (waits) arbiter.wait(rank, line);
  }
  void finish(int rank) { arbiter.rest(rank, std::make_shared<const CallOrigin>(CallOrigin{.activity = "has ended"})); }

  CallArbiter arbiter{3};
  const Group all{{0, 1, 2}};
};

TEST_F(Arbitration, MatchesByOrderWhateverTheLine) {
  for (int rank = 0; rank < 3; ++rank) {
    enter(rank, 1 + rank, {.kind = all_reduce, .group = all}, false);
    enter(rank, 9 - rank, {.kind = all_gather, .group = all});
  }
  const std::vector<Match> matches = arbiter.take_matches();
  ASSERT_EQ(matches.size(), 2U);
  EXPECT_EQ(matches[1][2].ticket, 7);
  EXPECT_FALSE(arbiter.at_standstill());
  EXPECT_FALSE(arbiter.diagnose());
}

TEST_F(Arbitration, BlamesTheMinorityAndLetsNothingPassItsCall) {
  for (int rank = 0; rank < 3; ++rank) {
    enter(rank, 4 + rank, {.kind = all_reduce, .group = all, .op = rank == 1 ? ReduceOp::max : ReduceOp::sum}, false);
    enter(rank, 8, {.group = all});
  }
  EXPECT_TRUE(arbiter.take_matches().empty());
  const Divergence divergence = arbiter.diagnose().value();
  EXPECT_EQ(divergence.failure.ranks, std::vector{1});
  EXPECT_EQ(divergence.failure.line, 4);
  EXPECT_EQ(divergence.culprit.line, 5);
  EXPECT_TRUE(holds(divergence.failure.message, "rank 1 enters all_reduce(max) of float32[2] in group [0, 1, 2]"));
}

TEST_F(Arbitration, ShowsADeadlockAsItsCycleWithATimeline) {
  for (int rank = 0; rank < 3; ++rank) enter(rank, 1, {.group = all});
  enter(0, 2, {.group = all});
  enter(1, 3, {.kind = send, .group = all, .peer = 2});
  enter(2, 4, {.kind = send, .group = all, .peer = 1});
  const Failure failure = arbiter.diagnose().value().failure;
  EXPECT_EQ(failure.message, "deadlock: rank 1 waits for rank 2, which waits for rank 1");
  EXPECT_EQ(failure.line, 3);
  ASSERT_EQ(failure.timeline.size(), 2U);
  EXPECT_EQ(failure.timeline[0].calls[0].step, 1);
  EXPECT_EQ(failure.timeline[0].calls[1].step, 0);
  EXPECT_EQ(failure.timeline[0].waits_for, std::vector{2});
}

TEST_F(Arbitration, FindsASendThatNobodyReceives) {
  enter(0, 2, {.kind = send, .group = all, .peer = 1}, false);
  for (int rank = 0; rank < 3; ++rank) finish(rank);
  EXPECT_TRUE(holds(arbiter.diagnose().value().failure.message, "rank 1 has ended"));
}

TEST_F(Arbitration, FindsSplitsThatDoNotMeet) {
  const Group pair({0, 1});
  enter(0, 2, {.kind = all_to_all, .group = pair, .send_splits = {0, 2}, .receive_splits = {0, 1}});
  enter(1, 2, {.kind = all_to_all, .group = pair});
  EXPECT_TRUE(arbiter.has_mismatch());
  EXPECT_TRUE(holds(arbiter.diagnose().value().failure.message, "rank 0 sends 2 rows to rank 1, which expects 1"));
}

}  // namespace
}  // namespace shardsim::test
