#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "propagator/plain_tracer.hpp"
#include "sim/scenario/interpreter.hpp"

namespace shardsim {

/// Runs one statement on the judge's whole tensors, any number of times and on any values of them, so that the step
/// judge can take it as one call. Those tensors keep what the last run wrote.
class Rehearsal : public Tracer {
 public:
  using Names = std::vector<std::pair<std::string, Value>>;

  /// `names` are bound to tensors of `reference`.
  Rehearsal(PlainTracer& reference, Names names, uint64_t random_key);
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;
  ~Rehearsal() override { release_made(); }

  /// `inputs` holds the value of the base of each tensor in `names`, then one for each pinned operand.
  /// A null statement leaves the names as they are.
  void run(const Statement* statement, const Tensors& inputs, bool in_float64);

  /// What a name held after the last run; null if it is not bound.
  const Value* find(const std::string& name) const { return interpreter_->find(name); }
  /// The tensors that the calls of the last run read, in order.
  const Tensors& operands() const { return operands_; }
  /// From now on, that operand is one more input and not what the statement computes.
  void pin(size_t operand) { pins_.emplace(operand, tensors_.size() + pins_.size()); }

  const Registry& registry() const override { return reference_.registry(); }
  Value invoke(Binding binding) override;
  TensorRef redistribute(TensorRef tensor, const Placements& placements) override;
  Tensor meta(TensorRef tensor) const override { return reference_.meta(tensor); }
  void release(TensorRef tensor) override { reference_.release(tensor); }

 private:
  void release_made();
  TensorRef read(TensorRef tensor, bool is_written);
  Value run_body(Binding binding);

  PlainTracer& reference_;
  Names names_;
  uint64_t random_key_;
  std::vector<TensorRef> tensors_;
  /// The position in `inputs_`, by operand.
  std::unordered_map<size_t, size_t> pins_;

  Tensors inputs_;
  bool in_float64_ = false;
  std::optional<Interpreter> interpreter_;
  Tensors operands_;
  /// Every tensor of the last run.
  std::vector<TensorRef> made_;
};

}  // namespace shardsim
