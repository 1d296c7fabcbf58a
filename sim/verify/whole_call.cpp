#include "sim/verify/whole_call.hpp"

#include <utility>

#include "propagator/evaluate.hpp"

namespace shardsim {

WholeCall whole_call(const Registry& registry, const Call& call, std::vector<Assembled> inputs) {
  const auto run = [&registry, call](const Tensors& tensors, bool in_float64) {
    return evaluate(registry, (in_float64 ? with_float64_arguments(call) : call).with_tensors(tensors));
  };
  return {std::move(inputs), run, call.op().base_or_self().accumulates, call.op().random};
}

Call with_float64_arguments(Call call) {
  for (int position = 0; position < std::ssize(call.arguments()); ++position) {
    const Value& value = call.value(position);
    if (value.kind() == Value::Kind::dtype && is_floating(value.dtype())) call = call.with(position, DType::float64);
  }
  return call;
}

Tensor widened(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype())) return tensor;
  return tensor.is_meta() ? Tensor::meta(tensor.shape(), tensor.strides(), DType::float64)
                          : tensor.dense(DType::float64);
}

}  // namespace shardsim
