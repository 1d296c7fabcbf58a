#include "collectives/transport.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

template <class T>
Transport::Outgoing outgoing(int process, const T& value) {
  return {process, std::as_bytes(std::span(&value, 1))};
}

template <class T>
Transport::Incoming incoming(int process, T& value) {
  return {process, std::as_writable_bytes(std::span(&value, 1))};
}

struct Ballot {
  uint64_t value = 0;
  uint64_t length = 0;
  uint64_t waits = 1;
};

struct Answer {
  uint64_t equal = 1;
  uint64_t unheard = 0;
};

/// Drops what a process has sent since the values differed, until it waits, and tells it how far it ran ahead.
void call_back(Transport& transport, int process) {
  Answer answer{0};
  Ballot ballot;
  do {
    transport.exchange({}, std::array{incoming(process, ballot)});
    Bytes dropped(ballot.length, '\0');
    transport.exchange({}, std::array{Transport::Incoming{process, std::as_writable_bytes(std::span(dropped))}});
    ++answer.unheard;
  } while (ballot.waits == 0);
  transport.exchange(std::array{outgoing(process, answer)}, {});
}

class SingleProcess final : public Transport {
 public:
  int process() const override { return 0; }
  int processes() const override { return 1; }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    if (!sends.empty() || !receives.empty()) throw Error("a job of one process has nobody to exchange messages with");
  }
};

/// Renumbers some processes of another transport. Calls block and messages keep their order, so a team
/// needs no channel of its own.
class Team final : public Transport {
 public:
  Team(Transport& whole, int first, int count) : whole_(whole), first_(first), count_(count) {}

  int process() const override { return whole_.process() - first_; }
  int processes() const override { return count_; }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    sends_.assign(sends.begin(), sends.end());
    receives_.assign(receives.begin(), receives.end());
    for (Outgoing& send : sends_) send.process += first_;
    for (Incoming& receive : receives_) receive.process += first_;
    whole_.exchange(sends_, receives_);
  }

 private:
  Transport& whole_;
  int first_;
  int count_;
  std::vector<Outgoing> sends_;
  std::vector<Incoming> receives_;
};

}  // namespace

void Transport::send(int process, const Bytes& message) {
  const uint64_t length = message.size();
  exchange(std::array{outgoing(process, length), Outgoing{process, std::as_bytes(std::span(message))}}, {});
}

Bytes Transport::receive(int process) {
  uint64_t length = 0;
  exchange({}, std::array{incoming(process, length)});
  Bytes message(length, '\0');
  exchange({}, std::array{Incoming{process, std::as_writable_bytes(std::span(message))}});
  return message;
}

std::vector<Bytes> Transport::gather(Bytes message) {
  if (process() != 0) {
    send(0, message);
    return {};
  }
  std::vector<uint64_t> lengths(processes());
  std::vector<Incoming> receives;
  for (int other = 1; other < processes(); ++other) receives.push_back(incoming(other, lengths[other]));
  exchange({}, receives);

  std::vector<Bytes> messages(processes());
  messages[0] = std::move(message);
  for (Incoming& receive : receives) {
    messages[receive.process].resize(lengths[receive.process]);
    receive.bytes = std::as_writable_bytes(std::span(messages[receive.process]));
  }
  exchange({}, receives);
  return messages;
}

Bytes Transport::broadcast(Bytes message) {
  // A binomial tree: a process's parent is its number without the highest bit.
  const int highest_bit = static_cast<int>(std::bit_floor(static_cast<unsigned>(process())));
  if (process() != 0) message = receive(process() - highest_bit);
  for (int bit = process() == 0 ? 1 : 2 * highest_bit; process() + bit < processes(); bit *= 2) {
    send(process() + bit, message);
  }
  return message;
}

bool Transport::all_equal(uint64_t value) {
  // Each round doubles the stretch of earlier processes that this one has heard from.
  struct Vote {
    uint64_t value;
    uint64_t unanimous;
  };
  Vote mine{value, 1};
  const int count = processes();
  for (int distance = 1; distance < count; distance *= 2) {
    Vote theirs{};
    exchange(std::array{outgoing((process() + distance) % count, mine)},
             std::array{incoming((process() + count - distance) % count, theirs)});
    if (theirs.unanimous == 0 || theirs.value != value) mine.unanimous = 0;
  }
  return mine.unanimous != 0;
}

Transport::Gathered Transport::gather_if_equal(uint64_t value, const Bytes* message, bool waits) {
  const std::span<const char> own = message != nullptr ? std::span(*message) : std::span<const char>();
  if (process() != 0) {
    const Ballot ballot{value, own.size(), waits ? 1U : 0U};
    Answer answer;
    const std::array answered = {incoming(0, answer)};
    exchange(std::array{outgoing(0, ballot), Outgoing{0, std::as_bytes(own)}}, std::span(answered).first(ballot.waits));
    return {answer.equal != 0 ? std::optional(std::vector<Bytes>()) : std::nullopt, answer.unheard};
  }
  std::vector<Ballot> ballots(processes(), {value});
  std::vector<Incoming> receives;
  receives.reserve(ballots.size());
  for (int other = 1; other < processes(); ++other) receives.push_back(incoming(other, ballots[other]));
  exchange({}, receives);
  const bool equal = std::all_of(ballots.begin(), ballots.end(), [&](const Ballot& one) { return one.value == value; });

  std::vector<Bytes> messages(processes());
  messages[0].assign(own.begin(), own.end());
  const Answer answer{equal ? 1U : 0U};
  std::vector<Outgoing> answers;
  for (Incoming& receive : receives) {
    messages[receive.process].resize(ballots[receive.process].length);
    receive.bytes = std::as_writable_bytes(std::span(messages[receive.process]));
    if (ballots[receive.process].waits != 0) answers.push_back(outgoing(receive.process, answer));
  }
  exchange(answers, receives);
  if (equal) return {std::move(messages)};
  for (int other = 1; other < processes(); ++other) {
    if (ballots[other].waits == 0) call_back(*this, other);
  }
  return {};
}

std::unique_ptr<Transport> Transport::team(int first, int count) {
  if (first < 0 || process() < first || process() >= first + count || first + count > processes()) {
    reject("process {} of {} is not in a team of {} that starts at {}", process(), processes(), count, first);
  }
  return std::make_unique<Team>(*this, first, count);
}

std::unique_ptr<Transport> single_process_transport() { return std::make_unique<SingleProcess>(); }

}  // namespace shardsim
