#include "sim/runtime/executor.hpp"

#include <algorithm>
#include <numeric>

#include "propagator/evaluate.hpp"
#include "sim/runtime/local_shape.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// What all ranks' pieces and the judge's copy take together.
int64_t footprint(const TensorSpec& spec, bool shares_memory, bool replicas_share_memory) {
  constexpr double kBytesOfAHandle = 200;
  double copies = replicas_share_memory ? 1 : spec.mesh.copies();
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    const Placement& placement = spec.placements[axis];
    if (placement.is_partial() || (placement.is_replicate() && !replicas_share_memory)) copies *= spec.mesh.size(axis);
  }
  const double elements =
      shares_memory && !repeats_elements(spec.meta) ? 0 : static_cast<double>(spec.meta.bytes()) * (copies + 1);
  // Capped so that sums of footprints cannot overflow.
  return static_cast<int64_t>(std::min(elements + kBytesOfAHandle * spec.mesh.world_size(), 0x1p50));
}

/// As `clone` does, a copy keeps the order of dims in memory but no gaps and no overlaps.
Tensor copy_meta(const Tensor& meta) {
  if (meta.is_contiguous()) return meta;
  if (repeats_elements(meta)) return meta.clone();
  Shape order(meta.shape().size());
  std::iota(order.begin(), order.end(), int64_t{0});
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return meta.strides()[a] > meta.strides()[b]; });
  Shape inverse(order.size());
  for (size_t d = 0; d < order.size(); ++d) inverse[order[d]] = static_cast<int64_t>(d);
  return meta.permute(order).clone().permute(inverse);
}

std::string describe_collectives(const Plan& plan) {
  std::string text;
  for (const PlanStep& step : plan.steps) {
    if (step.cost.traffic > 0) text += (text.empty() ? "" : " and ") + describe(step, plan.source.mesh);
  }
  return text;
}

/// For each rank of a cohort, the position of the first one that would compute the very same thing.
std::vector<size_t> find_twins(const std::vector<int>& ranks, const Mesh& mesh, const Decision& decision,
                               const std::vector<const Tensors*>& inputs) {
  std::vector<int> distinguishing_axes;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (std::any_of(decision.inputs.begin(), decision.inputs.end(),
                    [&](const Placements& p) { return !p[axis].is_replicate(); }) ||
        std::any_of(decision.outputs.begin(), decision.outputs.end(),
                    [&](const TensorSpec& s) { return s.meta.defined() && !s.placements[axis].is_replicate(); })) {
      distinguishing_axes.push_back(axis);
    }
  }
  std::vector<size_t> twins(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    int first = 0;
    for (const int axis : distinguishing_axes) first += mesh.coordinate(ranks[i], axis) * mesh.stride(axis);
    const auto found = static_cast<size_t>(std::lower_bound(ranks.begin(), ranks.end(), first) - ranks.begin());
    const auto same_piece = [&](const Tensors* pieces) {
      const Tensor& a = (*pieces)[i];
      const Tensor& b = (*pieces)[found];
      return a.data() == b.data() && a.strides() == b.strides() && a.shape() == b.shape();
    };
    twins[i] = ranks[found] == first && std::all_of(inputs.begin(), inputs.end(), same_piece) ? found : i;
  }
  return twins;
}

}  // namespace

Executor::Executor(Runtime& runtime, Cohort* cohort) : runtime_(runtime), cohort_(cohort) {
  if (runtime.records_steps) ledger_->released.emplace();
}

void Executor::set_site(Site site) {
  site_ = site;
  site_plans_.clear();
  if (runtime_.observer != nullptr && cohort_ != nullptr) runtime_.observer->reached(cohort_->ranks(), site);
}

uint64_t Executor::site_hash() const { return mix(hash_text(site_.file), static_cast<uint64_t>(site_.line)); }

std::string Executor::describe_site() const {
  return *site_.file == '\0' ? fmt::format("line {}", site_.line) : fmt::format("{}:{}", site_.file, site_.line);
}

Executor::Ptr Executor::make_tensor(TensorSpec spec, bool shares_memory) {
  const int64_t bytes = runtime_.measure_memory ? runtime_.measure_memory(spec, shares_memory)
                                                : footprint(spec, shares_memory, runtime_.replicas_share_memory);
  if (runtime_.check_memory) runtime_.check_memory(ledger_->live_bytes + bytes);
  auto tensor = std::make_shared<DistributedTensor>();
  tensor->id = next_id_++;
  tensor->spec = std::move(spec);
  tensor->ledger = ledger_;
  tensor->charged_bytes = bytes;
  ledger_->live_bytes += bytes;
  ledger_->peak_bytes = std::max(ledger_->peak_bytes, ledger_->live_bytes);
  return tensor;
}

std::shared_ptr<const Plan> Executor::plan(const TensorSpec& spec, const Placements& target) {
  const uint64_t key = mix(hash_spec(spec), hash_placements(target));
  for (auto [known, end] = runtime_.plans.equal_range(key); known != end; ++known) {
    if (known->second->source == spec && known->second->target == target) return known->second;
  }
  return runtime_.plans
      .emplace(key,
               std::make_shared<const Plan>(plan_redistribution(spec, target, runtime_.propagator.options().planner)))
      ->second;
}

Tensors Executor::run_plan(const std::shared_ptr<const Plan>& plan, Tensors pieces, const std::string& label,
                           Request request) {
  if (!counting_) request = Request::checking;
  const TensorSpec& spec = plan->source;
  const std::string_view name = label.empty() ? std::string_view("a temporary") : label;
  if (runtime_.strict &&
      (request == Request::implicit || (request == Request::bookkeeping && plan->cost.traffic > 0))) {
    refuse("{} ({}) would have to be redistributed to {}, and strict mode allows only what the program spells out",
           name, to_string(spec), to_string(plan->target));
  }
  if (plan->cost.traffic == 0)
    return cohort_ != nullptr ? cohort_->redistribute_alone(*plan, std::move(pieces)) : pieces;

  if (cohort_ != nullptr) {
    const Mesh& group = group_of(spec.mesh);
    const int64_t sequence = ++sequences_[group.hash()];
    if (runtime_.observer != nullptr) runtime_.observer->entered(cohort_->ranks(), site_, sequence, name, *plan);
    uint64_t signature = site_hash();
    for (const uint64_t part :
         {static_cast<uint64_t>(sequence), hash_text(label), hash_spec(spec), hash_placements(plan->target)})
      signature = mix(signature, part);
    const auto describe = [&] {
      return fmt::format("enters {} of {} ({} to {}), its collective {}, at {}", describe_collectives(*plan), name,
                         to_string(spec), to_string(plan->target), sequence, describe_site());
    };
    pieces = cohort_->redistribute({group, signature, site_.line, describe, request != Request::checking}, *plan,
                                   std::move(pieces));
  }
  if (request == Request::checking) return pieces;
  total_cost_ += plan->cost;
  site_plans_.push_back(plan);
  return pieces;
}

Tensors Executor::move_pieces(const TensorSpec& spec, Tensors pieces, const std::string& label,
                              const Placements& target, Request request) {
  return spec.placements == target ? pieces : run_plan(plan(spec, target), std::move(pieces), label, request);
}

Executor::Ptr Executor::redistribute(const DistributedTensor& tensor, const Placements& target, Request request) {
  Ptr moved = make_tensor({copy_meta(tensor.spec.meta), tensor.spec.mesh, target});
  moved->label = tensor.label;
  moved->holds_extremes = tensor.base().holds_extremes || pads_with_extremes(tensor.spec.placements, target);
  const std::shared_ptr<const Plan> chosen = tensor.spec.placements == target ? nullptr : plan(tensor.spec, target);
  moved->pieces = chosen ? run_plan(chosen, tensor.pieces, tensor.label, request) : tensor.pieces;
  if (records_steps())
    record({.kind = Step::Kind::move, .inputs = {tensor.id}, .outputs = {snapshot_of(*moved)}, .plan = chosen});
  return moved;
}

void Executor::agree(const Mesh& mesh, uint64_t hash, FunctionRef<std::string()> describe) {
  const auto describe_here = [&] { return fmt::format("{} at {}", describe(), describe_site()); };
  if (cohort_ != nullptr)
    cohort_->agree({group_of(mesh), mix(mix(site_hash(), mesh.hash()), hash), site_.line, describe_here});
}

std::vector<Tensors> Executor::run_local(const Call& call, const Mesh& mesh, const Decision& decision,
                                         const std::vector<const Tensors*>& inputs) {
  std::vector<Tensors> outputs(decision.outputs.size());
  if (cohort_ == nullptr) return outputs;
  const std::vector<int>& ranks = cohort_->ranks();
  // A user's kernel runs on every rank and on this thread: it may be neither deterministic nor thread-safe.
  const bool built_in = call.op().built_in;
  const std::vector<size_t> twins =
      built_in && ranks.size() > 1 ? find_twins(ranks, mesh, decision, inputs) : std::vector<size_t>();
  int64_t elements = 0;
  if (built_in && !call.op().is_view) {
    for (const Tensor& input : call.tensors()) elements += input.numel();
    for (const TensorSpec& output : decision.outputs) elements += output.meta.defined() ? output.meta.numel() : 0;
  }

  for (Tensors& pieces : outputs) pieces.resize(ranks.size());
  std::vector<std::string> refusals(ranks.size());
  const auto run_rank = [&](int64_t i) {
    if (!twins.empty() && std::cmp_not_equal(twins[i], i)) return;
    Tensors pieces(inputs.size());
    for (size_t slot = 0; slot < inputs.size(); ++slot) pieces[slot] = (*inputs[slot])[i];
    try {
      const LocalCall local{
          call.with_tensors(std::move(pieces)), call, mesh, decision.inputs, decision.outputs, ranks[i]};
      Tensors results = evaluate_local(runtime_.propagator.registry(), local, decision.plain_kernel);
      if (results.size() != outputs.size())
        refuse("{}: it gave {} results, not {}", call.op().name, results.size(), outputs.size());
      for (size_t output = 0; output < outputs.size(); ++output) outputs[output][i] = std::move(results[output]);
    } catch (const Refusal& refusal) {
      refusals[i] = refusal.what();
    }
  };
  cohort_->off_fiber([&] { parallel_for(std::ssize(ranks), elements, run_rank); });

  Failure failure{.kind = FailureKind::refused, .line = site_.line};
  for (size_t i = 0; i < ranks.size(); ++i) {
    const size_t twin = twins.empty() ? i : twins[i];
    for (Tensors& pieces : outputs) pieces[i] = pieces[twin];
    if (refusals[twin].empty()) continue;
    if (failure.ranks.empty()) failure.message = refusals[twin];
    failure.ranks.push_back(ranks[i]);
  }
  if (!failure.ranks.empty()) throw RunFailed(std::move(failure));
  return outputs;
}

void Executor::check_local_shapes(const DistributedTensor& tensor) const {
  Failure failure{.kind = FailureKind::wrong_result, .line = site_.line};
  for (size_t i = 0; i < tensor.pieces.size(); ++i) {
    const Tensor& piece = tensor.pieces[i];
    const int rank = cohort_->ranks()[i];
    if (is_piece_of(piece, tensor.spec, rank)) continue;
    if (failure.ranks.empty()) failure.message = describe_misfit(piece, tensor.spec, rank);
    failure.ranks.push_back(rank);
  }
  if (!failure.ranks.empty()) throw RunFailed(std::move(failure));
}

void Executor::record(Step step) {
  if (records_steps()) steps_.push_back(std::move(step));
}

void Executor::record_output(const DistributedTensor* output) {
  if (records_steps()) steps_.back().outputs.push_back(output != nullptr ? snapshot_of(*output) : Snapshot());
}

}  // namespace shardsim
