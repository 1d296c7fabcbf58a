#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "propagator/call_driver.hpp"

namespace shardsim {

/// Whether `output`, a meta result of `call`, aliases the call's first argument.
bool aliases_input(const Call& call, const Tensor& output);

/// Runs programs unsharded, on plain tensors or on their metadata. As in PyTorch, a write to a view
/// or to its base shows in the other.
class PlainTracer : public CallDriver {
 public:
  enum class Mode : bool { metadata, values };

  /// The n-th random call draws from `mix(random_key, n)`.
  PlainTracer(const Registry& registry, Mode mode, uint64_t random_key = 0)
      : registry_(registry), mode_(mode), random_key_(random_key) {}

  /// Hands released refs out again, so that a long run takes no more room than its live tensors.
  void reuse_refs() { reuses_refs_ = true; }

  TensorRef add(Tensor tensor);
  /// The tensor as it stands after all writes so far.
  Tensor value(TensorRef tensor);

  // For a caller that computes values itself, and keeps only their aliasing here.
  /// `value` is output `output` of the view op `call` on `base`.
  TensorRef add_view(TensorRef base, const Call& call, size_t output, Tensor value);
  /// A second ref to the same tensor.
  TensorRef duplicate(TensorRef tensor);
  /// Refuses, and changes nothing, where a view would give one element of its base two values.
  void write(TensorRef target, const Tensor& output);
  /// The tensor of which this one is a view, or this one itself.
  Tensor base_value(TensorRef tensor) { return entry(tensor).memory->whole; }
  void replace_base_value(TensorRef tensor, Tensor value);
  /// Starts the count of random calls anew.
  void set_random_key(uint64_t key);
  uint64_t random_calls() const { return random_calls_; }

  /// Runs the call's decomposition, and gives its outputs as `Kernel` describes them.
  Tensors decompose(const Call& call);

  const Registry& registry() const override { return registry_; }
  TensorRef redistribute(TensorRef tensor, const Placements& placements) override;
  Tensor meta(TensorRef tensor) const override;
  void release(TensorRef tensor) override;

 private:
  /// The elements that a tensor shares with its views.
  struct Memory {
    Tensor whole;
    int64_t version = 0;
  };
  struct ViewStep {
    Call call;
    size_t output = 0;
    std::shared_ptr<ViewStep> previous;
    int64_t depth = 0;
    /// Whether this link or an earlier one does, so that elements have no one position.
    bool changes_dtype = false;
    /// Kept for long chains: the same views of `origin`, which holds the positions of the memory's elements.
    Tensor positions;
    Tensor origin;

    ~ViewStep();
  };
  struct Entry {
    Tensor value;
    std::shared_ptr<Memory> memory;
    /// The last of the views that lead from the memory to this tensor.
    std::shared_ptr<ViewStep> chain;
    int64_t version = 0;
  };

  static Entry fresh_entry(Tensor tensor);
  Entry& entry(TensorRef tensor) { return entries_[static_cast<size_t>(tensor.id)]; }
  Entry view_entry(TensorRef base, const Call& call, size_t output, Tensor value);
  TensorRef keep(Entry made);
  Tensor apply(const ViewStep& step, Tensor tensor) const;
  Tensor follow(const ViewStep* last, Tensor tensor) const;
  Tensor positions_of(const Entry& view) const;
  Tensor remake(const Entry& view) const;
  std::vector<Entry> run(const Call& call, const std::vector<TensorRef>& inputs);
  std::vector<Entry> run_decomposition(const Call& call, const std::vector<TensorRef>& inputs);
  Refs dispatch(const BaseCall& base, const Refs& refs) override;
  void store(const BaseCall& base, TensorRef output, TensorRef target) override;
  Value to_number(const Op& op, TensorRef output) override;

  const Registry& registry_;
  Mode mode_;
  uint64_t random_key_;
  uint64_t random_calls_ = 0;
  std::vector<Entry> entries_;
  bool reuses_refs_ = false;
  std::vector<TensorRef> spare_refs_;
};

}  // namespace shardsim
