#include "propagator/call_driver.hpp"

#include <algorithm>

namespace shardsim {
namespace {

/// Whether the call, like `contiguous`, asks for a memory format that its input has already.
bool hands_back_input(const Call& call, const Tracer& tracer, TensorRef output) {
  const Op& op = call.op();
  return !op.is_view && !op.given_rules && op.schema.results.size() == 1 && !op.schema.results[0].alias.empty() &&
         call.has("memory_format") && tracer.meta(output).strides() == call.tensors()[0].strides();
}

}  // namespace

Value CallDriver::invoke(Binding binding) {
  const Refs refs = assign_slots(binding.arguments);
  Tensors metas;
  metas.reserve(refs.size());
  for (const TensorRef ref : refs) metas.push_back(meta(ref));
  Values returned;
  for (const BaseCall& base : lower(Call(*binding.op, std::move(binding.arguments), std::move(metas)))) {
    run_base(base, refs, returned);
  }
  return package_results(*binding.op, std::move(returned));
}

void CallDriver::run_base(const BaseCall& base, const Refs& refs, Values& returned) {
  const Op& op = base.call.op();
  const Refs outputs = dispatch(base, refs);

  Refs written_to(base.writes.empty() ? 0 : outputs.size());
  for (const BaseCall::Write& write : base.writes) {
    const auto index = static_cast<size_t>(write.output);
    if (index >= outputs.size()) refuse("{}: there are more tensors to write than results", op.name);
    if (is_none(outputs[index])) continue;
    const TensorRef target = refs[static_cast<size_t>(write.slot)];
    if (!is_same(outputs[index], target)) {
      check_write(base, write, meta(outputs[index]), meta(target));
      store(base, outputs[index], target);
    }
    if (is_none(written_to[index])) written_to[index] = target;
  }

  const size_t count = std::min(static_cast<size_t>(base.returned), outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorRef output = outputs[index];
    const bool is_written = !written_to.empty() && !is_none(written_to[index]);
    if (index < count && is_none(output)) {
      returned.emplace_back();
    } else if (index < count && is_written) {
      returned.emplace_back(written_to[index]);
    } else if (index < count && returns_number(op)) {
      returned.push_back(to_number(op, output));
    } else if (index < count && hands_back_input(base.call, *this, output)) {
      returned.emplace_back(refs[static_cast<size_t>(base.slots[0])]);
    } else if (index < count) {
      returned.emplace_back(output);
      continue;
    }
    if (!is_none(output)) release(output);
  }
}

CallDriver::Refs CallDriver::run_body(const Decomposition& body, const Call& call, const Refs& inputs) {
  Refs outputs;
  for (const Traced& result : body(TracedCall(call, *this, inputs))) {
    outputs.push_back(result.defined() ? result.ref() : TensorRef());
  }
  // A decomposition may write to its arguments instead of returning their new values.
  const std::vector<BaseCall> own = lower(call);
  for (const BaseCall::Write& write : own.front().writes) {
    if (write.output == std::ssize(outputs)) outputs.push_back(inputs[static_cast<size_t>(write.slot)]);
  }
  return outputs;
}

Query::Write query_write(const BaseCall& base, const BaseCall::Write& write, Placements placements) {
  const auto read = std::find(base.slots.begin(), base.slots.end(), write.slot);
  return {write.output, std::move(placements),
          read == base.slots.end() ? -1 : static_cast<int>(read - base.slots.begin())};
}

}  // namespace shardsim
