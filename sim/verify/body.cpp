#include "sim/verify/body.hpp"

#include <algorithm>
#include <functional>

#include "propagator/arguments.hpp"
#include "propagator/lowering.hpp"
#include "propagator/plain_tracer.hpp"

namespace shardsim {
namespace {

/// Runs a body on plain tensors, the bodies of users' ops inside it too, and may change each step first.
class BodyTracer : public Tracer {
 public:
  using Visit = std::function<void(Binding&, PlainTracer&)>;

  BodyTracer(const Registry& registry, PlainTracer::Mode mode, uint64_t random_key, Visit visit)
      : plain_(registry, mode, random_key), visit_(std::move(visit)) {}

  Tensors run(const Decomposition& body, const Call& call) {
    std::vector<TensorRef> inputs;
    for (const Tensor& tensor : call.tensors()) inputs.push_back(plain_.add(tensor));
    Tensors outputs;
    for (const Value& result : decompose(body, call.as_meta(), inputs)) {
      outputs.push_back(result.is_none() ? Tensor() : plain_.value(result.tensor()));
    }
    return outputs;
  }

  Value invoke(Binding binding) override {
    visit_(binding, plain_);
    const Op& op = *binding.op;
    if (op.built_in || !has_body(op)) return plain_.invoke(std::move(binding));
    const std::vector<TensorRef> inputs = assign_slots(binding.arguments);
    Tensors metas;
    for (const TensorRef input : inputs) metas.push_back(meta(input));
    const Call call(op, std::move(binding.arguments), std::move(metas));
    return package_results(op, decompose(op.decomposition, call, inputs));
  }

  const Registry& registry() const override { return plain_.registry(); }
  TensorRef redistribute(TensorRef tensor, const Placements& to) override { return plain_.redistribute(tensor, to); }
  Tensor meta(TensorRef tensor) const override { return plain_.meta(tensor); }
  void release(TensorRef tensor) override { plain_.release(tensor); }

 private:
  Values decompose(const Decomposition& body, const Call& call, const std::vector<TensorRef>& inputs) {
    const std::vector<Traced> results = body(TracedCall(call, *this, inputs));
    return {results.begin(), results.end()};
  }

  PlainTracer plain_;
  Visit visit_;
};

void add_numbers(const Op& op, const Values& arguments, std::vector<double>& found) {
  for (size_t position = 0; position < arguments.size(); ++position) {
    const Value& argument = arguments[position];
    if (argument.is_number()) found.push_back(argument.number().to_double());
    // Lists of integers are sizes and dims.
    if (!argument.is_list() || op.schema.arguments[position].type == Parameter::Type::integer) continue;
    for (const Value& item : argument.items()) {
      if (item.is_number()) found.push_back(item.number().to_double());
    }
  }
}

bool casts_out_of_range(const Binding& step, PlainTracer& tracer) {
  const auto names_integers = [](const Value& v) { return v.kind() == Value::Kind::dtype && is_integer(v.dtype()); };
  const auto target = std::find_if(step.arguments.begin(), step.arguments.end(), names_integers);
  if (target == step.arguments.end() || !step.arguments[0].is_tensor()) return false;
  const Tensor source = tracer.value(step.arguments[0].tensor());
  if (!is_floating(source.dtype())) return false;
  const std::vector<double> values = source.to_doubles();
  return std::any_of(values.begin(), values.end(), [dtype = target->dtype()](double value) {
    return !(value > lowest_value(dtype) - 1 && value < highest_value(dtype) + 1);
  });
}

}  // namespace

bool has_body(const Op& op) {
  const auto aliased = [](const Parameter& parameter) { return !parameter.alias.empty(); };
  return op.decomposition && !op.kernel && op.base == nullptr && !op.localize && !op.local_step && !op.random &&
         op.also_writes.empty() && !returns_number(op) &&
         std::none_of(op.schema.arguments.begin(), op.schema.arguments.end(), aliased);
}

std::vector<double> constants_in(const Registry& registry, const Call& call) {
  std::vector<double> found;
  add_numbers(call.op(), call.arguments(), found);
  try {
    for (const BaseCall& base : lower(call.as_meta())) {
      if (!base.call.op().decomposition) continue;
      BodyTracer(registry, PlainTracer::Mode::metadata, 0, [&](Binding& step, PlainTracer& /*tracer*/) {
        add_numbers(*step.op, step.arguments, found);
      }).run(base.call.op().decomposition, base.call);
    }
  } catch (const Refusal&) {
    // A step that needs values ends the walk; the numbers before it still count.
  }
  return found;
}

Tensor nudged(const Tensor& tensor, Nudge nudge) {
  std::vector<double> values = tensor.to_doubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= 1 + nudge.size * (2 * unit_interval(mix(nudge.key, i)) - 1);
  return Tensor::of(tensor.shape(), values, DType::float64);
}

BodyResult run_body_in_float64(const Registry& registry, const Call& call, const Decomposition& body, Nudge nudge) {
  BodyResult result;
  uint64_t operands = 0;
  const auto widen = [&](Binding& step, PlainTracer& tracer) {
    result.cast_out_of_range = result.cast_out_of_range || casts_out_of_range(step, tracer);
    for (size_t position = 0; position < step.arguments.size(); ++position) {
      Value& argument = step.arguments[position];
      if (argument.kind() == Value::Kind::dtype && is_floating(argument.dtype())) argument = DType::float64;
      // A copy would cut a view or a write off from its tensor.
      if (!step.op->schema.arguments[position].alias.empty()) continue;
      argument = map_tensors(argument, [&](TensorRef operand) -> Value {
        const Tensor value = tracer.value(operand);
        if (!is_floating(value.dtype()) || (nudge.size == 0 && value.dtype() == DType::float64)) return operand;
        return tracer.add(nudged(value, {nudge.size, mix(nudge.key, operands++)}));
      });
    }
  };
  result.outputs = BodyTracer(registry, PlainTracer::Mode::values, call.random_key(), widen).run(body, call);
  return result;
}

}  // namespace shardsim
