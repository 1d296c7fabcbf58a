#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collectives/communicator.hpp"
#include "sim/runtime/arbiter.hpp"
#include "sim/runtime/fiber.hpp"
#include "sim/runtime/observer.hpp"
#include "tensor/random.hpp"

namespace shardsim {

class Scheduler;
class Switchboard;
struct GroupCall;

/// What an exception says, whatever its type. Never empty.
std::string message_of(const std::exception_ptr& error);

/// Something that a whole group must do alike.
struct Meeting {
  /// Each rank meets the others of its copy of this mesh.
  const Mesh& group;
  uint64_t signature;
  int line;
  /// What a rank in it does: `enters all-gather ...`. Asked only where ranks disagree.
  FunctionRef<std::string()> describe;
  bool is_traffic = true;
};

/// Hosted ranks that run the same program in lockstep. Each call blocks until the other ranks agree.
class Cohort {
 public:
  Cohort(Scheduler& scheduler, std::vector<int> ranks) : scheduler_(scheduler), ranks_(std::move(ranks)) {}

  /// In ascending order.
  const std::vector<int>& ranks() const { return ranks_; }

  Tensors redistribute(const Meeting& meeting, const Plan& plan, Tensors pieces);
  /// For a plan without traffic, which needs no other rank.
  Tensors redistribute_alone(const Plan& plan, Tensors pieces);
  void agree(const Meeting& meeting);
  /// A collective, send or receive of a cohort of one rank. Refuses what `Switchboard::post` does.
  Tensor call(const GroupCall& call, Tensor input, Site site);
  /// Waits for all ranks to end this line. `cause` says why this cohort ended it early.
  void checkpoint(int line, const std::optional<Failure>& cause);

  /// Runs `work` on the thread's own stack, which kernels and users' callbacks may need all of.
  void off_fiber(FunctionRef<void()> work);

 private:
  friend class Scheduler;

  void wait(Waiter::Kind kind, uint64_t signature, int line);
  Waiter as_waiter() const;

  Scheduler& scheduler_;
  std::vector<int> ranks_;
  /// None where the cohort is alone in its process and runs on the thread itself.
  std::unique_ptr<Fiber> fiber_;
  bool started_ = false;
  bool runnable_ = true;

  Waiter::Kind kind_ = Waiter::Kind::checkpoint;
  uint64_t signature_ = 0;
  int line_ = 0;
  std::optional<Failure> cause_;
  const Meeting* meeting_ = nullptr;
  const Plan* plan_ = nullptr;
  Tensors pieces_;
  /// Whether it waits in `call`.
  bool calling_ = false;
  int64_t tickets_ = 0;

  const FunctionRef<void()>* work_ = nullptr;
  std::exception_ptr work_error_;
};

/// Runs a process's cohorts, in rounds that all processes share. A round begins when every rank waits.
/// If all wait for the same thing, it happens at once; else the arbiter decides. So no mismatch needs a timeout.
class Scheduler {
 public:
  struct Options {
    int world_size = 1;
    /// Runs cohorts in orders drawn from this seed.
    std::optional<uint64_t> order_seed = {};
    ProgressObserver* observer = nullptr;
    /// Other processes than 0 may pass a checkpoint before all have reached it. Only where all ranks attend every
    /// meeting, so that any disagreement ends the run, and `at_checkpoint` waits for nothing but `gather_messages`.
    bool runs_ahead = false;
  };

  Scheduler(Transport& transport, const Options& options);
  ~Scheduler();

  /// The ranks that this process hosts.
  std::vector<int> hosted_ranks() const;

  /// Runs `body` for each cohort, and `at_checkpoint` whenever all ranks have ended a line. Either may
  /// throw. All processes then throw: RunFailed for a failure or a Refusal; any other error itself where
  /// it arose, and InvalidInput with its message elsewhere.
  void run(const std::vector<std::vector<int>>& cohorts, FunctionRef<void(Cohort&)> body,
           FunctionRef<void()> at_checkpoint);

  /// Leaves this process's message for the next checkpoint. It travels with the comparison of signatures.
  void leave_message(Bytes message) { message_ = std::move(message); }
  /// For `at_checkpoint`, on all processes or none: every process's message on process 0; nothing elsewhere.
  std::vector<Bytes> gather_messages();

  /// Payload bytes that the hosted ranks have received in collectives, the harness's own aside.
  int64_t traffic_received() const { return communicator_.bytes_received() - checking_bytes_ + call_bytes_; }

 private:
  friend class Cohort;

  void run_body(Cohort& cohort, FunctionRef<void(Cohort&)> body);
  void advance(Cohort& cohort);
  void round();
  bool all_wait_alike();
  bool may_run_ahead() const;
  Ruling ask_arbiter();
  Switchboard& board();
  bool run_calls(bool& has_error);
  Failure diagnose_calls();
  void release(const std::vector<Cohort*>& batch);
  void abandon();

  Transport& transport_;
  Options options_;
  Communicator communicator_;
  int64_t checking_bytes_ = 0;
  int64_t call_bytes_ = 0;
  /// Made when a rank first calls its group.
  std::unique_ptr<Switchboard> board_;
  Random order_;
  std::vector<std::unique_ptr<Cohort>> cohorts_;
  const FunctionRef<void()>* at_checkpoint_ = nullptr;
  Bytes message_;
  /// The lines whose checkpoints this process has passed, and at which it has not heard that all agree.
  std::vector<int> passed_;
  /// Set if all processes agreed in the last round.
  std::optional<std::vector<Bytes>> gathered_;
  /// What this process raised outside its cohorts, or what is no failure of the program. The next round spreads it.
  std::exception_ptr raised_;
  /// What `run` throws.
  std::exception_ptr outcome_;
  bool ended_ = false;
};

}  // namespace shardsim
