#include "propagator/lowering.hpp"

#include <algorithm>
#include <numeric>

#include "propagator/registry.hpp"
#include "propagator/variants.hpp"

namespace shardsim {
namespace {

using Write = BaseCall::Write;

/// The position of the written argument that a result hands back, or -1.
int returned_argument(const Schema& schema, const Parameter& result) {
  if (!result.written) return -1;
  for (size_t position = 0; position < schema.arguments.size(); ++position) {
    const Parameter& argument = schema.arguments[position];
    if (argument.written && argument.alias == result.alias) return static_cast<int>(position);
  }
  return -1;
}

/// The writes that a call's own schema states, and how many outputs come before those that it does not return.
struct OwnWrites {
  std::vector<Write> writes;
  int returned = -1;
};

OwnWrites own_writes(const Call& call) {
  const Op& op = call.op();
  const std::vector<Parameter>& arguments = op.schema.arguments;
  std::vector<int> unreturned;
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (writes_argument(op, position)) unreturned.push_back(static_cast<int>(position));
  }
  if (unreturned.empty()) return {};

  OwnWrites own;
  int output = 0;
  const auto write_to = [&](int position) {
    const Parameter& argument = arguments[static_cast<size_t>(position)];
    const bool changed = op.writes_only_if == nullptr || op.writes_only_if(call, argument.name);
    for (const int slot : call.slots(position)) {
      if (changed) own.writes.push_back({output, slot, is_out_argument(argument)});
      ++output;
    }
  };
  for (const Parameter& result : op.schema.results) {
    if (const int position = returned_argument(op.schema, result); position >= 0) {
      write_to(position);
      std::erase(unreturned, position);
    } else if (result.list) {
      refuse("an op that writes to its arguments cannot also return a new list");
    } else {
      ++output;
    }
  }
  own.returned = output;
  for (const int position : unreturned) write_to(position);
  return own;
}

/// A call of the variant's base on `arguments`, whose tensors are still slots of `call`.
BaseCall base_call(const Call& call, Values arguments, uint64_t random_key) {
  BaseCall base;
  Tensors tensors;
  for (const TensorRef ref : assign_slots(arguments)) {
    base.slots.push_back(ref.id);
    tensors.push_back(call.tensors()[static_cast<size_t>(ref.id)]);
  }
  base.call = Call(*call.op().base, std::move(arguments), std::move(tensors));
  if (random_key != 0) base.call = base.call.with_random_key(random_key);
  return base;
}

/// The slots of the arguments that `op` writes, `out=` tensors or the others.
std::vector<int> written_slots(const Call& call, bool outs) {
  std::vector<int> slots;
  const std::vector<Parameter>& arguments = call.op().schema.arguments;
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (!writes_argument(call.op(), position) || is_out_argument(arguments[position]) != outs) continue;
    for (const int slot : call.slots(static_cast<int>(position))) slots.push_back(slot);
  }
  return slots;
}

BaseCall lower_one(const Call& call) {
  const Op& op = call.op();
  const auto first = call.arguments().begin();
  BaseCall base = base_call(call, Values(first, first + std::ssize(op.base->schema.arguments)), call.random_key());
  if (op.origin == Origin::functional) return base;

  const bool is_out = op.origin == Origin::out;
  if (op.base->computes_in_target_dtype && !base.call.has("dtype")) {
    const auto target = static_cast<size_t>(written_slots(call, is_out).front());
    base.call = base.call.with("dtype", call.tensors()[target].dtype());
  }
  if (!is_out && op.base->also_writes.empty()) {
    for (const int slot : written_slots(call, false))
      base.writes.push_back({static_cast<int>(base.writes.size()), slot});
    base.rebinds = op.base->is_view;
    return base;
  }
  const std::vector<int> targets = is_out ? written_slots(call, true) : std::vector{call.slot(0)};
  for (const int slot : targets) base.writes.push_back({static_cast<int>(base.writes.size()), slot, is_out});
  base.returned = op.schema.results.empty() ? 0 : static_cast<int>(targets.size());
  // `copy.out` leaves `self` alone although `copy_` writes it; batch norm's still updates its statistics.
  const std::vector<int> still_written = written_slots(call, false);
  for (const Write& write : own_writes(base.call).writes) {
    if (std::count(still_written.begin(), still_written.end(), write.slot) > 0) base.writes.push_back(write);
  }
  return base;
}

size_t foreach_length(const Call& call) {
  std::optional<size_t> length;
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    if (!is_spread(call.op(), position)) continue;
    const size_t own = call.arguments()[position].items().size();
    if (length && own != *length) {
      refuse("{}: the lists must be equally long, but '{}' has {} items and not {}", call.op().name,
             call.op().schema.arguments[position].name, own, *length);
    }
    length = own;
  }
  if (length == 0) refuse("{}: the lists must not be empty", call.op().name);
  return length.value_or(0);
}

std::vector<BaseCall> lower_foreach(const Call& call) {
  const Op& op = call.op();
  const size_t length = foreach_length(call);
  std::vector<BaseCall> calls;
  calls.reserve(length);
  for (size_t element = 0; element < length; ++element) {
    Values arguments;
    for (const Parameter& parameter : op.base->schema.arguments) {
      arguments.push_back(parameter.default_value.value_or(Value()));
    }
    int written = -1;
    for (size_t position = 0; position < call.arguments().size(); ++position) {
      const Value& whole = call.arguments()[position];
      const Value& value = is_spread(op, position) ? whole.items()[element] : whole;
      arguments[static_cast<size_t>(base_position(op, position))] = value;
      if (op.schema.arguments[position].written) written = value.tensor().id;
    }
    BaseCall& base = calls.emplace_back(base_call(call, std::move(arguments), mix(call.random_key(), element)));
    if (written >= 0) base.writes = {{0, written}};
    if (op.schema.results.empty()) base.returned = 0;
  }
  return calls;
}

}  // namespace

std::vector<BaseCall> lower(const Call& call) {
  const Op& op = call.op();
  if (op.origin == Origin::foreach) return lower_foreach(call);
  std::vector<BaseCall> calls;
  if (op.base != nullptr) {
    calls.push_back(lower_one(call));
    return calls;
  }
  OwnWrites own = own_writes(call);
  const bool rebinds = op.is_view && !own.writes.empty();
  BaseCall& base = calls.emplace_back(
      BaseCall{call, std::vector<int>(call.tensors().size()), std::move(own.writes), own.returned, rebinds});
  std::iota(base.slots.begin(), base.slots.end(), 0);
  return calls;
}

void check_write(const BaseCall& base, const Write& write, const Tensor& output, const Tensor& target) {
  if (base.rebinds || !output.defined()) return;
  const std::string& name = base.call.op().name;
  const bool same_shape = output.shape() == target.shape();
  if (!same_shape && !write.is_out) {
    refuse("{}: a result of shape {} cannot be written to a tensor of shape {}", name, to_string(output.shape()),
           to_string(target.shape()));
  }
  if (!can_cast(output.dtype(), target.dtype())) {
    refuse("{}: a result of {} cannot be written to a tensor of {}", name, to_string(output.dtype()),
           to_string(target.dtype()));
  }
  if (same_shape && target.numel() > 0 && repeats_elements(target) &&
      (write.is_out || !base.call.op().writes_repeats)) {
    refuse("{}: several elements of the written tensor share one place in memory; clone it first", name);
  }
}

bool returns_number(const Op& op) {
  return op.schema.results.size() == 1 && op.schema.results[0].type != Parameter::Type::tensor;
}

Value package_results(const Op& op, Values returned) {
  const std::vector<Parameter>& results = op.schema.results;
  if (results.empty()) return {};
  if (results.size() == 1 && !results[0].list && returned.size() == 1) return std::move(returned[0]);
  return Value::list(std::move(returned));
}

}  // namespace shardsim
