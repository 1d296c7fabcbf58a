#include "sim/verify/by_hand/local_ops.hpp"

#include <algorithm>

#include "propagator/arguments.hpp"
#include "tensor/random.hpp"

namespace shardsim::by_hand {
namespace {

constexpr int64_t kMaxAccountedBytes = int64_t{1} << 62;

/// Whether the op's results may be views of its first tensor.
bool may_alias(const Op& op) {
  return op.is_view ||
         (!op.schema.results.empty() && !op.schema.results[0].alias.empty() && !op.schema.results[0].written);
}

}  // namespace

FittedCall fit_call(const Registry& registry, const Instruction& instruction, Values arguments) {
  const size_t positional = arguments.size() - instruction.keywords.size();
  Keywords keywords;
  for (size_t i = positional; i < arguments.size(); ++i)
    keywords.emplace_back(instruction.keywords[i - positional], arguments[i]);
  Binding binding = registry.bind(
      instruction.name, Values(arguments.begin(), arguments.begin() + static_cast<int64_t>(positional)), keywords);
  const Op& op = *binding.op;
  std::vector<TensorRef> written;
  for (size_t i = 0; i < op.schema.arguments.size(); ++i) {
    const Parameter& parameter = op.schema.arguments[i];
    if (parameter.written || std::count(op.also_writes.begin(), op.also_writes.end(), parameter.name) > 0)
      collect_tensors(binding.arguments[i], written);
  }
  FittedCall call{std::move(arguments), std::move(binding), {}};
  for (const TensorRef tensor : written) call.written.push_back(tensor.id);
  return call;
}

Binding bind_tensors(const FittedCall& call, FunctionRef<TensorRef(int)> ref_of) {
  Binding binding{call.binding.op, {}};
  binding.arguments.reserve(call.binding.arguments.size());
  for (const Value& argument : call.binding.arguments)
    binding.arguments.push_back(map_tensors(argument, [&](TensorRef position) { return Value(ref_of(position.id)); }));
  return binding;
}

Item size_along(const Tensor& meta, const Item& dim) { return {meta.size(integer_of(dim, "the dim"))}; }

LocalOps::LocalOps(const Registry& registry, PlainTracer::Mode mode, const HandProgram& program,
                   std::function<void(int64_t)> check_memory)
    : tracer_(registry, mode),
      has_values_(mode == PlainTracer::Mode::values),
      check_memory_(std::move(check_memory)),
      memos_(program.code.size()) {
  tracer_.reuse_refs();
}

HandlePtr LocalOps::keep(TensorRef ref, int64_t bytes, int sharers, std::shared_ptr<Provenance> provenance) {
  const int64_t share = sharers > 0 && has_values_ ? bytes / sharers : 0;
  live_bytes_ += share;
  Account* account = has_values_ ? nullptr : account_;
  if (account != nullptr) {
    if (bytes > kMaxAccountedBytes - account->live_bytes)
      throw LimitExceeded("a rank's memory is past the limit of 2^62 bytes");
    account->peak_bytes = std::max(account->peak_bytes, account->live_bytes += bytes);
  }
  auto handle = std::make_shared<Handle>();
  handle->ref = ref;
  handle->provenance = std::move(provenance);
  handle->release = [this, ref, share, bytes, account] {
    tracer_.release(ref);
    live_bytes_ -= share;
    if (account != nullptr) account->live_bytes -= bytes;
  };
  return handle;
}

Item LocalOps::add(Tensor tensor, int sharers, Provenance provenance) {
  const int64_t bytes = tensor.bytes();
  return {.handle = keep(tracer_.add(std::move(tensor)), bytes, sharers, std::make_shared<Provenance>(provenance))};
}

const FittedCall& LocalOps::fit(const Machine& machine, std::vector<HandlePtr>& tensors) {
  Values arguments;
  arguments.reserve(machine.arguments().size());
  for (const Item& argument : machine.arguments()) arguments.push_back(to_value(argument, tensors));
  Memo& memo = memos_[machine.position()];
  if (memo.call.binding.op == nullptr || memo.call.arguments != arguments)
    memo = {fit_call(tracer_.registry(), machine.instruction(), std::move(arguments)), {}};
  return memo.call;
}

int64_t LocalOps::result_bytes(Memo& memo, const std::vector<HandlePtr>& tensors) {
  Tensors inputs;
  uint64_t shapes = 0;
  for (const HandlePtr& tensor : tensors) {
    const Tensor& input = inputs.emplace_back(value(*tensor));
    shapes = mix(mix(shapes, static_cast<uint64_t>(input.dtype())), input.shape().size());
    for (const int64_t size : input.shape()) shapes = mix(shapes, static_cast<uint64_t>(size));
  }
  const auto [known, is_new] = memo.result_bytes.try_emplace(shapes, 0);
  if (!is_new) return known->second;
  try {
    PlainTracer rehearsal(tracer_.registry(), PlainTracer::Mode::metadata);
    std::vector<TensorRef> results;
    collect_tensors(rehearsal.invoke(bind_tensors(memo.call, [&](int i) { return rehearsal.add(inputs[i]); })),
                    results);
    // Capped so that the sum cannot overflow.
    for (const TensorRef result : results)
      known->second = std::min(known->second + rehearsal.meta(result).bytes(), int64_t{1} << 60);
  } catch (const Refusal&) {
    // The real call is refused too, or only values tell its size.
  }
  return known->second;
}

Item LocalOps::call(const Machine& machine, const std::vector<HandlePtr>& tensors, uint64_t random_key) {
  Memo& memo = memos_[machine.position()];
  const Op& op = *memo.call.binding.op;
  const bool aliases = may_alias(op) && !tensors.empty();
  // A view that repeats its base is counted, since a kernel that reads it may make it dense.
  if (has_values_ && (!aliases || op.schema.name == "expand")) reserve(result_bytes(memo, tensors));

  Provenance made;
  for (const HandlePtr& tensor : tensors) {
    made.from_factories &= tensor->provenance->from_factories;
    made.random |= tensor->provenance->random;
  }
  tracer_.set_random_key(random_key);
  const Value result = tracer_.invoke(bind_tensors(memo.call, [&](int i) { return tensors[i]->ref; }));
  made.random |= tracer_.random_calls() > 0;
  for (const int position : memo.call.written) *tensors[position]->provenance = made;

  Item item = to_item(result, [&](TensorRef ref) {
    for (const int position : memo.call.written) {
      if (tensors[position]->ref == ref) return tensors[position];
    }
    return aliases ? keep(ref, 0, 0, tensors[0]->provenance)
                   : keep(ref, tracer_.value(ref).bytes(), 1, std::make_shared<Provenance>(made));
  });
  if (result.is_number() && !tensors.empty()) item.precision = value(*tensors[0]).dtype();
  return item;
}

}  // namespace shardsim::by_hand
