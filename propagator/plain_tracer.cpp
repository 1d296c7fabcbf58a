#include "propagator/plain_tracer.hpp"

#include <algorithm>
#include <utility>

#include "propagator/evaluate.hpp"

namespace shardsim {
namespace {

/// A longer chain of views is not followed anew for each read and write.
constexpr int64_t kLinksFollowed = 8;

/// Counts the calls that are open on this thread, and so ends a decomposition that leads back to itself.
class NestingGuard {
 public:
  explicit NestingGuard(const Op& op) {
    if (depth_ == kMaxDepth) refuse("{}: decompositions nest more than {} deep; is there a cycle?", op.name, kMaxDepth);
    ++depth_;
  }
  NestingGuard(const NestingGuard&) = delete;
  NestingGuard& operator=(const NestingGuard&) = delete;
  ~NestingGuard() { --depth_; }

 private:
  static constexpr int kMaxDepth = 64;
  static inline thread_local int depth_ = 0;
};

}  // namespace

bool aliases_input(const Call& call, const Tensor& output) {
  // A view op that is told a memory format copies unless its input has that format already.
  return call.op().is_view && (!call.has("memory_format") || output.strides() == call.tensors()[0].strides());
}

PlainTracer::ViewStep::~ViewStep() {
  // A loop, since recursion would overflow the stack on a long chain.
  while (previous.use_count() == 1) previous = std::move(previous->previous);
}

PlainTracer::Entry PlainTracer::fresh_entry(Tensor tensor) {
  auto memory = std::make_shared<Memory>(Memory{tensor});
  return {std::move(tensor), std::move(memory)};
}

PlainTracer::Entry PlainTracer::view_entry(TensorRef base, const Call& call, size_t output, Tensor value) {
  const Entry& viewed = entry(base);
  auto step = std::make_shared<ViewStep>();
  step->call = call.as_meta();
  step->output = output;
  step->previous = viewed.chain;
  step->depth = viewed.chain ? viewed.chain->depth + 1 : 1;
  // A view of complex numbers may conjugate them, which positions do not show either.
  step->changes_dtype = (viewed.chain && viewed.chain->changes_dtype) ||
                        (viewed.value.defined() && value.dtype() != viewed.value.dtype()) || is_complex(value.dtype());
  return {std::move(value), viewed.memory, std::move(step), viewed.memory->version};
}

TensorRef PlainTracer::keep(Entry made) {
  if (!spare_refs_.empty()) {
    const TensorRef spare = spare_refs_.back();
    spare_refs_.pop_back();
    entry(spare) = std::move(made);
    return spare;
  }
  entries_.push_back(std::move(made));
  return {static_cast<int>(entries_.size()) - 1};
}

TensorRef PlainTracer::add(Tensor tensor) {
  return keep(fresh_entry(mode_ == Mode::metadata ? tensor.as_meta() : std::move(tensor)));
}

TensorRef PlainTracer::add_view(TensorRef base, const Call& call, size_t output, Tensor value) {
  return keep(view_entry(base, call, output, std::move(value)));
}

TensorRef PlainTracer::duplicate(TensorRef tensor) { return keep(entry(tensor)); }

void PlainTracer::replace_base_value(TensorRef tensor, Tensor value) {
  Memory& memory = *entry(tensor).memory;
  memory = {std::move(value), memory.version + 1};
}

void PlainTracer::set_random_key(uint64_t key) {
  random_key_ = key;
  random_calls_ = 0;
}

Tensor PlainTracer::apply(const ViewStep& step, Tensor tensor) const {
  Tensors inputs = step.call.tensors();
  inputs[0] = std::move(tensor);
  return evaluate(registry_, step.call.with_tensors(std::move(inputs)))[step.output];
}

Tensor PlainTracer::follow(const ViewStep* last, Tensor tensor) const {
  std::vector<const ViewStep*> steps;
  for (; last != nullptr; last = last->previous.get()) steps.push_back(last);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) tensor = apply(**step, std::move(tensor));
  return tensor;
}

// The same views of a tensor of positions tell where each element lives.
Tensor PlainTracer::positions_of(const Entry& view) const {
  const Shape& shape = view.memory->whole.shape();
  if (view.chain->depth <= kLinksFollowed) return follow(view.chain.get(), Tensor::iota(shape));
  std::vector<ViewStep*> steps;
  for (ViewStep* step = view.chain.get(); step != nullptr && !step->positions.defined(); step = step->previous.get())
    steps.push_back(step);
  for (auto next = steps.rbegin(); next != steps.rend(); ++next) {
    ViewStep& step = **next;
    step.origin = step.previous ? step.previous->origin : Tensor::iota(shape);
    step.positions = apply(step, step.previous ? step.previous->positions : step.origin);
  }
  return view.chain->positions;
}

Tensor PlainTracer::remake(const Entry& view) const {
  const Tensor& whole = view.memory->whole;
  if (!view.chain || view.chain->depth <= kLinksFollowed || view.chain->changes_dtype)
    return follow(view.chain.get(), whole);
  const Tensor positions = positions_of(view);
  if (positions.numel() == 0) return Tensor::empty(positions.shape(), whole.dtype());
  if (positions.shares_storage(view.chain->origin))
    return whole.contiguous().as_strided(positions.shape(), positions.strides(), positions.at(0).to_int());
  const Tensor source = whole.contiguous();
  const int64_t width = item_size(whole.dtype());
  const Tensor gathered = Tensor::empty(positions.shape(), whole.dtype());
  std::byte* to = gathered.data();
  for (const int64_t position : positions.to_integers()) to = std::copy_n(source.data() + position * width, width, to);
  return gathered;
}

Tensor PlainTracer::value(TensorRef tensor) {
  Entry& held = entry(tensor);
  if (held.version != held.memory->version) {
    held.value = remake(held);
    held.version = held.memory->version;
  }
  return held.value;
}

Tensor PlainTracer::meta(TensorRef tensor) const { return entries_[static_cast<size_t>(tensor.id)].value.as_meta(); }

void PlainTracer::release(TensorRef tensor) {
  entry(tensor) = {};
  if (reuses_refs_) spare_refs_.push_back(tensor);
}

TensorRef PlainTracer::redistribute(TensorRef tensor, const Placements& /*placements*/) { return add(value(tensor)); }

void PlainTracer::write(TensorRef target, const Tensor& output) {
  Entry& held = entry(target);
  const Tensor cast = output.to(held.value.dtype());
  if (cast.shape() != held.value.shape()) {
    held = fresh_entry(cast.contiguous());
    return;
  }
  if (mode_ == Mode::metadata) return;
  if (!held.chain) return replace_base_value(target, cast);
  const Tensor& base = held.memory->whole;
  if (held.chain->changes_dtype) {
    // Positions cannot pass such a view, so the write goes through the same views of a copy.
    Tensor whole = base.clone();
    const Tensor window = follow(held.chain.get(), whole);
    if (window.numel() > 0 && (!window.shares_storage(whole) || repeats_elements(window))) {
      refuse("a write cannot reach the base through these views of complex numbers; clone the tensor first");
    }
    window.copy_from(cast);
    return replace_base_value(target, std::move(whole));
  }
  const std::vector<int64_t> positions = positions_of(held).to_integers();
  const Tensor source = cast.contiguous();
  const int64_t width = item_size(source.dtype());
  Tensor whole = base.clone();
  std::vector<bool> is_written(static_cast<size_t>(whole.numel()));
  const std::byte* from = source.data();
  const Tensor before = base.contiguous();
  for (const int64_t position : positions) {
    std::byte* const to = whole.data() + position * width;
    // Where several elements share one place in memory, those that change win, and they must agree.
    if (!std::equal(from, from + width, before.data() + position * width)) {
      if (is_written[static_cast<size_t>(position)] && !std::equal(from, from + width, to)) {
        refuse("elements of the written view that share one place in memory get different values; clone it first");
      }
      is_written[static_cast<size_t>(position)] = true;
      std::copy_n(from, width, to);
    }
    from += width;
  }
  replace_base_value(target, std::move(whole));
}

std::vector<PlainTracer::Entry> PlainTracer::run_decomposition(const Call& call, const std::vector<TensorRef>& inputs) {
  const size_t first_temporary = entries_.size();
  // Temporaries must all lie at the end.
  std::vector<TensorRef> spare = std::exchange(spare_refs_, {});
  const Refs refs = run_body(call.op().decomposition, call.as_meta(), inputs);
  std::vector<Entry> outputs(refs.size());
  for (size_t output = 0; output < refs.size(); ++output) {
    if (is_none(refs[output])) continue;
    value(refs[output]);
    outputs[output] = entry(refs[output]);
  }
  entries_.resize(first_temporary);
  spare_refs_ = std::move(spare);
  return outputs;
}

std::vector<PlainTracer::Entry> PlainTracer::run(const Call& call, const std::vector<TensorRef>& inputs) {
  const Op& op = call.op();
  if (op.decomposition && !op.kernel) return run_decomposition(call, inputs);
  if (mode_ == Mode::metadata && (returns_number(op) || op.data_dependent_shape)) {
    throw DataDependent(op.name + ": the result depends on values, and only shapes are known here");
  }
  const Tensors outputs = mode_ == Mode::metadata ? infer_outputs(registry_, call)
                          : op.random ? evaluate(registry_, call.with_random_key(mix(random_key_, random_calls_++)))
                                      : evaluate(registry_, call);
  std::vector<Entry> made(outputs.size());
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (!outputs[output].defined()) continue;
    if (mode_ == Mode::metadata || !aliases_input(call, outputs[output])) {
      made[output] = fresh_entry(outputs[output]);
      continue;
    }
    made[output] = view_entry(inputs[0], call, output, outputs[output]);
  }
  return made;
}

PlainTracer::Refs PlainTracer::dispatch(const BaseCall& base, const Refs& refs) {
  const NestingGuard guard(base.call.op());
  Refs inputs;
  Tensors tensors;
  for (const int slot : base.slots) {
    inputs.push_back(refs[static_cast<size_t>(slot)]);
    tensors.push_back(value(inputs.back()));
  }
  Refs outputs;
  for (Entry& output : run(base.call.with_tensors(std::move(tensors)), inputs)) {
    outputs.push_back(output.value.defined() ? keep(std::move(output)) : TensorRef());
  }
  return outputs;
}

void PlainTracer::store(const BaseCall& base, TensorRef output, TensorRef target) {
  if (base.rebinds) {
    entry(target) = entry(output);
  } else {
    write(target, entry(output).value);
  }
}

Value PlainTracer::to_number(const Op& op, TensorRef output) {
  if (mode_ == Mode::metadata)
    throw DataDependent(op.name + ": the result depends on values, and only shapes are known here");
  return entry(output).value.at(0);
}

Tensors PlainTracer::decompose(const Call& call) {
  std::vector<TensorRef> inputs;
  for (const Tensor& tensor : call.tensors()) inputs.push_back(add(tensor));
  Tensors outputs;
  for (Entry& output : run_decomposition(call, inputs)) outputs.push_back(std::move(output.value));
  return outputs;
}

}  // namespace shardsim
