#include "sim/spmd/launch_judge.hpp"

#include <algorithm>
#include <exception>

#include "sim/runtime/wire.hpp"
#include "sim/verify/as_written.hpp"

namespace shardsim {
namespace {

Sharded as_held(const DistributedTensor& tensor) { return {tensor.spec, tensor.pieces}; }

bool is_replicated(const TensorSpec& spec) { return spec.placements == replicated(spec.mesh); }

/// The mesh of the tensors that are split; if there are none, the smallest.
Mesh mesh_of(const std::vector<Sharded>& tensors) {
  std::optional<Mesh> mesh;
  for (const Sharded& tensor : tensors) {
    if (!tensor.spec.meta.defined()) continue;
    if (!is_replicated(tensor.spec)) return tensor.spec.mesh;
    if (!mesh || tensor.spec.mesh.size() < mesh->size()) mesh = tensor.spec.mesh;
  }
  return mesh.value_or(Mesh());
}

/// Whether a foreach call writes memory that another of its arguments shows, so that its elements are not independent.
bool writes_what_it_reads_elsewhere(const Dispatcher& dispatcher, const Call& call,
                                    const std::vector<TensorRef>& refs) {
  if (call.op().origin != Origin::foreach) return false;
  std::unordered_map<int, int> uses;
  for (const TensorRef ref : refs) ++uses[dispatcher.held(ref).base().id];
  const std::vector<bool> writable = writable_slots(call);
  for (size_t slot = 0; slot < refs.size(); ++slot) {
    if (writable[slot] && uses[dispatcher.held(refs[slot]).base().id] > 1) return true;
  }
  return false;
}

std::string place_of(Dispatcher& dispatcher) {
  const Site site = dispatcher.executor().site();
  return fmt::format("{}:{}", site.file, site.line);
}

}  // namespace

Value LaunchJudge::call(Dispatcher& dispatcher, Binding binding, uint64_t random_key) {
  Values arguments = binding.arguments;
  const std::vector<TensorRef> refs = assign_slots(arguments);
  Case own{.inputs = refs.size(), .subject = fmt::format("{} at {}", binding.op->name, place_of(dispatcher))};
  Tensors metas;
  for (const TensorRef ref : refs) {
    own.tensors.push_back(as_held(dispatcher.read(ref)));
    metas.push_back(dispatcher.meta(ref));
  }
  own.call = Call(*binding.op, std::move(arguments), std::move(metas)).with_random_key(random_key);
  const bool is_tangled = writes_what_it_reads_elsewhere(dispatcher, *own.call, refs);

  Value result = dispatcher.invoke(std::move(binding));

  if (is_tangled) unchecked_.try_emplace(own.subject, "it writes memory that another of its arguments shows");
  // A factory's result lies on any mesh, so there is no telling which ranks should ask for it.
  if (is_tangled || refs.empty()) return result;
  const std::vector<bool> writable = writable_slots(*own.call);
  for (size_t slot = 0; slot < refs.size(); ++slot) {
    own.tensors.push_back(writable[slot] ? as_held(dispatcher.held(refs[slot])) : Sharded());
    own.tensors.back().name = fmt::format("tensor argument {} after the call", slot);
  }
  const Values items = result.is_list() ? result.items() : Values(result.is_none() ? 0 : 1, result);
  for (size_t i = 0; i < items.size(); ++i) {
    Sharded& held =
        own.tensors.emplace_back(items[i].is_tensor() ? as_held(dispatcher.held(items[i].tensor())) : Sharded());
    if (items[i].is_number()) {
      const Tensor number = Tensor::full({}, items[i].number(), dispatcher.number_dtype());
      const Mesh& mesh = own.tensors[0].spec.mesh;
      held = {{number.as_meta(), mesh, replicated(mesh)}, {number}};
    }
    held.name = items.size() == 1 ? "the result" : fmt::format("result {}", i);
  }
  post(dispatcher, std::move(own));
  return result;
}

void LaunchJudge::moved(Dispatcher& dispatcher, TensorRef source, TensorRef result) {
  post(dispatcher, {.tensors = {as_held(dispatcher.held(source)), as_held(dispatcher.held(result))},
                    .inputs = 1,
                    .subject = "redistribute at " + place_of(dispatcher)});
}

void LaunchJudge::post(Dispatcher& dispatcher, Case own) {
  Cohort& cohort = *dispatcher.executor().cohort();
  const int rank = cohort.ranks().front();
  own.line = dispatcher.executor().site().line;
  own.mesh = mesh_of(own.tensors);
  own.first_rank = own.mesh.member(rank, 0);
  uint64_t key = mix(hash_text(own.subject), static_cast<uint64_t>(own.first_rank));
  for (const Value& argument : own.call ? own.call->arguments() : Values()) key = mix(key, argument.hash());
  Tensors pieces;
  for (Sharded& tensor : own.tensors) {
    pieces.push_back(tensor.pieces.empty() ? Tensor() : std::exchange(tensor.pieces, {})[0]);
    if (!tensor.spec.meta.defined()) continue;
    key = mix(key, hash_spec(tensor.spec));
    if (tensor.spec.mesh == own.mesh || is_replicated(tensor.spec)) continue;
    unchecked_.try_emplace(own.subject, "its tensors are split over different meshes");
    return;
  }
  key = mix(key, visits_[mix(key, static_cast<uint64_t>(rank))]++);

  const int64_t turn = turns_[rank]++;
  Case& shared = open_.try_emplace(key, std::move(own)).first->second;
  shared.pieces.emplace(shared.mesh.index_of(rank), std::move(pieces));
  if (rank == shared.first_rank) shared.turn = turn;
  if (std::ssize(shared.pieces) < shared.mesh.size()) return;
  auto complete = open_.extract(key);
  cohort.off_fiber([&] { judge(complete.mapped()); });
}

void LaunchJudge::judge(Case& complete) {
  // Each copy of a sub-mesh holds tensors of its own, so it is judged as if it were all.
  const Mesh alone(complete.mesh.axes());
  for (size_t i = 0; i < complete.tensors.size(); ++i) {
    Sharded& tensor = complete.tensors[i];
    if (!tensor.spec.meta.defined()) continue;
    tensor.spec = {tensor.spec.meta, alone, is_replicated(tensor.spec) ? replicated(alone) : tensor.spec.placements};
    for (const auto& [position, pieces] : complete.pieces) tensor.pieces.push_back(pieces[i]);
  }
  const std::vector<Sharded> results(complete.tensors.begin() + static_cast<ptrdiff_t>(complete.inputs),
                                     complete.tensors.end());
  StepVerdict verdict;
  try {
    std::vector<Assembled> inputs;
    for (size_t i = 0; i < complete.inputs; ++i)
      inputs.push_back(read_pieces(complete.tensors[i].spec, complete.tensors[i].pieces));
    const size_t returned = results.size() - complete.inputs;
    verdict = complete.call ? judge_step(call_as_written(registry_, *complete.call, inputs, returned), results)
                            : judge_move(inputs[0], results[0]);
  } catch (const RunFailed& failed) {
    verdict.failure = failed.failure();
  } catch (const std::exception& error) {
    verdict.failure = {.kind = FailureKind::refused, .message = fmt::format("unsharded, it threw: {}", error.what())};
  }
  if (!verdict.unchecked.empty()) unchecked_.try_emplace(complete.subject, verdict.unchecked);
  const std::pair order(complete.turn, complete.first_rank);
  if (!verdict.failure || (failure_ && failure_order_ < order)) return;

  failure_ = std::move(verdict.failure);
  failure_order_ = order;
  failure_->line = complete.line;
  failure_->message = fmt::format("{}: {}", complete.subject, failure_->message);
  failure_->wrong.reset();
  for (int& rank : failure_->ranks) rank = complete.mesh.member(complete.first_rank, rank);
  if (complete.mesh.copies() == 1) return;
  std::vector<int> members;
  for (const auto& [position, pieces] : complete.pieces)
    members.push_back(complete.mesh.member(complete.first_rank, position));
  failure_->details.emplace_back("ranks", "counted from 0 among " + describe_ranks(members));
}

// The process that hosts the first rank of a case judges it. Only that one can, since calls do not travel.
void LaunchJudge::exchange(Transport& team) {
  WireWriter own;
  for (const auto& [key, open] : open_) {
    if (open.turn >= 0) continue;
    for (const auto& [position, pieces] : open.pieces) {
      own.integer(static_cast<int64_t>(key));
      own.integer(position);
      own.integer(std::ssize(pieces));
      for (const Tensor& piece : pieces) own.tensor(piece);
    }
  }
  Bytes all;
  for (const Bytes& message : team.gather(own.take())) all += message;
  all = team.broadcast(std::move(all));
  for (WireReader wire(all); !wire.at_end();) {
    const auto found = open_.find(static_cast<uint64_t>(wire.integer()));
    const auto position = static_cast<int>(wire.integer());
    Tensors pieces(static_cast<size_t>(wire.integer()));
    for (Tensor& piece : pieces) piece = wire.tensor();
    if (found != open_.end()) found->second.pieces.emplace(position, std::move(pieces));
  }
}

void LaunchJudge::finish(Transport& team, LaunchResult& result) {
  exchange(team);
  // Each case that is still open, and whether this process could judge it.
  WireWriter own;
  own.integer(std::ssize(open_));
  for (auto& [key, open] : open_) {
    const bool is_complete = open.turn >= 0 && std::ssize(open.pieces) == open.mesh.size();
    if (is_complete) judge(open);
    own.integer(static_cast<int64_t>(key));
    own.text(is_complete ? "" : open.subject);
  }
  std::vector<Unchecked> unchecked;
  for (const auto& [subject, reason] : unchecked_) unchecked.push_back({subject, reason});
  own.unchecked(unchecked);
  if (failure_) {
    own.integer(failure_order_.first);
    own.integer(failure_order_.second);
    own.failure(*failure_);
  }

  std::unordered_map<int64_t, std::string> never_judged;
  for (const Bytes& message : team.gather(own.take())) {
    WireReader wire(message);
    for (int64_t count = wire.integer(); count > 0; --count) {
      const int64_t key = wire.integer();
      const std::string subject = wire.text();
      if (!never_judged.try_emplace(key, subject).second && subject.empty()) never_judged[key].clear();
    }
    for (const auto& [subject, reason] : wire.unchecked()) unchecked_.try_emplace(subject, reason);
    if (wire.at_end()) continue;
    const std::pair<int64_t, int> order{wire.integer(), static_cast<int>(wire.integer())};
    if (failure_ && failure_order_ <= order) continue;
    failure_ = wire.failure();
    failure_order_ = order;
  }
  // A wrong value may be why the ranks went on to disagree.
  if (failure_) result.failure = failure_;
  if (result.failure) return;
  for (const auto& [key, subject] : never_judged) {
    if (!subject.empty()) unchecked_.try_emplace(subject, "not all ranks of its mesh made that call alike");
  }
  for (const auto& [subject, reason] : unchecked_) result.unchecked.push_back({subject, reason});
}

}  // namespace shardsim
