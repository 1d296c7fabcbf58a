#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "propagator/lowering.hpp"
#include "propagator/tracer.hpp"
#include "sim/runtime/executor.hpp"

namespace shardsim {

/// Runs calls on a cohort's distributed tensors: lower, propagate, redistribute the inputs, run the
/// local kernel or the decomposition, write. Without a cohort it does all that on metadata alone.
class Dispatcher : public Tracer {
 public:
  Dispatcher(Runtime& runtime, Cohort* cohort) : executor_(runtime, cohort) {}

  Executor& executor() { return executor_; }

  /// Starts a line. Where ranks take different `branches`, they may choose different strategies.
  /// The n-th random call draws from `mix(random_key, n)`.
  void begin(Site site, uint64_t random_key, bool branches = false);

  /// An input. `make_pieces` is called once its memory is granted, and not on metadata.
  TensorRef add_input(TensorSpec spec, const std::string& name, FunctionRef<Tensors()> make_pieces);
  /// The tensor as it is, which for a view may be stale.
  DistributedTensor& held(TensorRef tensor) const { return *tensors_[static_cast<size_t>(tensor.id)]; }
  /// The tensor with all writes so far.
  DistributedTensor& read(TensorRef tensor);
  /// The dtype of the tensor from which the latest number came.
  DType number_dtype() const { return number_dtype_; }

  const Registry& registry() const override { return executor_.runtime().propagator.registry(); }
  Value invoke(Binding binding) override;
  TensorRef redistribute(TensorRef tensor, const Placements& placements) override;
  Tensor meta(TensorRef tensor) const override { return held(tensor).spec.meta; }
  void release(TensorRef tensor) override { tensors_[static_cast<size_t>(tensor.id)].reset(); }

 private:
  using Ptr = DistributedTensor::Ptr;
  using Ptrs = std::vector<Ptr>;

  TensorRef keep(Ptr tensor);
  void run_base(const BaseCall& base, const std::vector<TensorRef>& refs, Values& returned);
  Query make_query(const BaseCall& base, const std::vector<TensorRef>& refs, Ptrs& inputs);
  std::shared_ptr<const Decision> decide(const Query& query);
  Ptrs bring_inputs(const Query& query, const Decision& decision, const Ptrs& inputs);
  Ptrs run_kernel(const Query& query, const std::shared_ptr<const Decision>& decision, const Ptrs& inputs,
                  const Ptrs& brought);
  Ptrs run_composite(const Query& query, const std::shared_ptr<const Decision>& decision, const Ptrs& brought);
  void write_output(const BaseCall& base, const BaseCall::Write& where, Ptr output, TensorRef target);
  Value to_number(const Op& op, const DistributedTensor& output);

  Executor executor_;
  Ptrs tensors_;
  /// How many decompositions the current call is inside.
  int depth_ = 0;
  int64_t writes_ = 0;
  bool branches_ = false;
  uint64_t random_key_ = 0;
  uint64_t random_calls_ = 0;
  DType number_dtype_ = DType::float64;
};

/// Whether the op's strategy is a user's function, which is asked on every rank.
bool has_user_strategy(const Op& op);

/// The rule on each axis, or the placements that the call takes and gives.
std::string describe(const Decision& decision, const Mesh& mesh);

}  // namespace shardsim
