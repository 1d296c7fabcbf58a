#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "sim/ranks/frames.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim::ranks {

/// The signal at which a rank should write its stack, as text, to its socket.
int stack_signal();

/// The child processes of one host, numbered in the order of their start. They and all that they start end with this
/// object, or with this process if that is killed.
class ForkedRanks {
 public:
  /// `timeout` is for how many seconds all running ranks may be silent. `scratch`, a folder or empty, is removed at
  /// the end.
  ForkedRanks(double timeout, std::string scratch);
  ForkedRanks(const ForkedRanks&) = delete;
  ForkedRanks& operator=(const ForkedRanks&) = delete;
  ~ForkedRanks();

  /// `fork` is the system call, or an interpreter's wrapping of it. `body` runs in the child, and gets its socket.
  void start(FunctionRef<pid_t()> fork, FunctionRef<void(int)> body);

  /// Passes on the ranks' frames until all wait, a signal arrives, or a second has passed: a rank may be blocked
  /// outside the link, as on a file, by one that waits for its reply. A rank that dies or falls silent gets an `end`
  /// frame made for it.
  ///
  /// Children from `first_aside` on are not waited for in a round that wakes an earlier one.
  void collect(FunctionRef<void(int, Frame)> take, int first_aside);
  /// The rank gets it during `collect`. Only a few are woken at a time, so that not all are at their largest together.
  void reply(int child, Bytes body, std::vector<Attachment> attachments);
  void kill(int child);
  AttachmentPool& attachments() { return attachments_; }
  bool is_running(int child) const { return children_[static_cast<size_t>(child)].state <= State::due; }

 private:
  using Clock = std::chrono::steady_clock;
  enum class State : uint8_t { running, due, waiting, ended };
  struct Child {
    pid_t pid = 0;
    int socket = -1;
    State state = State::running;
    Frame reply = {};
  };

  /// Returns whether any rank then runs.
  bool wake_some(int64_t most_running);
  int64_t running_ranks() const;
  bool is_any_running(int before) const;
  Frame next_frame(Child& child);
  void end_silent_ranks(FunctionRef<void(int, Frame)> take);
  static void end(Child& child);

  double timeout_;
  std::string scratch_;
  std::vector<Child> children_;
  std::deque<size_t> due_;
  AttachmentPool attachments_;
  Clock::time_point last_news_ = Clock::now();
  /// A process that outlives a killed host to clear up, and the pipe on which it learns of the ranks.
  pid_t janitor_ = 0;
  int to_janitor_ = -1;
};

}  // namespace shardsim::ranks
