#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/runtime/explicit_call.hpp"
#include "sim/runtime/switchboard.hpp"
#include "sim/verify/by_hand/groups.hpp"
#include "sim/verify/by_hand/local_ops.hpp"
#include "sim/verify/by_hand/shared_tensors.hpp"

namespace shardsim::by_hand {

struct CallTally {
  /// Of a call on distributed tensors, or one that no hosted rank has made, only the traffic is known.
  ExplicitCall call = {};
  /// The rank that it describes.
  int rank = -1;
};

/// Runs a process's ranks through a program written by hand. Each goes on until it has to wait. Then all processes
/// share a round, in which calls are matched and run. Which calls meet in a round depends on the program alone.
class Driver {
 public:
  struct Options {
    uint64_t seed = 0;
    /// Runs the ranks of each round in an order drawn from this seed.
    std::optional<uint64_t> schedule = {};
    /// Names that must live to the end.
    std::vector<std::string> kept = {};
    /// See `SharedTensors`.
    std::function<void(LineReport)> judge = {};
    /// Told the bytes of the local tensors that will be live.
    std::function<void(int64_t)> check_memory = [](int64_t) {};
    /// Told when a rank has run a statement, and when a call on distributed tensors has run at a line.
    std::function<void(int rank, const Machine&)> on_statement = {};
    std::function<void(const Line&, const SharedTensors::Outcome&)> on_shared_call = {};
  };

  struct BoundTensors {
    std::vector<std::pair<std::string, TensorSpec>> distributed;
    std::vector<std::pair<std::string, Tensor>> local;
  };

  /// Without a cohort, one process runs all ranks on metadata.
  Driver(const Scenario& scenario, Runtime& runtime, Cohort* cohort, Transport& team, Options options);

  /// All processes make these calls, and all throw the same RunFailed.
  void make_inputs();
  void run();

  int first_rank() const { return first_rank_; }
  int hosted_ranks() const { return static_cast<int>(ranks_.size()); }
  const Machine& machine(int rank) const { return ranks_[rank - first_rank_].machine; }
  /// On metadata: the most that a rank's local tensors have taken since this was last asked.
  int64_t take_peak_bytes(int rank);
  /// What the statement that a machine has just run has bound.
  BoundTensors bound_tensors(const Machine& machine);
  LocalOps& local_ops() { return local_; }
  Dispatcher& dispatcher() { return shared_.dispatcher(); }

  /// By the position of their instruction.
  const std::map<int, CallTally>& tallies() const { return tallies_; }
  int64_t traffic() const { return traffic_; }
  /// The most calls with traffic that any one rank has made.
  int64_t collectives() const { return collectives_; }
  /// On metadata: whether a rank stopped because it needed values.
  bool needed_values() const { return needed_values_ || shared_.needed_values(); }

 private:
  struct Rank {
    enum class State : uint8_t {
      running,
      /// In a call of the program's own.
      calling,
      /// In `from_local`.
      adopting,
      /// Before it writes to a distributed tensor, which all ranks must do at once.
      writing,
      /// Until its call on distributed tensors is served.
      asking,
      /// In the collectives that such a call needs.
      passing,
      ended,
    };

    int index = 0;
    Machine machine;
    State state = State::running;
    int64_t tickets = 0;
    int64_t calls = 0;
    /// Writes to distributed tensors so far.
    uint64_t writes = 0;
    /// Whether all ranks have come to the write at which it stands.
    bool may_write = false;
    /// How many ranks get the same result from its call.
    int sharers = 1;
  };

  void advance(Rank& rank);
  void step(Rank& rank, const Instruction& instruction);
  void simulate_faults(Rank& rank, bool at_start);
  void call_op(Rank& rank);
  void call_builtin(Rank& rank);
  void to_local(Rank& rank);
  void communicate(Rank& rank);
  TensorSpec claimed_spec(const Rank& rank);
  void call_shared(Rank& rank, Values arguments, const std::vector<HandlePtr>& tensors,
                   const std::vector<int>& written);
  void pass_collectives(Rank& rank, const SharedTensors::Outcome& outcome, const std::vector<HandlePtr>& tensors);
  void meet(Rank& rank, Rank::State state, const Group& group, uint64_t signature, FunctionRef<std::string()> activity);
  void stop(Rank& rank, Failure cause);

  Tensor local_value(const Item& item);
  Bytes news();
  void read_news(const std::vector<Bytes>& notes);
  void complete(std::vector<Switchboard::Completion>& completions);

  const Scenario& scenario_;
  const HandProgram& program_;
  Options options_;
  ProgressObserver* observer_;
  Switchboard board_;
  int first_rank_;
  std::vector<int> hosted_;
  LoadedProgram loaded_;
  Groups groups_;
  LocalOps local_;
  SharedTensors shared_;
  std::vector<Account> accounts_;
  /// After all that their tensors refer to.
  std::vector<Rank> ranks_;

  /// Of the program's own calls by line, and of the others by the hash of their line and signature.
  std::vector<std::shared_ptr<const CallOrigin>> line_origins_;
  std::map<uint64_t, std::shared_ptr<const CallOrigin>> meeting_origins_;
  std::shared_ptr<const CallOrigin> finished_;
  /// Those that the next round runs, and those that wait for `shared_`.
  std::vector<Rank*> runnable_;
  std::vector<Rank*> asking_;

  // Since the last round.
  std::vector<Failure> new_causes_;
  std::map<int, int64_t> new_traffic_;
  std::exception_ptr error_;

  std::vector<Failure> causes_;
  std::map<int, CallTally> tallies_;
  int64_t traffic_ = 0;
  int64_t collectives_ = 0;
  bool needed_values_ = false;
};

/// The key from which the random ops of the call at which a machine stands draw. It is the same on all ranks.
uint64_t random_key_of(uint64_t seed, const Machine& machine);

}  // namespace shardsim::by_hand
