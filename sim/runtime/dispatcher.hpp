#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "propagator/call_driver.hpp"
#include "sim/runtime/executor.hpp"

namespace shardsim {

/// Runs calls on a cohort's distributed tensors: lower, propagate, redistribute the inputs, run the
/// local kernel or the decomposition, write. Without a cohort it does all that on metadata alone.
class Dispatcher : public CallDriver {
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

  /// On metadata, goes on where it would have to know a number: it makes one up, and notes that.
  void guess_numbers() { guesses_numbers_ = true; }
  std::vector<std::string> take_guesses() { return std::exchange(guesses_, {}); }
  /// Whether a call was refused only because the shape of its result depends on values.
  bool needed_values() const { return needed_values_; }
  /// Whether the tensors now being made lie inside a built-in op, which is one kernel in PyTorch.
  /// `Runtime::measure_memory` is asked again about those that leave it.
  bool is_inside_kernel() const { return kernel_depth_ > 0; }

  const Registry& registry() const override { return executor_.runtime().propagator.registry(); }
  Value invoke(Binding binding) override;
  TensorRef redistribute(TensorRef tensor, const Placements& placements) override;
  Tensor meta(TensorRef tensor) const override { return held(tensor).spec.meta; }
  void release(TensorRef tensor) override { tensors_[static_cast<size_t>(tensor.id)].reset(); }
  void foresee(bool is_read) override { is_read_ = is_read; }

 protected:
  Refs dispatch(const BaseCall& base, const Refs& refs) override;
  void store(const BaseCall& base, TensorRef output_ref, TensorRef target_ref) override;
  Value to_number(const Op& op, TensorRef output_ref) override;
  bool is_same(TensorRef output, TensorRef target) const override { return &held(output) == &held(target); }

 private:
  using Ptr = DistributedTensor::Ptr;
  using Ptrs = std::vector<Ptr>;

  TensorRef keep(Ptr tensor);
  Query make_query(const BaseCall& base, const std::vector<TensorRef>& refs, Ptrs& inputs);
  std::shared_ptr<const Decision> decide(const Query& query);
  Ptrs bring_inputs(const Query& query, const Decision& decision, const Ptrs& inputs);
  Ptrs run_kernel(const Query& query, const std::shared_ptr<const Decision>& decision, const Ptrs& inputs,
                  const Ptrs& brought);
  Ptrs run_composite(const Query& query, const std::shared_ptr<const Decision>& decision, const Ptrs& brought);
  void measure_again(DistributedTensor& tensor);

  Executor executor_;
  Ptrs tensors_;
  /// How many decompositions the current call is inside.
  int depth_ = 0;
  /// How many of those are built in.
  int kernel_depth_ = 0;
  int64_t writes_ = 0;
  bool is_read_ = false;
  bool guesses_numbers_ = false;
  std::vector<std::string> guesses_;
  bool needed_values_ = false;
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
