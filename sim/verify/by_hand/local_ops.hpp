#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "propagator/plain_tracer.hpp"
#include "sim/verify/by_hand/machine.hpp"

namespace shardsim::by_hand {

/// A call's arguments fitted to an overload. Its tensors are named by their position among the arguments.
struct FittedCall {
  Values arguments;
  Binding binding;
  /// The tensors that the op may write.
  std::vector<int> written;
};

/// What one rank's local tensors would take on a device of its own.
struct Account {
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
};

/// The local tensors of a process's ranks, and the plain kernels on them.
class LocalOps {
 public:
  /// `check_memory` is told the bytes that will be live, before they are allocated.
  LocalOps(const Registry& registry, PlainTracer::Mode mode, const HandProgram& program,
           std::function<void(int64_t)> check_memory);

  /// The op at which the machine stands. Adds its tensors to `tensors`. The result lasts until the next call.
  const FittedCall& fit(const Machine& machine, std::vector<HandlePtr>& tensors);
  /// Runs what `fit` gave, on local tensors.
  Item call(const Machine& machine, const std::vector<HandlePtr>& tensors, uint64_t random_key);

  /// A new tensor, which `sharers` ranks hold in the same memory; 0 if that is counted already.
  Item add(Tensor tensor, int sharers, Provenance provenance = {.from_factories = false});
  Tensor value(const Handle& tensor) { return tracer_.value(tensor.ref); }
  /// Changes a tensor's elements, as a write would.
  void overwrite(const Handle& tensor, const Tensor& value) { tracer_.write(tensor.ref, value); }
  void reserve(int64_t bytes) const { check_memory_(live_bytes_ + bytes); }

  /// On metadata, tensors made from now on count in full for `account`, as long as they live.
  void charge_to(Account* account) { account_ = account; }

 private:
  /// Ranks mostly repeat each other's calls, so each instruction remembers its last.
  struct Memo {
    FittedCall call;
    /// The bytes that the call's results take, by the hash of its tensors' shapes.
    std::unordered_map<uint64_t, int64_t> result_bytes;
  };

  HandlePtr keep(TensorRef ref, int64_t bytes, int sharers, std::shared_ptr<Provenance> provenance);
  int64_t result_bytes(Memo& memo, const std::vector<HandlePtr>& tensors);

  PlainTracer tracer_;
  bool has_values_;
  std::function<void(int64_t)> check_memory_;
  std::vector<Memo> memos_;
  int64_t live_bytes_ = 0;
  Account* account_ = nullptr;
};

/// The call's binding with `ref_of` each position in place of its tensors.
Binding bind_tensors(const FittedCall& call, FunctionRef<TensorRef(int)> ref_of);
/// The last of `arguments` go by the instruction's keywords.
FittedCall fit_call(const Registry& registry, const Instruction& instruction, Values arguments);

/// Answers `size(t, dim)` for a tensor of this shape.
Item size_along(const Tensor& meta, const Item& dim);

}  // namespace shardsim::by_hand
