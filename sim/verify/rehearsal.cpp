#include "sim/verify/rehearsal.hpp"

#include <algorithm>

#include "propagator/arguments.hpp"
#include "propagator/lowering.hpp"
#include "propagator/variants.hpp"
#include "sim/verify/body.hpp"
#include "sim/verify/whole_call.hpp"

namespace shardsim {

Rehearsal::Rehearsal(PlainTracer& reference, Names names, uint64_t random_key)
    : reference_(reference), names_(std::move(names)), random_key_(random_key) {
  for (const auto& [name, value] : names_) collect_tensors(value, tensors_);
}

void Rehearsal::release_made() {
  for (const TensorRef tensor : made_) reference_.release(tensor);
  made_.clear();
}

void Rehearsal::run(const Statement* statement, const Tensors& inputs, bool in_float64) {
  release_made();
  inputs_ = inputs;
  in_float64_ = in_float64;
  operands_.clear();
  for (size_t i = 0; i < tensors_.size(); ++i) reference_.replace_base_value(tensors_[i], inputs[i]);
  interpreter_.emplace(*this, Interpreter::Releases::no);
  const auto copy = [&](TensorRef tensor) {
    made_.push_back(reference_.duplicate(tensor));
    // A view learns of its base's new dtype only when it is read.
    reference_.value(made_.back());
    return made_.back();
  };
  for (const auto& [name, value] : names_) interpreter_->bind(name, map_tensors(value, copy));
  reference_.set_random_key(random_key_);
  if (statement != nullptr) interpreter_->execute(*statement);
}

TensorRef Rehearsal::read(TensorRef tensor, bool is_written) {
  if (const auto pin = pins_.find(operands_.size()); pin != pins_.end()) {
    if (is_written) {
      reference_.write(tensor, inputs_[pin->second]);
    } else {
      tensor = made_.emplace_back(reference_.add(inputs_[pin->second]));
    }
  }
  operands_.push_back(reference_.value(tensor));
  return tensor;
}

Value Rehearsal::run_body(Binding binding) {
  const Op& op = *binding.op;
  std::vector<TensorRef> inputs = assign_slots(binding.arguments);
  Tensors metas;
  for (const TensorRef input : inputs) metas.push_back(meta(input));
  const Call call(op, std::move(binding.arguments), std::move(metas));
  Values results;
  for (const Traced& result : op.decomposition(TracedCall(call, *this, std::move(inputs)))) results.push_back(result);
  return package_results(op, std::move(results));
}

Value Rehearsal::invoke(Binding binding) {
  const Op& op = *binding.op;
  std::vector<TensorRef> tensors;
  for (const Value& argument : binding.arguments) collect_tensors(argument, tensors);
  for (size_t position = 0; position < binding.arguments.size(); ++position) {
    Value& argument = binding.arguments[position];
    if (in_float64_ && argument.kind() == Value::Kind::dtype && is_floating(argument.dtype()))
      argument = DType::float64;
    const bool is_written = writes_argument(op, position);
    // A stand-in would cut a view off from its base.
    if (op.base_or_self().is_view || (!is_written && !op.schema.arguments[position].alias.empty())) continue;
    argument = map_tensors(argument, [&](TensorRef tensor) { return read(tensor, is_written); });
  }
  // The operands inside a user's op can be pinned too.
  const Value result =
      !op.built_in && has_body(op) ? run_body(std::move(binding)) : reference_.invoke(std::move(binding));
  std::vector<TensorRef> results;
  collect_tensors(result, results);
  for (const TensorRef made : results) {
    if (std::find(tensors.begin(), tensors.end(), made) == tensors.end()) made_.push_back(made);
  }
  // A factory knows nothing of the wider dtype.
  if (!in_float64_ || !tensors.empty() || !result.is_tensor()) return result;
  return made_.emplace_back(reference_.add(widened(reference_.value(result.tensor()))));
}

TensorRef Rehearsal::redistribute(TensorRef tensor, const Placements& placements) {
  return made_.emplace_back(reference_.redistribute(tensor, placements));
}

}  // namespace shardsim
