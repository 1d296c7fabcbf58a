#include "sim/runtime/local_shape.hpp"
#include "sim/runtime/minority.hpp"
#include "sim/spmd/launch_judge.hpp"
#include "sim/spmd/rank_state.hpp"

namespace shardsim {

struct DTensor::Handle {
  std::weak_ptr<RankState> state;
  TensorRef ref;

  ~Handle() {
    if (const auto alive = state.lock()) {
      alive->dispatcher.release(ref);
      alive->handles.erase(ref.id);
    }
  }
};

DTensor RankState::wrap(const Value& result) {
  DTensor tensor;
  if (result.is_none()) return tensor;
  const TensorRef ref = result.tensor();
  tensor.handle_ = handles[ref.id].lock();
  if (tensor.handle_) return tensor;
  handles[ref.id] = tensor.handle_ = std::make_shared<DTensor::Handle>();
  tensor.handle_->state = weak_from_this();
  tensor.handle_->ref = ref;
  const Site site = dispatcher.executor().site();
  dispatcher.held(ref).label = fmt::format("the tensor from {}:{}", site.file, site.line);
  return tensor;
}

uint64_t RankState::begin_call(Site site) {
  // Counted by place, so that a call which only some ranks make does not shift the others' random values.
  const uint64_t place = mix(hash_text(site.file), static_cast<uint64_t>(site.line));
  const uint64_t random_key = mix(mix(seed, place), visits[place]++);
  dispatcher.begin(site, random_key);
  return random_key;
}

Value RankState::invoke(std::string_view op, const Values& positional, const Keywords& keywords, Site site) {
  const uint64_t random_key = begin_call(site);
  std::vector<TensorRef> refs;
  for (const Value& argument : positional) collect_tensors(argument, refs);
  for (const auto& [keyword, argument] : keywords) collect_tensors(argument, refs);
  for (const TensorRef ref : refs) {
    if (!handles.contains(ref.id)) refuse("{}: a tensor that it was given is gone, or another rank's", op);
  }
  Binding binding = dispatcher.registry().bind(op, positional, keywords);
  return judge != nullptr ? judge->call(dispatcher, std::move(binding), random_key)
                          : dispatcher.invoke(std::move(binding));
}

DTensor RankState::adopt(const TensorSpec& spec, const Tensor& piece, Site site) {
  dispatcher.begin(site, 0);
  // A copy, since the caller may go on writing to its own.
  return wrap(dispatcher.add_input(spec, "", [&] { return Tensors{piece.clone()}; }));
}

void RankState::agree_on(const TensorSpec& spec, std::string_view action) {
  dispatcher.executor().agree(spec.mesh, hash_spec(spec),
                              [&] { return fmt::format("{} {}", action, to_string(spec)); });
}

void RankState::require_equal_replicas(const Tensor& piece, const Mesh& mesh, const Placements& placements) {
  // Each rank's digest in its place on the mesh; their extremes over the replicas show any difference.
  const auto own = static_cast<int64_t>(digest(piece));
  Shape grid = {2};
  Placements extremes;
  Placements completed;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const bool replicas = placements[axis].is_replicate();
    grid.push_back(replicas ? 1 : mesh.size(axis));
    extremes.push_back(replicas ? Placement::partial(Reduction::max) : Placement::shard(axis + 1));
    completed.push_back(replicas ? Placement::replicate() : Placement::shard(axis + 1));
  }
  Shape local(grid.size(), 1);
  local[0] = 2;
  Executor& executor = dispatcher.executor();
  const auto exchange = [&](const TensorSpec& spec, const Tensor& sent, const Placements& target) {
    return executor.move_pieces(spec, {sent}, "the digests of replicas", target, Executor::Request::checking)[0];
  };
  const Tensor bounds =
      exchange({Tensor::meta(grid, DType::int64), mesh, extremes}, Tensor::of_integers(local, {own, ~own}), completed);
  if (bounds.at(0).to_int() == ~bounds.at(1).to_int()) return;

  // The other groups of replicas may have gone on, so the minority is found among this one alone.
  std::vector<std::string> axes;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (placements[axis].is_replicate()) axes.push_back(mesh.axes()[axis].name);
  }
  const Mesh group = mesh.sub_mesh(axes);
  const TensorSpec listed{Tensor::meta({group.size()}, DType::int64), group,
                          Placements(axes.size(), Placement::shard(0))};
  const std::vector<int64_t> digests =
      exchange(listed, Tensor::of_integers({1}, {own}), replicated(group)).to_integers();
  std::unordered_map<int64_t, size_t> versions;
  std::vector<std::vector<int>> groups;
  for (int index = 0; index < group.size(); ++index) {
    const auto [version, is_new] = versions.try_emplace(digests[index], groups.size());
    if (is_new) groups.emplace_back();
    groups[version->second].push_back(group.member(rank, index));
  }
  const Site site = executor.site();
  const std::vector<int> blamed = minority_ranks(groups);
  throw RunFailed({FailureKind::replica_mismatch, site.line, blamed,
                   fmt::format("replicas differ at {}:{}, on {}", site.file, site.line, describe_ranks(blamed))});
}

RankState& DTensor::state() const {
  const std::shared_ptr<RankState> alive = handle_ ? handle_->state.lock() : nullptr;
  if (!alive) refuse("the tensor is undefined, or its rank's function has returned");
  return *alive;
}

TensorSpec DTensor::spec() const { return state().dispatcher.held(handle_->ref).spec; }

Tensor DTensor::local(Site site) const {
  Dispatcher& dispatcher = state().dispatcher;
  dispatcher.begin(site, 0);
  return dispatcher.read(handle_->ref).pieces[0];
}

Tensor DTensor::full(Site site) const { return redistribute(replicated(spec().mesh), site).local(site); }

DTensor DTensor::redistribute(const Placements& placements, Site site) const {
  RankState& own = state();
  own.dispatcher.begin(site, 0);
  const TensorRef moved = own.dispatcher.redistribute(handle_->ref, placements);
  if (own.judge != nullptr) own.judge->moved(own.dispatcher, handle_->ref, moved);
  return own.wrap(moved);
}

const DTensor& DTensor::named(std::string name) const {
  state().dispatcher.held(handle_->ref).label = std::move(name);
  return *this;
}

DTensor::operator Value() const { return handle_ ? Value(handle_->ref) : Value(); }

int Rank::index() const { return state_.rank; }

const Mesh& Rank::mesh() const { return state_.dispatcher.executor().runtime().mesh; }

DTensor Rank::distribute(const Tensor& whole, const Mesh& on, const Placements& placements, Site site) {
  state_.dispatcher.begin(site, 0);
  if (!whole.defined() || whole.is_meta()) refuse("distribute: the tensor has no values");
  if (on.world_size() != mesh().world_size())
    refuse("distribute: the mesh {} is no part of {}", to_string(on), to_string(mesh()));
  const TensorSpec spec{Tensor::meta(whole.shape(), whole.dtype()), on, checked_placements(placements, whole, on)};
  state_.agree_on(spec, "distributes");
  state_.require_equal_replicas(whole, on, replicated(on));
  const Plan cut = plan_redistribution({spec.meta, on, replicated(on)}, spec.placements);
  return state_.adopt(spec, state_.dispatcher.executor().cohort()->redistribute_alone(cut, {whole})[0], site);
}

DTensor Rank::from_local(const Tensor& piece, const Mesh& on, const Placements& placements,
                         const std::optional<Shape>& shape, Site site) {
  state_.dispatcher.begin(site, 0);
  if (!piece.defined() || piece.is_meta()) refuse("from_local: the piece has no values");
  if (on.world_size() != mesh().world_size())
    refuse("from_local: the mesh {} is no part of {}", to_string(on), to_string(mesh()));
  const Placements checked = checked_placements(placements, piece, on);
  Shape even = piece.shape();
  for (int axis = 0; axis < on.ndim(); ++axis) {
    if (checked[axis].is_shard()) even[checked[axis].dim] *= on.size(axis);
  }
  const TensorSpec spec{Tensor::meta(shape.value_or(even), piece.dtype()), on, checked};
  state_.agree_on(spec, "brings a piece of");
  if (!is_piece_of(piece, spec, index())) refuse("from_local: {}", describe_misfit(piece, spec, index()));
  state_.require_equal_replicas(piece, on, checked);
  return state_.adopt(spec, piece, site);
}

DTensor Rank::call(std::string_view op, const Values& positional, const Keywords& keywords, Site site) {
  const Value result = state_.invoke(op, positional, keywords, site);
  if (result.is_list() || result.is_number())
    refuse("{} does not return one tensor; use {}", op, result.is_list() ? "call_many" : "call_number");
  return state_.wrap(result);
}

std::vector<DTensor> Rank::call_many(std::string_view op, const Values& positional, const Keywords& keywords,
                                     Site site) {
  const Value result = state_.invoke(op, positional, keywords, site);
  std::vector<DTensor> tensors;
  for (const Value& item : result.is_list() ? result.items() : Values{result}) tensors.push_back(state_.wrap(item));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) tensors[i].named(fmt::format("result {} from {}:{}", i, site.file, site.line));
  }
  return tensors;
}

Scalar Rank::call_number(std::string_view op, const Values& positional, const Keywords& keywords, Site site) {
  return state_.invoke(op, positional, keywords, site).number();
}

}  // namespace shardsim
