#include "sim/runtime/dispatcher.hpp"

#include <algorithm>

#include "propagator/evaluate.hpp"
#include "propagator/plain_tracer.hpp"
#include "sim/runtime/aliasing.hpp"

namespace shardsim {
namespace {

using Request = Executor::Request;

constexpr int kMaxDepth = 64;

bool is_replicated(const TensorSpec& spec) {
  return std::all_of(spec.placements.begin(), spec.placements.end(),
                     [](const Placement& p) { return p.is_replicate(); });
}

/// Whether the two differ only on axes of one rank, where nothing is to be done.
bool same_in_effect(const Placements& a, const Placements& b, const Mesh& mesh) {
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (mesh.size(axis) > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

std::string axis_names(const Mesh& mesh) {
  std::string names;
  for (const MeshAxis& axis : mesh.axes()) names += (names.empty() ? "" : ", ") + axis.name;
  return "[" + names + "]";
}

/// The placements of a tensor, seen from the mesh of a call. One from another mesh is replicated.
Placements placements_on(const Mesh& mesh, const DistributedTensor& tensor) {
  return tensor.spec.mesh == mesh ? tensor.spec.placements : replicated(mesh);
}

uint64_t hash_decision(const Decision& decision) {
  auto hash = static_cast<uint64_t>(decision.route);
  for (const Placements& input : decision.inputs) hash = mix(hash, hash_placements(input));
  for (const TensorSpec& output : decision.outputs) hash = mix(hash, hash_spec(output));
  return hash;
}

std::vector<int> ids_of(const std::vector<DistributedTensor::Ptr>& tensors) {
  std::vector<int> ids;
  ids.reserve(tensors.size());
  for (const auto& tensor : tensors) ids.push_back(tensor ? tensor->id : -1);
  return ids;
}

/// Whether a call of it may be anything but itself once it is lowered.
bool is_variant_or_writes(const Op& op) {
  const auto is_written = [](const Parameter& argument) { return argument.written; };
  return op.base != nullptr || !op.also_writes.empty() ||
         std::any_of(op.schema.arguments.begin(), op.schema.arguments.end(), is_written);
}

/// False for a view, and for an op whose inner calls do the work.
bool computes(const Op& op) { return !op.is_view && op.origin != Origin::decomposition; }

DistributedTensor::Ptr with_extremes_completed(Executor& executor, const DistributedTensor::Ptr& tensor) {
  Placements placements = tensor->spec.placements;
  std::replace_if(placements.begin(), placements.end(), is_pending_extreme, Placement::replicate());
  return placements == tensor->spec.placements ? tensor : executor.redistribute(*tensor, placements, Request::implicit);
}

/// Whether an `out=` tensor is empty, or is cut along a dim of a shape that the output will not have.
bool is_resized(const Registry& registry, const Call& call, int output, const TensorSpec& target) {
  if (target.meta.numel() == 0) return true;
  if (is_replicated(target) || call.op().data_dependent_shape) return false;
  try {
    const Tensors outputs = infer_outputs(registry, call);
    return output < std::ssize(outputs) && outputs[output].defined() && outputs[output].shape() != target.meta.shape();
  } catch (const DataDependent&) {
    return true;
  }
}

}  // namespace

bool has_user_strategy(const Op& op) {
  return !op.built_in && !op.given_rules && (op.rules || op.strategies || op.propagation);
}

std::string describe(const Decision& decision, const Mesh& mesh) {
  std::string text;
  if (std::ssize(decision.rules) == mesh.ndim()) {
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      text += (axis > 0 ? "; " : "") + (mesh.ndim() > 1 ? fmt::format("on axis {}: ", mesh.axes()[axis].name) : "") +
              to_string(decision.rules[axis]);
    }
    return text;
  }
  for (const Placements& input : decision.inputs) text += to_string(input) + " ";
  text += "->";
  for (const TensorSpec& output : decision.outputs)
    text += " " + (output.meta.defined() ? to_string(output.placements) : "None");
  return text;
}

void Dispatcher::begin(Site site, uint64_t random_key, bool branches) {
  executor_.set_site(site);
  branches_ = branches;
  random_key_ = random_key;
  random_calls_ = 0;
  depth_ = 0;
  kernel_depth_ = 0;
  is_read_ = false;
}

TensorRef Dispatcher::keep(Ptr tensor) {
  tensors_.push_back(std::move(tensor));
  return {static_cast<int>(tensors_.size()) - 1};
}

TensorRef Dispatcher::add_input(TensorSpec spec, const std::string& name, FunctionRef<Tensors()> make_pieces) {
  Ptr tensor = executor_.make_tensor(std::move(spec));
  tensor->label = name;
  if (executor_.cohort() != nullptr) executor_.cohort()->off_fiber([&] { tensor->pieces = make_pieces(); });
  executor_.record({.kind = Step::Kind::input, .outputs = {snapshot_of(*tensor)}, .name = name});
  return keep(std::move(tensor));
}

DistributedTensor& Dispatcher::read(TensorRef tensor) {
  refresh(executor_, held(tensor));
  return held(tensor);
}

TensorRef Dispatcher::redistribute(TensorRef tensor, const Placements& placements) {
  const DistributedTensor& source = read(tensor);
  Placements target;
  try {
    target = checked_placements(placements, source.spec.meta, source.spec.mesh);
  } catch (const Refusal& refusal) {
    refuse("redistribute: {}", refusal.what());
  }
  Ptr moved = executor_.redistribute(source, target, Request::spelled_out);
  moved->label.clear();
  return keep(std::move(moved));
}

Value Dispatcher::invoke(Binding binding) {
  if (!executor_.records_steps() || !is_variant_or_writes(*binding.op)) return CallDriver::invoke(std::move(binding));
  // The judge is told the call as it is written, so that it need not trust its lowering.
  Values arguments = binding.arguments;
  const Refs refs = assign_slots(arguments);
  const auto held_ids = [&] {
    std::vector<int> ids;
    for (const TensorRef ref : refs) ids.push_back(held(ref).id);
    return ids;
  };
  Tensors metas;
  for (const TensorRef ref : refs) metas.push_back(meta(ref));
  executor_.record({.kind = Step::Kind::enter,
                    .inputs = held_ids(),
                    .call = Call(*binding.op, std::move(arguments), std::move(metas))});
  const bool returns = !binding.op->schema.results.empty();
  Value result = CallDriver::invoke(std::move(binding));
  Step left{.kind = Step::Kind::leave, .inputs = held_ids()};
  for (const Value& item : result.is_list() ? result.items() : Values(returns ? 1 : 0, result))
    left.parts.push_back(item.is_tensor() ? held(item.tensor()).id : -1);
  executor_.record(std::move(left));
  return result;
}

Query Dispatcher::make_query(const BaseCall& base, const std::vector<TensorRef>& refs, Ptrs& inputs) {
  const Op& op = base.call.op();
  Query query{op.random ? base.call.with_random_key(mix(random_key_, random_calls_++)) : base.call,
              executor_.runtime().mesh,
              {}};
  std::vector<bool> is_guest(inputs.size());
  for (const std::string& argument : op.other_mesh_arguments) {
    for (const int slot : base.call.slots(argument.c_str())) is_guest[slot] = true;
  }
  bool mesh_known = false;
  const auto meet = [&](const DistributedTensor& tensor) {
    if (tensor.on_any_mesh) return;
    if (mesh_known && tensor.spec.mesh != query.mesh) {
      refuse("{}: its tensors live on different meshes, {} and {}", op.name, axis_names(query.mesh),
             axis_names(tensor.spec.mesh));
    }
    query.mesh = tensor.spec.mesh;
    mesh_known = true;
  };
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!is_guest[slot]) meet(*inputs[slot]);
  }
  for (const BaseCall::Write& write : base.writes) {
    if (write.is_out) meet(held(refs[write.slot]));
  }

  query.placements.reserve(inputs.size());
  for (Ptr& input : inputs) {
    if (input->spec.mesh != query.mesh && !is_replicated(input->spec))
      input = executor_.redistribute(*input, replicated(input->spec.mesh), Request::implicit);
    if (input->base().holds_extremes && computes(base.call.op())) input = with_extremes_completed(executor_, input);
    query.placements.push_back(placements_on(query.mesh, *input));
  }
  if (base.rebinds) return query;
  for (const BaseCall::Write& write : base.writes) {
    // An `out=` tensor that is resized lies as the result does.
    const DistributedTensor& target = held(refs[write.slot]);
    if (write.is_out && is_resized(registry(), query.call, write.output, target.spec)) continue;
    query.writes.push_back(query_write(base, write, placements_on(query.mesh, target)));
  }
  return query;
}

std::shared_ptr<const Decision> Dispatcher::decide(const Query& query) {
  Runtime& runtime = executor_.runtime();
  Cohort* cohort = executor_.cohort();
  std::shared_ptr<const Decision> decision;
  const bool ask_each_rank = cohort != nullptr && has_user_strategy(query.call.op());
  const auto propagate = [&] {
    set_asking_rank(ask_each_rank ? cohort->ranks().front() : 0);
    if (ask_each_rank) {
      decision = std::make_shared<const Decision>(runtime.propagator.propagate_uncached(query));
    } else {
      decision =
          is_read_ && depth_ == 0 ? runtime.propagator.propagate_for_use(query) : runtime.propagator.propagate(query);
    }
  };
  if (cohort != nullptr) {
    cohort->off_fiber(propagate);
  } else {
    propagate();
  }
  if (ask_each_rank && !branches_) {
    executor_.agree(query.mesh, hash_decision(*decision), [&] {
      return fmt::format("chooses {} for {}", describe(*decision, query.mesh), query.call.op().name);
    });
  }
  if (runtime.on_decision) runtime.on_decision(query, *decision, depth_);
  return decision;
}

Dispatcher::Ptrs Dispatcher::bring_inputs(const Query& query, const Decision& decision, const Ptrs& inputs) {
  Ptrs brought = inputs;
  std::unordered_multimap<int, Ptr> moved;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Placements& target = decision.inputs[slot];
    if (target == query.placements[slot]) continue;
    const DistributedTensor& input = *inputs[slot];
    // A tensor that is passed twice moves once.
    const auto [first, end] = moved.equal_range(input.id);
    const auto known =
        std::find_if(first, end, [&](const auto& entry) { return entry.second->spec.placements == target; });
    if (known != end) {
      brought[slot] = known->second;
      continue;
    }
    // No program can spell out a step inside a decomposition.
    const bool unspeakable = depth_ > 0 || same_in_effect(target, query.placements[slot], query.mesh);
    const Request request = unspeakable ? Request::bookkeeping : Request::implicit;
    const int64_t traffic_before = executor_.total_cost().traffic;
    if (input.spec.mesh == query.mesh) {
      brought[slot] = executor_.redistribute(input, target, request);
    } else {
      DistributedTensor guest;
      guest.id = input.id;
      guest.spec = {input.spec.meta, query.mesh, query.placements[slot]};
      guest.pieces = input.pieces;
      guest.label = input.label;
      brought[slot] = executor_.redistribute(guest, target, request);
    }
    if (is_inside_kernel() && executor_.total_cost().traffic > traffic_before) {
      measure_again(*inputs[slot]);
      measure_again(*brought[slot]);
    }
    moved.emplace(input.id, brought[slot]);
  }
  return brought;
}

Dispatcher::Ptrs Dispatcher::run_kernel(const Query& query, const std::shared_ptr<const Decision>& decision,
                                        const Ptrs& inputs, const Ptrs& brought) {
  const Call& call = query.call;
  const bool data_dependent = call.op().data_dependent_shape;
  if (data_dependent && executor_.cohort() == nullptr) {
    needed_values_ = true;
    throw DataDependent(call.op().name + ": the shape of its result depends on values");
  }
  const bool on_any_mesh =
      std::all_of(inputs.begin(), inputs.end(), [](const Ptr& input) { return input->on_any_mesh; });
  Ptrs outputs(decision->outputs.size());
  bool is_view = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& spec = decision->outputs[i];
    if (!spec.meta.defined()) continue;
    is_view = aliases_input(call, spec.meta);
    outputs[i] = executor_.make_tensor(spec, is_view);
    outputs[i]->on_any_mesh = on_any_mesh && is_replicated(spec);
    if (is_view) attach_view(*outputs[i], {inputs[0], brought[0], call, decision, static_cast<int>(i)});
  }

  // Recorded before it runs, so that the judge learns of a call that fails.
  executor_.record({.kind = Step::Kind::op,
                    .inputs = ids_of(brought),
                    .call = call,
                    .decision = decision,
                    .viewed = is_view ? inputs[0]->id : -1});
  std::vector<const Tensors*> pieces;
  pieces.reserve(brought.size());
  for (const Ptr& input : brought) pieces.push_back(&input->pieces);
  std::vector<Tensors> results = executor_.run_local(call, query.mesh, *decision, pieces);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) outputs[i]->pieces = std::move(results[i]);
    if (outputs[i] && data_dependent) outputs[i]->spec.meta = outputs[i]->pieces[0].as_meta();
    executor_.record_output(outputs[i].get());
  }
  for (const Ptr& output : outputs) {
    if (output) executor_.check_local_shapes(*output);
  }
  return outputs;
}

Dispatcher::Ptrs Dispatcher::run_composite(const Query& query, const std::shared_ptr<const Decision>& decision,
                                           const Ptrs& brought) {
  const Op& op = query.call.op();
  if (depth_ == kMaxDepth) refuse("{}: decompositions nest more than {} deep; is there a cycle?", op.name, kMaxDepth);
  const size_t first_temporary = tensors_.size();
  std::vector<TensorRef> refs;
  for (const Ptr& input : brought) refs.push_back(keep(input));
  const int64_t writes_before = writes_;
  const Decomposition& body = decision->route == Decision::Route::expansion ? op.expansion : op.decomposition;

  const int fused = op.built_in ? 1 : 0;

  ++depth_;
  kernel_depth_ += fused;
  const Refs results = run_body(body, query.call, refs);
  kernel_depth_ -= fused;
  --depth_;

  Ptrs outputs;
  for (const TensorRef result : results) outputs.push_back(is_none(result) ? nullptr : tensors_[result.id]);
  tensors_.resize(first_temporary);
  for (Ptr& output : outputs) {
    if (!output) continue;
    refresh(executor_, *output);
    // Other ranks, and the judge, may run the op as one kernel, whose result is no view of a temporary.
    const auto shares_base = [&](const Ptr& input) { return &input->base() == &output->base(); };
    if (branches_ && output->view && (op.kernel || decision->route == Decision::Route::expansion) &&
        std::none_of(brought.begin(), brought.end(), shares_base))
      output = executor_.redistribute(*output, output->spec.placements, Request::bookkeeping);
    if (op.built_in && !is_inside_kernel()) measure_again(*output);
  }
  if (!executor_.records_steps()) return outputs;
  // The op's own kernel is the reference, while the judge still has the inputs as they were.
  executor_.record({.kind = Step::Kind::composite,
                    .inputs = ids_of(brought),
                    .call = query.call,
                    .decision = decision,
                    .parts = ids_of(outputs),
                    .has_reference = op.kernel && (writes_ == writes_before || lower(query.call)[0].writes.empty())});
  return outputs;
}

void Dispatcher::measure_again(DistributedTensor& tensor) {
  if (!executor_.runtime().measure_memory) return;
  DistributedTensor* owner = &tensor;
  while (owner->view) owner = owner->view->source.get();
  if (owner->charged_bytes > 0) return;
  const int kernel_depth = std::exchange(kernel_depth_, 0);
  std::swap(executor_.make_tensor(owner->spec)->charged_bytes, owner->charged_bytes);
  kernel_depth_ = kernel_depth;
}

void Dispatcher::store(const BaseCall& base, TensorRef output_ref, TensorRef target_ref) {
  const Ptr target = tensors_[target_ref.id];
  Ptr output = tensors_[output_ref.id];
  if (output->spec.meta.dtype() != target->spec.meta.dtype()) {
    ++depth_;
    const TensorRef cast = call("aten._to_copy.default", {output_ref}, {{"dtype", target->spec.meta.dtype()}}).tensor();
    --depth_;
    output = tensors_[cast.id];
    release(cast);
  }
  const Mesh& mesh = output->spec.mesh;
  Placements placements = placements_on(mesh, *target);
  const bool resized = output->spec.meta.shape() != target->spec.meta.shape();
  for (Placement& placement : placements) {
    if (resized && placement.is_shard() && placement.dim >= output->spec.meta.ndim())
      placement = Placement::replicate();
  }
  // A resized tensor gets memory of its own, without the gaps of the tensor that `fill_` or `copy_` was given.
  const bool needs_copy = resized && (output->view || !output->spec.meta.is_contiguous());
  if (!base.rebinds && (placements != output->spec.placements || needs_copy)) {
    output = executor_.redistribute(*output, placements, Request::bookkeeping);
  }
  if (base.rebinds || resized) {
    output->label = target->label;
    tensors_[target_ref.id] = std::move(output);
    return;
  }
  ++writes_;
  write(executor_, *target, *output);
}

Value Dispatcher::to_number(const Op& op, TensorRef output_ref) {
  const DistributedTensor& output = held(output_ref);
  const Ptr completed = is_replicated(output.spec)
                            ? nullptr
                            : executor_.redistribute(output, replicated(output.spec.mesh), Request::bookkeeping);
  number_dtype_ = output.spec.meta.dtype();
  if (executor_.cohort() != nullptr) return (completed ? *completed : output).pieces[0].at(0);
  if (!guesses_numbers_) throw DataDependent(op.name + ": its result depends on values");
  // Integers may serve as positions, where 0 always fits. Other numbers may serve as divisors.
  const Scalar guess = Scalar(is_integer(number_dtype_) ? 0 : 1).cast(number_dtype_);
  guesses_.push_back(fmt::format("{} depends on values; {} stands for it here", op.name, to_string(guess)));
  return guess;
}

Dispatcher::Refs Dispatcher::dispatch(const BaseCall& base, const Refs& refs) {
  Ptrs inputs;
  inputs.reserve(base.slots.size());
  for (const int slot : base.slots) {
    read(refs[slot]);
    inputs.push_back(tensors_[refs[slot].id]);
  }
  const Query query = make_query(base, refs, inputs);
  const std::shared_ptr<const Decision> decision = decide(query);
  const Ptrs brought = bring_inputs(query, *decision, inputs);
  Ptrs outputs = decision->route == Decision::Route::local ? run_kernel(query, decision, inputs, brought)
                                                           : run_composite(query, decision, brought);
  Refs kept;
  kept.reserve(outputs.size());
  for (Ptr& output : outputs) kept.push_back(output ? keep(std::move(output)) : TensorRef());
  return kept;
}

}  // namespace shardsim
