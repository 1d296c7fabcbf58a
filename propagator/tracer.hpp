#pragma once

#include <string_view>
#include <vector>

#include "propagator/registry.hpp"

namespace shardsim {

/// Thrown where a value is needed and only metadata is at hand.
class DataDependent : public Refusal {
 public:
  using Refusal::Refusal;
};

/// Something that programs and decompositions run on: metadata, plain tensors or distributed ones.
/// It holds the tensors, and callers hold refs.
class Tracer {
 public:
  virtual ~Tracer() = default;

  virtual const Registry& registry() const = 0;
  /// Runs a bound call, and returns what `package_results` makes. A written tensor keeps its ref.
  virtual Value invoke(Binding binding) = 0;
  /// Gives a new tensor, never an alias. Negative dims are allowed.
  virtual TensorRef redistribute(TensorRef tensor, const Placements& placements) = 0;
  /// Global shape, strides and dtype.
  virtual Tensor meta(TensorRef tensor) const = 0;
  /// The ref is not used again.
  virtual void release(TensorRef tensor) = 0;
  /// Says whether the program goes on to read the results of its next call.
  virtual void foresee(bool /*is_read*/) {}

  Value call(std::string_view name, const Values& positional, const Keywords& keywords = {}) {
    return invoke(registry().bind(name, positional, keywords));
  }
};

/// A tensor inside a decomposition. Undefined stands for `None`.
class Traced {
 public:
  Traced() = default;
  Traced(Tracer& tracer, TensorRef ref) : tracer_(&tracer), ref_(ref), meta_(tracer.meta(ref)) {}

  bool defined() const { return tracer_ != nullptr; }
  TensorRef ref() const { return ref_; }
  operator Value() const { return defined() ? Value(ref_) : Value(); }

  const Tensor& meta() const { return meta_; }
  const Shape& shape() const { return meta_.shape(); }
  DType dtype() const { return meta_.dtype(); }
  int ndim() const { return meta_.ndim(); }
  int64_t size(int64_t dim) const { return meta_.size(dim); }
  int64_t numel() const { return meta_.numel(); }

  /// Calls an op with this tensor first: `x.call("sum", {dims, true})`.
  Traced call(std::string_view name, Values rest = {}, const Keywords& keywords = {}) const;
  /// This tensor itself if it has that dtype.
  Traced to(DType dtype) const;
  /// The value of a one-element tensor. A decomposition that asks yields no strategy.
  Scalar item() const;

 private:
  Tracer* tracer_ = nullptr;
  TensorRef ref_;
  Tensor meta_;
};

Traced operator+(const Traced& a, const Value& b);
Traced operator-(const Traced& a, const Value& b);
Traced operator*(const Traced& a, const Value& b);
Traced operator/(const Traced& a, const Value& b);
Traced operator-(const Traced& a);

/// The call that a decomposition stands for. As a `Call`, its tensors are meta tensors.
class TracedCall : public Call {
 public:
  /// `inputs` holds the tracer's ref for each slot.
  TracedCall(Call call, Tracer& tracer, std::vector<TensorRef> inputs)
      : Call(std::move(call)), tracer_(tracer), inputs_(std::move(inputs)) {}

  Traced input(Arg arg) const;
  std::vector<Traced> input_list(Arg arg) const;
  /// Any argument, ready to pass on to an inner call.
  Value forward(Arg arg) const;

  /// Calls an op with one tensor result, or with several.
  Traced call(std::string_view name, const Values& positional, const Keywords& keywords = {}) const;
  std::vector<Traced> call_many(std::string_view name, const Values& positional, const Keywords& keywords = {}) const;

  Tracer& tracer() const { return tracer_; }

 private:
  Tracer& tracer_;
  std::vector<TensorRef> inputs_;
};

/// A list argument.
Value list_of(const std::vector<Traced>& tensors);

}  // namespace shardsim
