#pragma once

#include <vector>

#include "propagator/lowering.hpp"
#include "propagator/rule.hpp"
#include "propagator/tracer.hpp"

namespace shardsim {

/// The one way from a bound call to its results: lower it, dispatch each base call, check and do its writes, and
/// package what it returns. A tracer says only how a base call runs, and how a tensor takes a value.
class CallDriver : public Tracer {
 public:
  Value invoke(Binding binding) override;

 protected:
  using Refs = std::vector<TensorRef>;

  /// Runs a base call. `refs` are the tensors of the call that it came from, by slot.
  /// Gives a new ref for each output, and the default ref for `None`.
  virtual Refs dispatch(const BaseCall& base, const Refs& refs) = 0;
  /// Gives `target` the value of `output`, which `check_write` has accepted.
  virtual void store(const BaseCall& base, TensorRef output, TensorRef target) = 0;
  /// The number in the output of an op that returns one.
  virtual Value to_number(const Op& op, TensorRef output) = 0;
  /// Whether an output is the very tensor that it is to be written to, so that nothing is left to do.
  virtual bool is_same(TensorRef /*output*/, TensorRef /*target*/) const { return false; }

  /// One base call with its writes. What it returns is added to `returned`.
  void run_base(const BaseCall& base, const Refs& refs, Values& returned);
  /// Runs a decomposition or an expansion of `call` on `inputs`, and gives its outputs as `Kernel` describes them.
  Refs run_body(const Decomposition& body, const Call& call, const Refs& inputs);
};

inline bool is_none(TensorRef ref) { return ref.id < 0; }

/// A write as the propagator is told of it. The written tensor lies as `placements`.
Query::Write query_write(const BaseCall& base, const BaseCall::Write& write, Placements placements);

}  // namespace shardsim
