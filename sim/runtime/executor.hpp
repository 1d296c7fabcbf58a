#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/runtime/distributed_tensor.hpp"
#include "sim/runtime/scheduler.hpp"
#include "sim/runtime/step.hpp"

namespace shardsim {

/// What the cohorts of one process share during a run.
struct Runtime {
  Propagator& propagator;
  /// The whole mesh.
  Mesh mesh;
  /// Refuses redistributions that the program does not spell out.
  bool strict = false;
  /// Whether the copies of a sub-mesh go their own ways. If not, all ranks attend every collective.
  bool independent_groups = false;
  bool records_steps = false;
  /// Whether replicas in one process count as one tensor's memory.
  bool replicas_share_memory = true;
  ProgressObserver* observer = nullptr;
  /// Told the bytes that will be live, before tensors are allocated. It throws to stop the run.
  std::function<void(int64_t)> check_memory = {};
  /// The bytes that a tensor counts for, if not those that it takes in this process.
  std::function<int64_t(const TensorSpec&, bool shares_memory)> measure_memory = {};
  /// Told of each choice, and how many decompositions it is inside.
  std::function<void(const Query&, const Decision&, int depth)> on_decision = {};

  std::unordered_multimap<uint64_t, std::shared_ptr<const Plan>> plans = {};
};

/// The two things that ranks do, running a local kernel and redistributing, with the books that go with them.
/// Without a cohort it handles metadata alone.
class Executor {
 public:
  using Ptr = DistributedTensor::Ptr;

  Executor(Runtime& runtime, Cohort* cohort);

  Runtime& runtime() const { return runtime_; }
  /// Null on metadata.
  Cohort* cohort() const { return cohort_; }
  const TensorLedger& ledger() const { return *ledger_; }
  Site site() const { return site_; }
  void set_site(Site site);

  /// A tensor whose pieces are still to come. Unless it `shares_memory` with another, its memory is counted.
  Ptr make_tensor(TensorSpec spec, bool shares_memory = false);

  /// Why a tensor is redistributed.
  enum class Request : uint8_t {
    spelled_out,
    /// Follows from a call, but no program could spell it out. Strict mode allows it if it moves no bytes.
    bookkeeping,
    implicit,
    /// The harness's own: no traffic.
    checking,
  };
  /// A new tensor, recorded as a step.
  Ptr redistribute(const DistributedTensor& tensor, const Placements& target, Request request);
  /// Only the pieces; no step is recorded.
  Tensors move_pieces(const TensorSpec& spec, Tensors pieces, const std::string& label, const Placements& target,
                      Request request);

  /// Runs each rank's part of a call. `inputs` holds the pieces of each slot, and the result those of each output.
  /// Throws RunFailed, naming the ranks, if their kernels refuse.
  std::vector<Tensors> run_local(const Call& call, const Mesh& mesh, const Decision& decision,
                                 const std::vector<const Tensors*>& inputs);
  /// Throws RunFailed if pieces do not have the shape and dtype that the spec gives their rank.
  void check_local_shapes(const DistributedTensor& tensor) const;

  /// Waits until the group has come with the same `hash` here.
  void agree(const Mesh& mesh, uint64_t hash, FunctionRef<std::string()> describe);

  bool records_steps() const { return runtime_.records_steps; }
  void record(Step step);
  /// Adds an output to the step that was recorded last; null for `None`.
  void record_output(const DistributedTensor* output);
  std::vector<Step> take_steps() { return std::exchange(steps_, {}); }
  std::vector<int> take_released() { return std::exchange(*ledger_->released, {}); }
  /// The plans with traffic that ran since `set_site`.
  const std::vector<std::shared_ptr<const Plan>>& plans() const { return site_plans_; }
  const Cost& total_cost() const { return total_cost_; }
  /// Later redistributions are all for checking.
  void stop_counting() { counting_ = false; }

 private:
  std::shared_ptr<const Plan> plan(const TensorSpec& spec, const Placements& target);
  Tensors run_plan(const std::shared_ptr<const Plan>& plan, Tensors pieces, const std::string& label, Request request);
  const Mesh& group_of(const Mesh& mesh) const { return runtime_.independent_groups ? mesh : runtime_.mesh; }
  uint64_t site_hash() const;
  std::string describe_site() const;

  Runtime& runtime_;
  Cohort* cohort_;
  std::shared_ptr<TensorLedger> ledger_ = std::make_shared<TensorLedger>();
  Site site_;
  int next_id_ = 0;
  /// Collectives so far, by the hash of their group.
  std::unordered_map<uint64_t, int64_t> sequences_;
  std::vector<Step> steps_;
  std::vector<std::shared_ptr<const Plan>> site_plans_;
  Cost total_cost_;
  bool counting_ = true;
};

inline Snapshot snapshot_of(const DistributedTensor& tensor) { return {tensor.id, tensor.spec, tensor.pieces}; }

}  // namespace shardsim
