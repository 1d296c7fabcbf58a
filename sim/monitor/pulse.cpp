#include "sim/monitor/pulse.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

namespace shardsim::monitor {
namespace {

/// A process that uses this share of a core computes. One that sleeps and polls stays below it.
constexpr double kComputingShare = 0.02;
/// Bytes a second. A long message is given the time that it would take at this rate.
constexpr double kSlowestLink = 1e6;

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double cpu_seconds_of_other_threads() {
  return read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace

void Pulse::exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) {
  int64_t bytes = 0;
  for (const Outgoing& send : sends) bytes += std::ssize(send.bytes);
  for (const Incoming& receive : receives) bytes += std::ssize(receive.bytes);
  exchanges_.fetch_add(1, std::memory_order_relaxed);
  awaited_bytes_.store(bytes, std::memory_order_relaxed);
  job_.exchange(sends, receives);
  exchanges_.fetch_add(1, std::memory_order_relaxed);
  awaited_bytes_.store(kNotWaiting, std::memory_order_release);
}

Tracker& Pulse::add_tracker() {
  const std::lock_guard lock(mutex_);
  return trackers_.emplace_back();
}

void Pulse::excuse(FunctionRef<void()> work) {
  struct Excuse {
    std::atomic<int>& count;
    ~Excuse() { --count; }
  };
  ++excuses_;
  const Excuse excuse{excuses_};
  work();
}

void Pulse::note_error(std::string error) {
  const std::lock_guard lock(mutex_);
  error_ = std::move(error);
}

Heartbeat Pulse::measure(double seconds) {
  const std::lock_guard lock(mutex_);
  const int64_t awaited = awaited_bytes_;
  const bool waiting = awaited != kNotWaiting;
  uint64_t events = exchanges_;
  for (const Tracker& tracker : trackers_) events += tracker.events();
  const bool got_further = std::exchange(last_events_, events) != events;

  const double cpu_seconds = cpu_seconds_of_other_threads();
  const double used = cpu_seconds - std::exchange(last_cpu_seconds_, cpu_seconds);
  // MPI spins while it waits, which is no work.
  const bool computes = !waiting && used > kComputingShare * seconds;

  idle_seconds_ = got_further || computes || excuses_ > 0 ? 0 : idle_seconds_ + seconds;
  const double allowance = waiting ? static_cast<double>(awaited) / kSlowestLink : 0;
  return {
      .waiting = waiting, .idle_seconds = std::max(idle_seconds_ - allowance, 0.0), .signal = signal_, .error = error_};
}

std::vector<Position> Pulse::positions() const {
  const std::lock_guard lock(mutex_);
  std::vector<Position> positions;
  for (const Tracker& tracker : trackers_) {
    for (Position& position : tracker.positions()) positions.push_back(std::move(position));
  }
  return positions;
}

}  // namespace shardsim::monitor
