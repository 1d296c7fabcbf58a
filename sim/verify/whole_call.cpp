#include "sim/verify/whole_call.hpp"

#include <utility>

#include "propagator/evaluate.hpp"
#include "sim/verify/body.hpp"

namespace shardsim {
namespace {

WholeCall as_one_step(const Registry& registry, const Call& call, std::vector<Assembled> inputs) {
  const auto run = [&registry, call](const Tensors& tensors, bool in_float64) {
    return evaluate(registry, (in_float64 ? with_float64_arguments(call) : call).with_tensors(tensors));
  };
  return {std::move(inputs), run, call.op().base_or_self().accumulates, call.op().random};
}

}  // namespace

WholeCall whole_call(const Registry& registry, const Call& call, std::vector<Assembled> inputs) {
  if (call.op().built_in || !has_body(call.op())) return as_one_step(registry, call, std::move(inputs));
  return whole_call(registry, call, std::move(inputs), call.op().decomposition);
}

WholeCall whole_call(const Registry& registry, const Call& call, std::vector<Assembled> inputs,
                     const Decomposition& body) {
  WholeCall whole = as_one_step(registry, call, std::move(inputs));
  whole.run_with_nudged_steps = [&registry, call, &body](const Tensors& tensors, double size, uint64_t key) {
    return run_body_in_float64(registry, with_float64_arguments(call).with_tensors(tensors), body, {size, key}).outputs;
  };
  return whole;
}

Call with_float64_arguments(Call call) {
  for (int position = 0; position < std::ssize(call.arguments()); ++position) {
    const Value& value = call.value(position);
    if (value.kind() != Value::Kind::dtype || !is_floating(real_dtype(value.dtype()))) continue;
    call = call.with(position, is_complex(value.dtype()) ? DType::complex128 : DType::float64);
  }
  return call;
}

Tensor widened(const Tensor& tensor) { return is_floating(tensor.dtype()) ? tensor.dense(DType::float64) : tensor; }

}  // namespace shardsim
