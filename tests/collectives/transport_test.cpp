#include <gtest/gtest.h>

#include "tensor/error.hpp"
#include "tests/collectives/support.hpp"

namespace shardsim::test {
namespace {

Bytes letter(int from, int to) { return Bytes(from * 40000 + to, static_cast<char>('a' + from)); }

TEST(Transport, ExchangesBetweenAllPairs) {
  on_every_transport(5, [](Transport& transport) {
    const int self = transport.process();
    std::vector<Bytes> sent(transport.processes());
    std::vector<Bytes> received(transport.processes());
    std::vector<Transport::Outgoing> sends;
    std::vector<Transport::Incoming> receives;
    for (int other = 0; other < transport.processes(); ++other) {
      if (other == self) continue;
      sent[other] = letter(self, other);
      received[other].resize(letter(other, self).size());
      sends.push_back({other, std::as_bytes(std::span(sent[other]))});
      receives.push_back({other, std::as_writable_bytes(std::span(received[other]))});
    }
    transport.exchange(sends, receives);
    for (const auto& receive : receives) EXPECT_TRUE(received[receive.process] == letter(receive.process, self));
  });
}

TEST(Transport, GathersAndBroadcastsAnyLength) {
  on_every_transport(7, [](Transport& transport) {
    const std::vector<Bytes> gathered = transport.gather(Bytes((transport.process() + 1) % 3, 'x'));
    EXPECT_EQ(std::ssize(gathered), transport.process() == 0 ? transport.processes() : 0);
    for (size_t process = 0; process < gathered.size(); ++process)
      EXPECT_EQ(gathered[process].size(), (process + 1) % 3);
    EXPECT_EQ(transport.broadcast(transport.process() == 0 ? "news" : "rumour"), "news");
    EXPECT_EQ(transport.broadcast(transport.process() == 0 ? "" : "rumour"), "");
  });
}

TEST(Transport, EveryProcessLearnsOfAnyOneDissenter) {
  on_every_transport(7, [](Transport& transport) {
    EXPECT_TRUE(transport.all_equal(7));
    for (int dissenter = 0; dissenter < transport.processes(); ++dissenter) {
      EXPECT_EQ(transport.all_equal(transport.process() == dissenter ? 8 : 7), transport.processes() == 1);
    }
  });
}

TEST(Transport, GathersWithTheComparisonUnlessOneDissents) {
  on_every_transport(7, [](Transport& transport) {
    const auto message_of = [](int process) { return Bytes(static_cast<size_t>(process % 3) * 50'000, 'x'); };
    const Bytes own = message_of(transport.process());
    for (int dissenter = 0; transport.processes() > 1 && dissenter < transport.processes(); ++dissenter) {
      const bool dissents = transport.process() == dissenter;
      EXPECT_FALSE(transport.gather_if_equal(dissents ? 8 : 7, dissents ? nullptr : &own, true).messages);
    }
    EXPECT_TRUE(transport.gather_if_equal(7, nullptr, true).messages);
    const std::vector<Bytes> gathered = transport.gather_if_equal(7, &own, true).messages.value();
    EXPECT_EQ(std::ssize(gathered), transport.process() == 0 ? transport.processes() : 0);
    for (int process = 0; process < std::ssize(gathered); ++process)
      EXPECT_TRUE(gathered[process] == message_of(process));
  });
}

TEST(Transport, AProcessThatDidNotWaitLearnsHowFarItRanAhead) {
  on_every_transport(7, [](Transport& transport) {
    const int process = transport.process();
    const Bytes own = std::to_string(process);
    const std::vector<Bytes> gathered = transport.gather_if_equal(1, &own, process % 2 == 0).messages.value();
    for (int other = 0; other < std::ssize(gathered); ++other) EXPECT_EQ(gathered[other], std::to_string(other));
    // All differ from process 0 at once, and each goes on for as many calls as its number.
    for (int call = 0; call < process; ++call) EXPECT_TRUE(transport.gather_if_equal(2, &own, false).messages);
    const auto [messages, unheard] = transport.gather_if_equal(3, nullptr, true);
    EXPECT_EQ(messages.has_value(), transport.processes() == 1);
    EXPECT_EQ(unheard, static_cast<size_t>(process));
    EXPECT_TRUE(transport.gather_if_equal(4, nullptr, true).messages);
  });
}

TEST(Transport, TeamsWorkSideBySide) {
  on_every_transport(5, [](Transport& transport) {
    const int half = transport.processes() / 2;
    const int first = transport.process() < half ? 0 : half;
    const auto team = transport.team(first, transport.process() < half ? half : transport.processes() - half);
    EXPECT_EQ(team->process(), transport.process() - first);
    EXPECT_EQ(team->broadcast(std::to_string(transport.process())), std::to_string(first));
    EXPECT_THROW(transport.team(transport.process() + 1, 1), InvalidInput);
  });
}

TEST(Transport, CarriesMoreThanTwoGibibytes) {
  if (!launched_by_mpi()) GTEST_SKIP() << "only MPI counts bytes in an int";
  on_every_transport(2, [](Transport& transport) {
    constexpr size_t kSize = (size_t{1} << 31) + 12345;
    constexpr size_t kMarkDistance = 99991;
    // Pages of calloc that are only read take no memory.
    const std::unique_ptr<size_t[], void (*)(void*)> words(static_cast<size_t*>(std::calloc(kSize, 1)), std::free);
    const std::span bytes(reinterpret_cast<std::byte*>(words.get()), kSize);
    constexpr size_t kLast = kSize / sizeof(size_t) - 1;
    if (transport.process() == 0) {
      for (size_t back = 0; back < kLast; back += kMarkDistance) words[kLast - back] = back + 1;
      transport.exchange(std::array{Transport::Outgoing{1, bytes}}, {});
    } else {
      transport.exchange({}, std::array{Transport::Incoming{0, bytes}});
      for (size_t back = 0; back < kLast; back += kMarkDistance) ASSERT_EQ(words[kLast - back], back + 1);
    }
  });
}

TEST(ThreadTransport, AnErrorReleasesThoseWhoWait) {
  const auto body = [](Transport& transport) {
    if (transport.process() == 1) refuse("planted");
    transport.all_equal(0);
  };
  EXPECT_THROW(run_on_threads(4, body), Refusal);
}

TEST(ThreadTransport, RefusesAMessageOfAnotherLength) {
  const auto body = [](Transport& transport) {
    std::byte bytes[4] = {};
    if (transport.process() == 0) transport.exchange(std::array{Transport::Outgoing{1, std::span(bytes, 3)}}, {});
    if (transport.process() == 1) transport.exchange({}, std::array{Transport::Incoming{0, bytes}});
  };
  EXPECT_THROW(run_on_threads(2, body), Error);
}

}  // namespace
}  // namespace shardsim::test
