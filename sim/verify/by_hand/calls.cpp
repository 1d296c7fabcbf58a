// What a rank does at a call: a kernel on its own tensors, a call to its group, or one on distributed tensors.

#include <algorithm>
#include <set>

#include "collectives/group_exchange.hpp"
#include "sim/scenario/text.hpp"
#include "sim/verify/by_hand/driver.hpp"
#include "tensor/layout.hpp"

namespace shardsim::by_hand {
namespace {

constexpr size_t kSourcesShown = 4;

uint64_t lineage_of(const SharedTensors::Request& request, const Instruction& call,
                    const std::vector<HandlePtr>& tensors) {
  uint64_t hash = mix(hash_text(call.name), hash_placements(call.placements));
  for (const std::string& keyword : call.keywords) hash = mix(hash, hash_text(keyword));
  for (const Value& argument : request.arguments) hash = mix(hash, argument.hash());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& constant = request.constants[i];
    hash = mix(hash, constant.defined() && !constant.is_meta() ? digest(constant) : tensors[i]->lineage);
  }
  return hash;
}

const HandlePtr& tensor_of(const Item& item) {
  if (!item.tensor()) refuse("it needs a tensor, not {}", describe(item));
  return item.tensor();
}

/// Refuses a rank whose numbers are not those with which the call was run.
void require_same_arguments(const SharedTensors::Request& own, const SharedTensors::Request& served) {
  constexpr std::string_view kRule = "ranks must agree on the arguments of a call on distributed tensors";
  for (size_t i = 0; i < std::min(own.arguments.size(), served.arguments.size()); ++i) {
    if (own.arguments[i] == served.arguments[i]) continue;
    refuse("{}, but rank {} passes {} where rank {} passes {}; use to_local for what each rank does on its own", kRule,
           own.rank, to_string(own.arguments[i]), served.rank, to_string(served.arguments[i]));
  }
  for (size_t i = 0; i < own.constants.size(); ++i) {
    const Tensor& constant = own.constants[i];
    if (!constant.defined()) continue;
    if (constant.is_meta() ? constant.shape() != served.constants[i].shape()
                           : !identical(constant, served.constants[i]))
      refuse("{}, but ranks {} and {} have made different tensors from factories", kRule, own.rank, served.rank);
  }
}

}  // namespace

Tensor Driver::local_value(const Item& item) {
  const Handle& tensor = *tensor_of(item);
  if (tensor.is_distributed())
    refuse("it needs a local tensor, not a distributed one; take the rank's piece with to_local");
  return local_.value(tensor);
}

void Driver::call_op(Rank& rank) {
  std::vector<HandlePtr> tensors;
  const FittedCall& call = local_.fit(rank.machine, tensors);
  if (std::any_of(tensors.begin(), tensors.end(), [](const HandlePtr& tensor) { return tensor->is_distributed(); }))
    return call_shared(rank, call.arguments, tensors, call.written);
  rank.machine.answer(local_.call(rank.machine, tensors, random_key_of(options_.seed, rank.machine)));
}

void Driver::call_builtin(Rank& rank) {
  Machine& machine = rank.machine;
  const Instruction& instruction = machine.instruction();
  if (instruction.kind == Instruction::Kind::redistribute) {
    const HandlePtr tensor = tensor_of(machine.arguments()[0]);
    if (!tensor->is_distributed() && !tensor->provenance->from_factories)
      refuse("it needs a distributed tensor, not a local one; make one with from_local");
    return call_shared(rank, {TensorRef{0}}, {tensor}, {});
  }
  if (instruction.kind == Instruction::Kind::from_local) {
    const TensorSpec spec = claimed_spec(rank);
    return meet(rank, Rank::State::adopting, groups_.world(), hash_spec(spec),
                [&] { return "enters from_local for " + to_string(spec); });
  }
  switch (instruction.builtin) {
    case Builtin::coordinate:
      return machine.answer({groups_.group_of(rank.index, group_argument(machine)).position_of(rank.index)});
    case Builtin::group_size:
      return machine.answer({groups_.group_of(rank.index, group_argument(machine)).size()});
    case Builtin::size: {
      const Handle& tensor = *tensor_of(*builtin_argument(machine, 0));
      const Tensor meta = tensor.is_distributed() ? dispatcher().meta(tensor.ref) : local_.value(tensor);
      return machine.answer(size_along(meta, *builtin_argument(machine, 1)));
    }
    case Builtin::to_local:
      return to_local(rank);
    default:
      return communicate(rank);
  }
}

void Driver::to_local(Rank& rank) {
  const Handle& tensor = *tensor_of(rank.machine.arguments()[0]);
  if (!tensor.is_distributed()) {
    if (!tensor.provenance->from_factories) refuse("the tensor is local already");
    return rank.machine.answer(local_.add(local_.value(tensor).contiguous(), 0));
  }
  const DistributedTensor& held = dispatcher().held(tensor.ref);
  if (held.is_stale()) {
    // All ranks met for the write that made it so, and so none has to wait for the others again.
    const uint64_t key = mix(rank.writes, static_cast<uint64_t>(tensor.ref.id));
    shared_.ask({key, rank.index, rank.machine.position(), 0, {}, {tensor.ref.id}, {Tensor()}});
    rank.state = Rank::State::asking;
    return asking_.push_back(&rank);
  }
  const TensorSpec& spec = held.spec;
  const Tensor piece =
      held.pieces.empty()
          ? Tensor::meta(local_shape(spec.meta.shape(), spec.mesh, spec.placements, rank.index), spec.meta.dtype())
          : held.pieces[rank.index - first_rank_].contiguous();
  rank.machine.answer(local_.add(piece, 0));
}

void Driver::communicate(Rank& rank) {
  const Machine& machine = rank.machine;
  const Builtin which = machine.instruction().builtin;
  const Tensor input =
      which == Builtin::recv || which == Builtin::barrier ? Tensor() : local_value(*builtin_argument(machine, 0));
  const Group& group = groups_.group_of(rank.index, group_argument(machine));
  GroupCall call = checked(read_group_call(machine, group, input), rank.index);
  // Only metadata can be this large. The limit keeps the sums of traffic within 64 bits.
  if (call.meta.defined() && call.meta.bytes() > (int64_t{1} << 56) / group.size() / group.size())
    throw LimitExceeded("a collective is past the limit of 2^56 bytes of traffic");
  const bool is_shared = which == Builtin::all_reduce || which == Builtin::all_gather || which == Builtin::broadcast;
  rank.sharers = is_shared ? group.size() : 1;
  if (which == Builtin::all_gather && !input.is_meta())
    local_.reserve(result_meta(call, 0).bytes() * ceil_div(hosted_ranks(), group.size()));

  CallTally& tally = tallies_[machine.position()];
  if (tally.rank < 0) {
    tally.rank = rank.index;
    tally.call = {machine.instruction().name, call.meta.defined() ? describe(call.meta) : "",
                  groups_.partition(group_argument(machine)).name, tally.call.cost};
  }
  if (which != Builtin::barrier && group.size() > 1) {
    collectives_ = std::max(collectives_, ++rank.calls);
    if (tally.rank == rank.index) ++tally.call.cost.collectives;
  }
  rank.state = Rank::State::calling;
  board_.post({rank.index, ++rank.tickets, std::move(call), line_origins_[machine.instruction().line]}, input);
  board_.wait(rank.index, rank.tickets);
}

TensorSpec Driver::claimed_spec(const Rank& rank) {
  const std::span<const Item> arguments = rank.machine.arguments();
  const Mesh& mesh = scenario_.mesh;
  const Tensor piece = local_value(arguments[0]);
  const bool has_shape =
      arguments.size() > 1 && (arguments[1].list || arguments[1].handle || !arguments[1].plain.is_none());
  Shape shape = has_shape ? shape_of(arguments[1]) : piece.shape();
  Placements placements =
      checked_placements(rank.machine.instruction().placements, Tensor::meta(shape, piece.dtype()), mesh);
  for (int axis = 0; axis < mesh.ndim() && !has_shape; ++axis) {
    if (placements[axis].is_shard()) shape[placements[axis].dim] *= mesh.size(axis);
  }
  return {Tensor::meta(shape, piece.dtype()), mesh, std::move(placements)};
}

void Driver::meet(Rank& rank, Rank::State state, const Group& group, uint64_t signature,
                  FunctionRef<std::string()> activity) {
  const int line = rank.machine.line().number;
  std::shared_ptr<const CallOrigin>& origin = meeting_origins_[mix(signature, static_cast<uint64_t>(line))];
  if (!origin)
    origin = std::make_shared<const CallOrigin>(CallOrigin{"", line, fmt::format("{} at line {}", activity(), line)});
  rank.state = state;
  board_.post(
      {rank.index, ++rank.tickets, {.group = group, .signature = mix(signature, static_cast<uint64_t>(state))}, origin},
      {});
  board_.wait(rank.index, rank.tickets);
}

void Driver::call_shared(Rank& rank, Values arguments, const std::vector<HandlePtr>& tensors,
                         const std::vector<int>& written) {
  Machine& machine = rank.machine;
  const Instruction& instruction = machine.instruction();
  SharedTensors::Request request{0, rank.index, machine.position(), random_key_of(options_.seed, machine),
                                 std::move(arguments)};
  uint64_t signature = mix(hash_text(instruction.name), hash_placements(instruction.placements));
  for (const std::string& keyword : instruction.keywords) signature = mix(signature, hash_text(keyword));
  for (const HandlePtr& tensor : tensors) {
    if (!tensor->is_distributed() && !tensor->provenance->from_factories) {
      refuse("{}: it is given both local and distributed tensors; convert with to_local or from_local",
             instruction.name);
    }
    request.refs.push_back(tensor->is_distributed() ? tensor->ref.id : -1);
    request.constants.push_back(tensor->is_distributed() ? Tensor() : local_.value(*tensor));
    signature = mix(signature, static_cast<uint64_t>(request.refs.back()));
  }
  bool writes = false;
  for (const int position : written) {
    writes |= tensors[position]->is_distributed();
    if (tensors[position]->provenance.use_count() > 1)
      refuse("{}: a tensor from factories that has views cannot take a distributed result; clone it first",
             instruction.name);
  }
  if (writes && !rank.may_write) {
    return meet(rank, Rank::State::writing, groups_.world(), mix(signature, request.arguments.size()),
                [&] { return fmt::format("writes to a distributed tensor with {}", instruction.name); });
  }

  request.key = mix(mix(signature, rank.writes), writes ? 0 : machine.visit_hash());
  const SharedTensors::Outcome* outcome = shared_.find(request.key);
  if (outcome == nullptr) {
    request.lineage = mix(lineage_of(request, instruction, tensors), rank.writes);
    shared_.ask(std::move(request));
    rank.state = Rank::State::asking;
    return asking_.push_back(&rank);
  }
  require_same_arguments(request, outcome->request);
  for (const int position : written) {
    if (outcome->adopted[position]) tensors[position]->successor = outcome->adopted[position];
  }
  rank.writes += std::exchange(rank.may_write, false) ? 1 : 0;
  if (!outcome->plans.empty()) pass_collectives(rank, *outcome, tensors);
  machine.answer(outcome->result);
  shared_.take(request.key, hosted_ranks());
}

/// The bytes have moved already, but the rank must still meet those with which it would have exchanged them.
void Driver::pass_collectives(Rank& rank, const SharedTensors::Outcome& outcome,
                              const std::vector<HandlePtr>& tensors) {
  std::set<int> axes;
  Cost cost;
  // Each was given the result for its own tensors, which is right only if the others brought the same.
  uint64_t signature = 0;
  for (const HandlePtr& tensor : tensors) signature = mix(signature, tensor->lineage);
  for (const auto& plan : outcome.plans) {
    cost += plan->cost;
    signature = mix(mix(signature, hash_spec(plan->source)), hash_placements(plan->target));
    for (const PlanStep& step : plan->steps) {
      for (const int axis : step.axes) axes.insert(groups_.axis_named(plan->source.mesh.axes()[axis].name));
    }
  }
  const int world = scenario_.mesh.size();
  new_traffic_[rank.machine.position()] += cost.traffic / world + (rank.index < cost.traffic % world ? 1 : 0);
  collectives_ = std::max(collectives_, rank.calls += cost.collectives);
  const Partition& partition = groups_.along({axes.begin(), axes.end()});
  meet(rank, Rank::State::passing, partition.groups[partition.group_of.at(rank.index)], signature, [&] {
    const Plan& plan = *outcome.plans[0];
    std::vector<std::string> sources;
    for (const HandlePtr& tensor : tensors) {
      if (!tensor->is_distributed() || sources.size() == kSourcesShown) continue;
      sources.push_back(tensor->line > 0 ? fmt::format("a tensor from line {}", tensor->line)
                                         : dispatcher().held(tensor->ref).label);
    }
    return fmt::format("redistributes {} to {} over {}, for {} of {}", to_string(plan.source), to_string(plan.target),
                       partition.name, rank.machine.instruction().name, joined(sources, " and "));
  });
}

}  // namespace shardsim::by_hand
