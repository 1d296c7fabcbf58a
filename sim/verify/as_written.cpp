#include "sim/verify/as_written.hpp"

#include <algorithm>
#include <utility>

#include "propagator/evaluate.hpp"
#include "propagator/variants.hpp"
#include "sim/verify/whole_call.hpp"

namespace shardsim {
namespace {

/// The base op on `arguments`, whose tensors are slots of `written`.
CallPart make_part(const Call& written, Values arguments) {
  CallPart part;
  Tensors tensors;
  for (const TensorRef slot : assign_slots(arguments)) {
    part.slots.push_back(slot.id);
    tensors.push_back(written.tensors()[slot.id]);
  }
  part.call = Call(written.op().base_or_self(), std::move(arguments), std::move(tensors));
  return part;
}

/// Adds the writes that the base op does itself, as far as the written call lets it.
void add_own_writes(CallPart& part, const std::vector<bool>& writable) {
  const Op& op = part.call.op();
  const std::vector<Parameter>& arguments = op.schema.arguments;
  size_t output = 0;
  std::vector<bool> is_placed(arguments.size());
  const auto place = [&](size_t position) {
    is_placed[position] = true;
    const bool changes = op.writes_only_if == nullptr || op.writes_only_if(part.call, arguments[position].name);
    for (const int own_slot : part.call.slots(static_cast<int>(position))) {
      if (changes && writable[part.slots[own_slot]]) part.writes.push_back({output, part.slots[own_slot]});
      ++output;
    }
  };
  for (const Parameter& result : op.schema.results) {
    const auto handed_back = std::find_if(arguments.begin(), arguments.end(), [&](const Parameter& argument) {
      return result.written && argument.written && argument.alias == result.alias;
    });
    if (handed_back == arguments.end()) {
      ++output;
    } else {
      place(static_cast<size_t>(handed_back - arguments.begin()));
    }
  }
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (writes_argument(op, position) && !is_placed[position]) place(position);
  }
}

CallPart single_part(const Call& call) {
  const Op& op = call.op();
  Values arguments;
  for (const Parameter& parameter : op.base_or_self().schema.arguments)
    arguments.push_back(call.value(std::string_view(parameter.name)));
  CallPart part = make_part(call, std::move(arguments));
  for (size_t position = 0; op.base != nullptr && position < op.schema.arguments.size(); ++position) {
    const Parameter& parameter = op.schema.arguments[position];
    if (op.origin == Origin::out ? !is_out_argument(parameter) : !parameter.written) continue;
    for (const int slot : call.slots(static_cast<int>(position))) part.writes.push_back({part.writes.size(), slot});
  }
  if (!part.writes.empty() && op.base->computes_in_target_dtype && !part.call.has("dtype"))
    part.call = part.call.with("dtype", call.tensors()[part.writes[0].slot].dtype());
  add_own_writes(part, writable_slots(call));
  return part;
}

std::vector<CallPart> foreach_parts(const Call& call) {
  const Op& op = call.op();
  std::vector<CallPart> parts;
  for (size_t element = 0;; ++element) {
    Values arguments;
    for (const Parameter& parameter : op.base->schema.arguments)
      arguments.push_back(parameter.default_value.value_or(Value()));
    std::vector<CallPart::Write> writes;
    for (size_t position = 0; position < call.arguments().size(); ++position) {
      const Value& given = call.arguments()[position];
      if (is_spread(op, position) && element >= given.items().size()) return parts;
      const Value& value = is_spread(op, position) ? given.items()[element] : given;
      arguments[base_position(op, position)] = value;
      if (op.schema.arguments[position].written) writes.push_back({0, value.tensor().id});
    }
    parts.emplace_back(make_part(call, std::move(arguments))).writes = std::move(writes);
  }
}

Tensors run_parts(const Registry& registry, const Call& call) {
  Tensors after = call.tensors();
  Tensors returned;
  uint64_t draws = 0;
  for (const CallPart& part : parts_of(call)) {
    const Op& op = part.call.op();
    // A kernel draws from the key of its turn; a decomposition counts its own.
    const uint64_t key = op.random && op.kernel ? mix(call.random_key(), draws++) : call.random_key();
    Tensors outputs = evaluate(registry, part.call.with_random_key(key));
    for (const CallPart::Write& write : part.writes) {
      if (write.output >= outputs.size() || !outputs[write.output].defined()) continue;
      Tensor& output = outputs[write.output];
      if (!op.is_view) output = output.to(after[write.slot].dtype());
      after[write.slot] = output;
    }
    returned.insert(returned.end(), outputs.begin(), outputs.end());
  }
  after.insert(after.end(), returned.begin(), returned.end());
  return after;
}

}  // namespace

std::vector<CallPart> parts_of(const Call& call) {
  return call.op().origin == Origin::foreach ? foreach_parts(call) : std::vector{single_part(call)};
}

std::vector<bool> writable_slots(const Call& call) {
  std::vector<bool> writable(call.tensors().size());
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    if (!writes_argument(call.op(), position)) continue;
    for (const int slot : call.slots(static_cast<int>(position))) writable[slot] = true;
  }
  return writable;
}

WholeCall call_as_written(const Registry& registry, const Call& call, std::vector<Assembled> inputs, size_t returned) {
  WholeCall whole = whole_call(registry, call, std::move(inputs));
  whole.run = [&registry, call, returned](const Tensors& tensors, bool in_float64) {
    Tensors results = run_parts(registry, (in_float64 ? with_float64_arguments(call) : call).with_tensors(tensors));
    results.resize(tensors.size() + returned);
    return results;
  };
  if (whole.run_with_nudged_steps) {
    whole.run_with_nudged_steps = [body = whole.run_with_nudged_steps](Tensors tensors, double size, uint64_t key) {
      const Tensors outputs = body(tensors, size, key);
      tensors.insert(tensors.end(), outputs.begin(), outputs.end());
      return tensors;
    };
  }
  whole.random = call.op().base_or_self().random;
  whole.rounds_unseen = true;
  return whole;
}

}  // namespace shardsim
