#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <thread>

#include "sim/monitor/monitor.hpp"
#include "sim/monitor/network.hpp"
#include "tensor/random.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim::monitor {
namespace {

using Cause = Incident::Cause;
using Link = Sighting::Link;

std::string noise(Random& random, int64_t length) {
  std::string bytes;
  while (std::ssize(bytes) < length) bytes += static_cast<char>(random.bits());
  return bytes;
}

TEST(FrameParser, FindsTheFramesHoweverTheBytesAreCut) {
  const std::vector<Frame> frames{
      {Frame::Type::note, std::string(300, 'x')}, {Frame::Type::goodbye}, {Frame::Type::hello, "a"}};
  std::string stream;
  for (const Frame& frame : frames) stream += encode(frame);
  for (size_t step = 1; step <= stream.size(); ++step) {
    FrameParser parser(300);
    std::vector<Frame> parsed;
    for (size_t at = 0; at < stream.size(); at += step) {
      std::string_view bytes = std::string_view(stream).substr(at, step);
      while (auto frame = parser.next(bytes)) parsed.push_back(*frame);
    }
    EXPECT_EQ(parsed, frames);
  }
}

TEST(FrameParser, RefusesALongFrameBeforeReadingIt) {
  FrameParser parser(8);
  const std::string stream = encode({Frame::Type::note, std::string(9, 'x')}) + encode({Frame::Type::goodbye});
  std::string_view bytes = stream;
  EXPECT_FALSE(parser.next(bytes));
  EXPECT_TRUE(parser.broken());
  EXPECT_FALSE(parser.next(bytes));
  EXPECT_EQ(stream.size() - bytes.size(), 5U);
}

TEST(Heartbeat, ReadsBackAndRefusesEveryCutButBetweenPositions) {
  const std::string bytes = encode(Heartbeat{true, 1.5, SIGINT, "oops", {{7, {{2, 3}}, 4, "at line 4"}}});
  EXPECT_EQ(encode(decode_heartbeat(bytes)), bytes);
  const size_t without_positions = encode(Heartbeat{.error = "oops"}).size();
  for (size_t length = 0; length < bytes.size(); ++length) {
    if (length == without_positions) continue;
    EXPECT_THROW(decode_heartbeat(bytes.substr(0, length)), Error);
  }
}

/// Four processes that work, two ranks each.
std::vector<Sighting> healthy_job() {
  std::vector<Sighting> sightings;
  for (int process = 0; process < 4; ++process) {
    sightings.push_back({.link = Link::open, .heartbeat = {.positions = {{0, {{2 * process, 2}}, 3, "at line 3"}}}});
  }
  return sightings;
}

void expect_incident(const std::vector<Sighting>& sightings, Cause cause, const std::vector<int>& culprits) {
  const std::optional<Incident> incident = diagnose(sightings, 10);
  ASSERT_TRUE(incident);
  EXPECT_EQ(incident->cause, cause);
  EXPECT_EQ(incident->culprits, culprits);
}

TEST(Diagnosis, WaitingForAWorkingProcessIsNoHangHoweverLong) {
  std::vector<Sighting> job = healthy_job();
  for (const int process : {0, 1, 3}) job[process].heartbeat = {.waiting = true, .idle_seconds = 1e6};
  EXPECT_FALSE(diagnose(job, 10));
  job[2].heartbeat.idle_seconds = 11;
  expect_incident(job, Cause::stuck, {2});
  job[2].heartbeat.waiting = true;
  expect_incident(job, Cause::all_waiting, {});
}

TEST(Diagnosis, AProcessThatSaidGoodbyeMayBeSilent) {
  std::vector<Sighting> job = healthy_job();
  job[1].silent_seconds = 11;
  job[3].silent_seconds = 9.9;
  expect_incident(job, Cause::silent, {1, 3});
  job[1].link = Link::said_goodbye;
  EXPECT_FALSE(diagnose(job, 10));
}

TEST(Diagnosis, ADeathExplainsTheSignalsThatFollowIt) {
  std::vector<Sighting> job = healthy_job();
  job[1].heartbeat.signal = SIGTERM;
  expect_incident(job, Cause::terminated, {1});
  for (Sighting& sighting : job) sighting.heartbeat.signal = SIGTERM;
  expect_incident(job, Cause::interrupted, {});
  job[2].link = Link::closed;
  expect_incident(job, Cause::died, {2});

  const Incident incident = *diagnose(job, 10);
  const Failure failure = incident.as_failure(0, incident.last_known_ranks());
  EXPECT_EQ(failure.kind, FailureKind::crash);
  EXPECT_EQ(failure.line, 3);
  EXPECT_EQ(picture(failure),
            "shardsim: process 2 (ranks 4-5) died\n"
            "  ranks 4-5: at its last heartbeat, was at line 3\n"
            "  ranks 0-3, 6-7: working at line 3\n");
}

TEST(Tracker, KeepsTheLastCollectivesAndMergesRanksInOnePlace) {
  const Mesh mesh({{"tp", 4}});
  const Plan plan =
      plan_redistribution({Tensor::meta({4}, DType::int8), mesh, {Placement::shard(0)}}, replicated(mesh));
  Tracker tracker;
  tracker.begin(5, "mlp");
  for (const int rank : {0, 1, 3}) {
    for (int line = 1; line <= 4; ++line) tracker.entered(std::array{rank}, {.line = line}, line, "x", plan);
  }
  tracker.reached(std::array{2}, {"main.cpp", 9});
  const std::vector<Position> positions = tracker.positions();
  ASSERT_EQ(positions.size(), 2U);
  EXPECT_EQ(positions[0].ranks, (IndexSet{{0, 2}, {3, 1}}));
  EXPECT_TRUE(holds(positions[0].text, "line 4 of 'mlp'; last collectives: #4 all-gather over tp of x (line 4); #3"));
  EXPECT_FALSE(holds(positions[0].text, "#1"));
  EXPECT_EQ(positions[1].text, "at main.cpp:9 of 'mlp'; no collective yet");
}

/// Writes down what a network hears.
class Recorder final : public Network::Handler {
 public:
  void on_tick() override {}
  void on_signal(int) override {}
  void on_frame(int process, const Frame& frame) override {
    record(fmt::format("{} says {};", process, frame.payload));
  }
  void on_closed(int process) override { record(fmt::format("{} closed;", process)); }

  std::string wait_for(std::string_view ending) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(30), [&] { return log_.ends_with(ending); });
    return log_;
  }

 private:
  void record(const std::string& event) {
    const std::lock_guard lock(mutex_);
    log_ += event;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string log_;
};

/// Process 0 of three, listening on a loopback port of its own.
class Port : public testing::Test {
 protected:
  Port() { listener.start(false); }
  ~Port() override {
    for (const int client : clients) close(client);
  }

  int send_raw(std::string_view bytes) {
    const int client = clients.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return client;
  }

  bool dropped_without_answer(std::string_view bytes) {
    char answer = 0;
    return recv(send_raw(bytes), &answer, 1, 0) <= 0;
  }

  void expect_a_peer_is_still_heard() {
    {
      Recorder unused;
      Network caller(unused, 1, 3, token);
      caller.start(false);
      caller.connect(0, {"127.0.0.1"}, port);
      caller.send(0, {Frame::Type::note, "hello"});
    }
    EXPECT_EQ(heard.wait_for("closed;"), "1 says hello;1 closed;");
  }

  const Token token{"0123456789abcdef", "fedcba9876543210"};
  Recorder heard;
  Network listener{heard, 0, 3, token};
  const uint16_t port = listener.listen("127.0.0.1");
  std::vector<int> clients;
};

TEST_F(Port, SurvivesGarbageAndIdleConnections) {
  Random random(1);
  for (int i = 0; i < 100; ++i) send_raw(noise(random, random.integer(1, 5000)));
  for (int i = 0; i < 200; ++i) send_raw("");
  EXPECT_TRUE(dropped_without_answer(encode({Frame::Type::hello, std::string(1000, 'x')})));
  expect_a_peer_is_still_heard();
}

TEST_F(Port, AdmitsOnlyTheTokenWithAnotherProcessOfTheJob) {
  const std::string note = encode({Frame::Type::note, "forged"});
  EXPECT_TRUE(dropped_without_answer(note));
  for (const std::string& greeting : {std::string(), token.listener + "2", token.caller, token.caller + "0",
                                      token.caller + "3", token.caller + "-2"}) {
    EXPECT_TRUE(dropped_without_answer(encode({Frame::Type::hello, greeting}) + note)) << greeting;
  }
  expect_a_peer_is_still_heard();
}

TEST_F(Port, ACallerRefusesAListenerThatLacksTheToken) {
  Recorder unused;
  Network caller(unused, 1, 3, {token.caller, "0000000000000000"});
  caller.start(false);
  EXPECT_THROW(caller.connect(0, {"127.0.0.1"}, port), Error);
}

TEST(MonitorDeathTest, NamesAStuckProgramUnlessItIsExcused) {
  const auto program = [] {
    const auto job = single_process_transport();
    Monitor monitor(*job, {.timeout = 0.1});
    Tracker& tracker = monitor.add_tracker();
    tracker.begin(0, "demo");
    monitor.excuse([] { std::this_thread::sleep_for(std::chrono::seconds(1)); });
    tracker.reached(std::array{0, 1}, {"demo.cpp", 12});
    std::this_thread::sleep_for(std::chrono::minutes(1));
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(1), "process 0 .ranks 0-1. got stuck.*demo.cpp:12");
}

}  // namespace
}  // namespace shardsim::monitor
