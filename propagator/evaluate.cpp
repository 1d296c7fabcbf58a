#include "propagator/evaluate.hpp"

#include <algorithm>

#include "propagator/checked_kernel.hpp"
#include "propagator/lowering.hpp"
#include "propagator/plain_tracer.hpp"

namespace shardsim {
namespace {

using Mode = PlainTracer::Mode;

std::string with_name(const Op& op, std::string_view message) {
  if (op.base != nullptr && message.starts_with(op.base->name + ':')) message.remove_prefix(op.base->name.size() + 2);
  return message.starts_with(op.name + ':') ? std::string(message) : fmt::format("{}: {}", op.name, message);
}

template <class Compute>
Tensors naming_refusals(const Op& op, const Compute& compute) {
  try {
    return compute();
  } catch (const DataDependent& error) {
    throw DataDependent(with_name(op, error.what()));
  } catch (const Refusal& error) {
    throw Refusal(with_name(op, error.what()));
  }
}

void check_dtypes(const Call& call) {
  const auto check = [&op = call.op()](DType dtype) {
    if ((is_complex(dtype) && !op.takes_complex) || (is_float8(dtype) && !op.takes_float8)) {
      refuse("shardsim does not support {} in this op", to_string(dtype));
    }
  };
  for (const Tensor& tensor : call.tensors()) check(tensor.dtype());
  for (const Value& argument : call.arguments()) {
    if (argument.kind() == Value::Kind::dtype) check(argument.dtype());
  }
}

bool takes_repeats_from_an_input(const Tensor& output, const Call& call) {
  const auto lies_alike = [&](const Tensor& input) {
    return input.shape() == output.shape() && input.strides() == output.strides();
  };
  return repeats_elements(output) && std::any_of(call.tensors().begin(), call.tensors().end(), lies_alike);
}

Tensors base_outputs(const Registry& registry, const Call& call, Mode mode) {
  const Op& op = call.op();
  if (op.checks_dtypes) check_dtypes(call);
  if (mode == Mode::values && op.kernel) return run_kernel(call);
  if (mode == Mode::metadata && op.shapes) {
    Tensors outputs = op.shapes(call);
    for (Tensor& output : outputs) {
      if (!output.defined()) continue;
      if (!output.is_meta()) output = output.as_meta();
      // `shapes` may hand an input back, but a kernel's result has a place for each element.
      if (op.kernel && !op.is_view && takes_repeats_from_an_input(output, call)) output = output.clone();
    }
    return outputs;
  }
  if (!op.decomposition) {
    reject("{} has neither {} nor a decomposition", op.name, mode == Mode::values ? "a kernel" : "shapes");
  }
  if (op.shapes) op.shapes(call.as_meta());
  return PlainTracer(registry, mode, call.random_key()).decompose(call);
}

/// What `target` holds once `output` is written to it.
Tensor after_write(const BaseCall& base, const Tensor& output, const Tensor& target) {
  if (base.rebinds || !output.defined()) return output;
  if (!output.is_meta()) return output.to(target.dtype());
  return output.shape() == target.shape() ? target : Tensor::meta(output.shape(), target.dtype());
}

Tensors variant_outputs(const Registry& registry, const Call& call, Mode mode) {
  Tensors returned;
  Tensors only_written;
  for (const BaseCall& base : lower(call)) {
    Tensors outputs = base_outputs(registry, base.call, mode);
    const size_t count = std::min(static_cast<size_t>(base.returned), outputs.size());
    for (const BaseCall::Write& write : base.writes) {
      const auto index = static_cast<size_t>(write.output);
      if (index >= outputs.size()) refuse("there are more tensors to write than results");
      const Tensor& target = call.tensors()[static_cast<size_t>(write.slot)];
      check_write(base, write, outputs[index], target);
      outputs[index] = after_write(base, outputs[index], target);
      if (index >= count) only_written.push_back(outputs[index]);
    }
    returned.insert(returned.end(), outputs.begin(), outputs.begin() + static_cast<ptrdiff_t>(count));
  }
  returned.insert(returned.end(), only_written.begin(), only_written.end());
  return returned;
}

Tensors outputs_of(const Registry& registry, const Call& call, Mode mode) {
  return naming_refusals(call.op(), [&] {
    return call.op().base ? variant_outputs(registry, call, mode) : base_outputs(registry, call, mode);
  });
}

bool makes_masked_sum(const LocalCall& local) {
  for (const TensorSpec& output : local.outputs) {
    for (const Placement& placement : output.placements) {
      if (placement.masked) return true;
    }
  }
  return false;
}

}  // namespace

Tensors infer_outputs(const Registry& registry, const Call& call) {
  const auto is_meta = [](const Tensor& tensor) { return tensor.is_meta(); };
  if (std::all_of(call.tensors().begin(), call.tensors().end(), is_meta)) {
    return outputs_of(registry, call, Mode::metadata);
  }
  return outputs_of(registry, call.as_meta(), Mode::metadata);
}

Tensors evaluate(const Registry& registry, const Call& call) { return outputs_of(registry, call, Mode::values); }

Tensors evaluate_local(const Registry& registry, const LocalCall& local, bool plain_kernel) {
  const Op& op = local.call.op();
  const Op& owner = op.base != nullptr && op.origin != Origin::foreach ? *op.base : op;
  const bool steps = owner.local_step && (!plain_kernel || op.random || makes_masked_sum(local));
  if (!owner.localize && !steps) return evaluate(registry, local.call);
  return naming_refusals(op, [&] {
    if (!owner.localize) return owner.local_step(local);
    LocalCall localized = local;
    localized.call = owner.localize(local);
    return steps ? owner.local_step(localized) : evaluate(registry, localized.call);
  });
}

Tensors run_kernel(const Call& call) {
  // A local step may be handed the call of a variant, whose first arguments are the base's.
  const Op& op = call.op().base_or_self();
  if (&op != &call.op()) return run_kernel(lower(call)[0].call);
  if (!op.kernel) reject("{} has no kernel", op.name);
  if (op.shapes && op.kernel.target<CheckedKernel>() == nullptr) op.shapes(call.as_meta());
  return op.kernel(call);
}

}  // namespace shardsim
