#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "collectives/transport.hpp"
#include "sim/monitor/heartbeat.hpp"
#include "sim/monitor/tracker.hpp"

namespace shardsim::monitor {

/// This process's signs of life. It wraps the job's transport, to see when the process waits.
class Pulse final : public Transport {
 public:
  explicit Pulse(Transport& job) : job_(job) {}

  int process() const override { return job_.process(); }
  int processes() const override { return job_.processes(); }
  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override;

  Tracker& add_tracker();
  /// Counts the whole of `work` as progress.
  void excuse(FunctionRef<void()> work);
  void note_signal(int signal) { signal_ = signal; }
  void note_error(std::string error);

  /// Takes the pulse, `seconds` after the last time. Only the monitor's thread calls it.
  Heartbeat measure(double seconds);
  std::vector<Position> positions() const;

 private:
  static constexpr int64_t kNotWaiting = -1;

  Transport& job_;
  std::atomic<uint64_t> exchanges_ = 0;
  std::atomic<int64_t> awaited_bytes_ = kNotWaiting;
  std::atomic<int> excuses_ = 0;
  int signal_ = 0;

  /// Guards the list of trackers and the error.
  mutable std::mutex mutex_;
  std::deque<Tracker> trackers_;
  std::string error_;

  uint64_t last_events_ = 0;
  double last_cpu_seconds_ = 0;
  double idle_seconds_ = 0;
};

}  // namespace shardsim::monitor
