#include "sim/ranks/host.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace shardsim::ranks {
namespace {

/// Answers each rank with what all have told it so far, but only once none can move.
class Collector final : public Script, public Checks {
 public:
  explicit Collector(std::function<void(Link&)> body) : body_(std::move(body)) {}

  pid_t fork() override { return ::fork(); }
  void run(Link& link) override {
    body_(link);
    link.end({.message = "has finished"});
  }

  void hear(int launch, int rank, Frame message) override {
    heard += message.body;
    attachments.insert(attachments.end(), message.attachments.begin(), message.attachments.end());
    if (message.type == Frame::Type::ask) waiting_.push_back({launch, rank});
  }
  void ended(int /*launch*/, int /*rank*/) override {}
  void reference_failed(int /*launch*/, const Fault& fault) override { heard += fault.failure.message; }
  std::vector<Answer> answers(bool stalled) override {
    if (!stalled) return {};
    for (Answer& answer : waiting_) answer = {answer.launch, answer.rank, heard, false, attachments};
    return std::exchange(waiting_, {});
  }
  bool awaits_reference() override { return heard.find(awaited) == std::string::npos; }
  bool failed() override { return false; }

  std::string awaited;
  std::string heard;
  std::vector<Attachment> attachments;

 private:
  std::function<void(Link&)> body_;
  std::vector<Answer> waiting_;
};

Hosted host(std::vector<int> sizes, Collector& collector) {
  return host_ranks(*single_process_transport(), {.sizes = std::move(sizes)}, collector, collector);
}

/// The sum over `ranks` ranks of tensors of `length` elements that hold the rank; 0 if the wait was broken off.
int64_t sum_ranks(Link& link, int ranks, int64_t length = 2) {
  std::vector<int> members(static_cast<size_t>(ranks));
  std::iota(members.begin(), members.end(), 0);
  const Tensor own = Tensor::full({length}, int64_t{link.rank()}, DType::int64);
  const Place place{"train.py", 7, 2};
  const GroupCall call{.kind = GroupCall::Kind::all_reduce, .meta = own.as_meta()};
  link.wait(link.post(link.add_group(members, "all"), call, own, {"all_reduce", "", place}), place);
  return link.is_dismissed() ? 0 : link.take_completions().at(0).result.to_integers().back();
}

TEST(ForkedRanks, ReduceAndListTheTrafficByLine) {
  constexpr int64_t kLength = 100'000;
  Collector collector([](Link& link) { link.tell(std::to_string(sum_ranks(link, 3, kLength))); });
  const Hosted hosted = host({3}, collector);
  EXPECT_FALSE(hosted.fault);
  EXPECT_EQ(collector.heard, "333");
  ASSERT_EQ(hosted.lines.size(), 1);
  EXPECT_EQ(hosted.lines[0].count, 1);
  EXPECT_EQ(hosted.lines[0].traffic, 2 * 2 * 8 * kLength);
}

TEST(ForkedRanks, KeepEqualAttachmentsOnceAndAllOthersAsTheyWereSent) {
  const Bytes common(1 << 20, 'a');
  const auto own = [&](int rank) { return Bytes(common).replace(54321, 1, std::to_string(rank)); };
  Collector collector([&](Link& link) { link.tell("", std::vector<std::string_view>{common, own(link.rank())}); });
  EXPECT_FALSE(host({2}, collector).fault);
  const std::vector<Attachment>& got = collector.attachments;
  ASSERT_EQ(got.size(), 4);
  EXPECT_EQ(got[0], got[2]);
  EXPECT_TRUE(*got[0] == common);
  EXPECT_TRUE(std::set({*got[1], *got[3]}) == std::set({own(0), own(1)}));
}

TEST(ForkedRanks, PlaceADisagreementAtItsLineAndStep) {
  Collector collector([](Link& link) { sum_ranks(link, 3, link.rank() == 1 ? 3 : 2); });
  const Fault fault = host({3}, collector).fault.value();
  EXPECT_EQ(fault.failure.kind, FailureKind::divergence);
  EXPECT_EQ(fault.failure.ranks, std::vector{1});
  EXPECT_EQ(std::pair(fault.place.line, fault.place.step), std::pair(7, 2));
}

TEST(ForkedRanks, BlameTheRankThatDiesAndNotThoseThatWait) {
  Collector collector([](Link& link) { link.rank() == 2 ? raise(SIGKILL) : sum_ranks(link, 3); });
  const Fault fault = host({3}, collector).fault.value();
  EXPECT_EQ(fault.failure.kind, FailureKind::crash);
  EXPECT_EQ(fault.failure.ranks, std::vector{2});
}

TEST(ForkedRanks, DismissThoseThatWaitForAStoppedRank) {
  Collector collector([](Link& link) {
    if (link.rank() == 0) link.end({Ending::How::stopped});
    sum_ranks(link, 2);
    link.tell(link.is_dismissed() ? "dismissed" : "woken");
  });
  EXPECT_FALSE(host({2}, collector).fault);
  EXPECT_EQ(collector.heard, "dismissed");
}

TEST(ForkedRanks, LetAReferenceRunOnAfterAFaultWhileTheChecksAwaitIt) {
  Collector collector([](Link& link) {
    if (link.launch() == kSubject) link.end({Ending::How::raised, "gave up"});
    link.tell(*link.ask("asked, ", std::vector<std::string_view>{"answered"}).attachments.at(0));
    link.ask("");
    link.tell(", went too far");
  });
  collector.awaited = "answered";
  EXPECT_EQ(host({1, 1}, collector).fault.value().failure.kind, FailureKind::crash);
  EXPECT_EQ(collector.heard, "asked, answered");
}

TEST(ForkedRanks, GoOnWithoutAReferenceThatFails) {
  Collector collector([](Link& link) {
    if (link.launch() != kSubject) link.end({Ending::How::raised, "gave up"});
    link.tell(", as " + link.ask({}).body);
  });
  EXPECT_FALSE(host({1, 1}, collector).fault);
  EXPECT_EQ(collector.heard, "rank 0 gave up, as rank 0 gave up");
}

}  // namespace
}  // namespace shardsim::ranks
