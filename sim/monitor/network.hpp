#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sim/monitor/frame.hpp"

namespace shardsim::monitor {

inline constexpr std::chrono::milliseconds kTick{100};

/// A job's secret. Each side of a connection proves that it knows its half.
struct Token {
  static constexpr size_t kHalfBytes = 16;

  std::string caller;
  std::string listener;
};

/// The monitor's thread, timer, signals and TCP connections. It makes no MPI call.
class Network {
 public:
  /// Is called on the network's thread.
  class Handler {
   public:
    virtual ~Handler() = default;

    virtual void on_tick() = 0;
    virtual void on_signal(int signal) = 0;
    virtual void on_frame(int process, const Frame& frame) = 0;
    virtual void on_closed(int process) = 0;
  };

  Network(Handler& handler, int process, int processes, Token token);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// Listens on a free port of an IPv4 address, and returns the port. Call it before `start`.
  uint16_t listen(const std::string& address);
  /// Starts the thread. With `catch_signals`, SIGINT and SIGTERM go to the handler.
  void start(bool catch_signals);
  /// Tries all addresses of a listening process at once, and waits. Throws an Error if none answers.
  void connect(int process, const std::vector<std::string>& addresses, uint16_t port);

  /// Writes at once if it can, and never blocks. Any thread may call these. A process without a link gets nothing.
  void send(int process, const Frame& frame);
  void send_to_all(const Frame& frame);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shardsim::monitor
