#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <thread>

#include "collectives/transport.hpp"
#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// What the threads share. Nothing is buffered: a send waits for its receiver, as a long MPI message
/// does, so a protocol that would deadlock there deadlocks here.
struct Switchboard {
  explicit Switchboard(int processes) : ended(processes) {}

  std::mutex mutex;
  std::condition_variable changed;
  /// By sender and receiver.
  std::map<std::pair<int, int>, std::deque<std::span<const std::byte>>> offers;
  std::vector<bool> ended;
  std::exception_ptr error;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Switchboard& board, int process) : board_(board), process_(process) {}

  int process() const override { return process_; }
  int processes() const override { return static_cast<int>(board_.ended.size()); }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    std::unique_lock lock(board_.mutex);
    try {
      offer(sends);
      for (const Incoming& receive : receives) take(lock, receive);
      for (const Outgoing& send : sends) {
        wait(lock, send.process, [&] { return board_.offers[{process_, send.process}].empty(); });
      }
    } catch (...) {
      // The offered bytes are about to be freed.
      for (const Outgoing& send : sends) board_.offers[{process_, send.process}].clear();
      throw;
    }
  }

 private:
  void offer(std::span<const Outgoing> sends) {
    for (const auto& [process, bytes] : sends) {
      if (!bytes.empty()) board_.offers[{process_, process}].push_back(bytes);
    }
    board_.changed.notify_all();
  }

  void take(std::unique_lock<std::mutex>& lock, const Incoming& receive) {
    if (receive.bytes.empty()) return;
    auto& offers = board_.offers[{receive.process, process_}];
    wait(lock, receive.process, [&] { return !offers.empty(); });
    const std::span<const std::byte> bytes = offers.front();
    if (bytes.size() != receive.bytes.size()) {
      throw Error(fmt::format("process {} sent {} bytes, not {}", receive.process, bytes.size(), receive.bytes.size()));
    }
    std::copy(bytes.begin(), bytes.end(), receive.bytes.begin());
    offers.pop_front();
    board_.changed.notify_all();
  }

  void wait(std::unique_lock<std::mutex>& lock, int other, FunctionRef<bool()> ready) {
    board_.changed.wait(lock, [&] { return ready() || board_.ended.at(other); });
    if (!ready()) throw Error(fmt::format("process {} ended while process {} waited for it", other, process_));
  }

  Switchboard& board_;
  int process_;
};

}  // namespace

void run_on_threads(int processes, FunctionRef<void(Transport&)> body) {
  Switchboard board(processes);
  const auto run = [&](int process) {
    std::exception_ptr error;
    try {
      ThreadTransport transport(board, process);
      body(transport);
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(board.mutex);
    if (!board.error) board.error = error;
    board.ended[process] = true;
    board.changed.notify_all();
  };
  {
    std::vector<std::jthread> threads;
    for (int process = 1; process < processes; ++process) threads.emplace_back(run, process);
    run(0);
  }
  if (board.error) std::rethrow_exception(board.error);
}

}  // namespace shardsim
