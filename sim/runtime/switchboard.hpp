#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collectives/hosting.hpp"
#include "collectives/transport.hpp"
#include "sim/runtime/call_arbiter.hpp"

namespace shardsim {

/// Where the ranks that a process hosts, of whatever kind, post their calls and get the results. It keeps a copy of
/// the arbiter in step with those of the other processes, and runs the calls that match.
///
///     board.post({rank, ticket, call, origin}, tensor);  // any number of them
///     board.wait(rank, ticket);
///     for (const auto& done : board.round().completions) ...
class Switchboard {
 public:
  struct Completion {
    int rank = 0;
    int64_t ticket = 0;
    /// Undefined if the rank gets nothing. It may share storage with any member's input or result.
    Tensor result;
    /// Of a `recv`: the sender's position in the group.
    int source = 0;
    /// This rank's share of the call's traffic.
    int64_t traffic = 0;
  };
  struct Round {
    /// Of the hosted ranks.
    std::vector<Completion> completions;
    /// What each process passed to `round`.
    std::vector<Bytes> notes;
    /// Whether any process's ranks had a completion.
    bool progressed = false;
    /// No rank of any process can go on. Unless a note wakes one, ask `arbiter().diagnose()`.
    bool standstill = false;
  };

  /// With `moves_data` off, tensors and results are metadata alone.
  Switchboard(Transport& transport, int world_size, bool moves_data = true);
  ~Switchboard();

  const Hosting& hosting() const;

  /// Never blocks. Refuses what `checked` does, and a rank past the world's. `input` must stay unchanged until the
  /// call completes, and for as long as results are kept; it may be undefined where the member contributes nothing.
  void post(Post post, Tensor input);
  /// The rank does nothing until this call of its own has completed. No effect if it has.
  void wait(int rank, int64_t ticket);
  /// The rank does nothing until `resume`: it has ended, or waits for something other than a call.
  void rest(int rank, std::shared_ptr<const CallOrigin> why);
  void resume(int rank);

  /// All processes call this together, as often as they like. `note` is for the caller's own news, such as an error.
  Round round(Bytes note = {});

  /// As of the latest round; alike in all processes.
  const CallArbiter& arbiter() const;
  /// Of all ranks so far. A call counts once for its whole group.
  int64_t traffic() const;
  int64_t matches() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardsim
