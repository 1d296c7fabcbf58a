#include "sim/verify/rule_trial.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "propagator/evaluate.hpp"
#include "sim/runtime/split.hpp"
#include "sim/verify/whole_call.hpp"

namespace shardsim {
namespace {

using Range = Domain::Range;

/// In elements over all ranks: what the trials of one call may take together, and what one may take.
constexpr double kWorkOfAllTrials = 0x1p20;
constexpr double kMostWork = 0x1p26;
constexpr double kWorkOfARank = 256;
constexpr int kFewestTrials = 2;
constexpr int kMostTrials = 18;

/// How the shards of an input share its range.
enum class Spread : uint8_t { one_high, one_low, windows, constants, some_zero, whole };
constexpr int kSpreads = 6;

/// The part of `range` between two fractions of it. For integers it holds at least one.
Range part_of(Range range, double from, double to, DType dtype) {
  const auto at = [&](double fraction) { return range.low * (1 - fraction) + range.high * fraction; };
  if (is_floating(dtype)) return {at(from), at(to)};
  const double low = std::max(std::min(std::floor(at(from)), std::ceil(range.high) - 1), std::ceil(range.low));
  return {low, std::max(low + 1, std::floor(at(to)))};
}

Range range_of_shard(Spread spread, Range range, bool stands_out, DType dtype, Random& random) {
  const double start = random.real(0, 1);
  switch (spread) {
    case Spread::one_high:
    case Spread::one_low:
      return stands_out == (spread == Spread::one_high) ? part_of(range, 0.75, 1, dtype)
                                                        : part_of(range, 0, 0.25, dtype);
    case Spread::windows:
      return part_of(range, 0.75 * start, 0.75 * start + 0.25, dtype);
    case Spread::constants:
      return part_of(range, start, start, dtype);
    case Spread::some_zero:
      return start < 0.5 && range.low <= 0 && range.high > 0 ? Range{0, 0} : range;
    case Spread::whole:
      break;
  }
  return range;
}

Tensor draw_value(const TensorSpec& spec, Range range, Spread spread, uint64_t key) {
  Placements cuts = spec.placements;
  std::replace_if(
      cuts.begin(), cuts.end(), [](const Placement& p) { return p.is_partial(); }, Placement::replicate());
  const TensorSpec cut{spec.meta, spec.mesh, cuts};
  std::vector<Layout> shards;
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    if (first_replica(cut, rank) != rank) continue;
    Layout layout = layout_of(spec.meta.shape(), spec.mesh, cuts, rank);
    if (element_count(local_shape(layout)) > 0) shards.push_back(std::move(layout));
  }
  const Tensor whole = Tensor::uninitialised(spec.meta.shape(), spec.meta.dtype());
  Random random(key);
  const uint64_t odd_one = random.bits();
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    const Domain domain{range_of_shard(spread, range, shard == odd_one % shards.size(), whole.dtype(), random)};
    put_piece(whole, shards[shard], generate_piece(whole.as_meta(), domain, key, shards[shard]));
  }
  return whole;
}

bool is_narrow(DType dtype) { return is_floating(dtype) && item_size(dtype) < 4; }

/// The call with float32 in the place of narrower floats; none if it has none, or the op needs them.
std::optional<Call> in_float32(const Registry& registry, Call call) {
  bool changed = false;
  for (int position = 0; position < std::ssize(call.arguments()); ++position) {
    if (call.value(position).kind() != Value::Kind::dtype || !is_narrow(call.value(position).dtype())) continue;
    call = call.with(position, DType::float32);
    changed = true;
  }
  Tensors metas = call.tensors();
  for (Tensor& meta : metas) {
    if (!is_narrow(meta.dtype())) continue;
    meta = Tensor::meta(meta.shape(), meta.strides(), DType::float32);
    changed = true;
  }
  if (!changed) return std::nullopt;
  call = call.with_tensors(std::move(metas));
  try {
    infer_outputs(registry, call);
  } catch (const Refusal&) {
    return std::nullopt;
  }
  return call;
}

/// One strategy on one call, to be run on any values.
class Trial {
 public:
  Trial(const Registry& registry, Call call, const Decision& decision, const Mesh& mesh)
      : registry_(registry), call_(std::move(call)), decision_(decision), outputs_(decision.outputs) {
    const Tensors metas = infer_outputs(registry, call_);
    for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].meta = metas.at(i);
    for (size_t slot = 0; slot < decision.inputs.size(); ++slot)
      inputs_.push_back({call_.tensors()[slot], mesh, decision.inputs[slot]});
    distinct_ = {{}, mesh, replicated(mesh)};
    for (const TensorSpec& spec : specs()) {
      for (int axis = 0; axis < mesh.ndim(); ++axis) {
        if (!spec.placements[axis].is_replicate()) distinct_.placements[axis] = Placement::partial();
      }
    }
  }

  const TensorSpec& input(size_t slot) const { return inputs_[slot]; }
  bool splits_anything() const { return has_partial(distinct_.placements); }

  double work() const {
    const Mesh& mesh = distinct_.mesh;
    double total = kWorkOfARank * mesh.world_size();
    for (const TensorSpec& spec : specs()) {
      auto elements = static_cast<double>(spec.meta.numel());
      for (int axis = 0; axis < mesh.ndim(); ++axis) {
        if (distinct_.placements[axis].is_partial() && !spec.placements[axis].is_shard()) elements *= mesh.size(axis);
      }
      total += elements;
    }
    return total;
  }

  std::optional<Failure> run(const Tensors& values, uint64_t key) const {
    std::vector<Tensors> pieces;
    std::vector<Assembled> inputs;
    Tensors wholes;
    for (size_t slot = 0; slot < values.size(); ++slot) {
      pieces.push_back(deal(values[slot], inputs_[slot], mix(key, slot)));
      inputs.push_back(has_partial(inputs_[slot].placements) ? assemble(inputs_[slot], pieces.back())
                                                             : Assembled{values[slot]});
      wholes.push_back(inputs.back().value);
    }
    std::vector<Sharded> results;
    std::optional<Failure> failure = run_ranks(pieces, results);
    if (!failure) failure = judge_step(whole_call(registry_, call_, inputs), results).failure;
    return failure && refutes(*failure, wholes) ? failure : std::nullopt;
  }

 private:
  std::vector<TensorSpec> specs() const {
    std::vector<TensorSpec> all = inputs_;
    std::copy_if(outputs_.begin(), outputs_.end(), std::back_inserter(all),
                 [](const TensorSpec& spec) { return spec.meta.defined(); });
    return all;
  }

  static Tensors deal(const Tensor& value, const TensorSpec& spec, uint64_t key) {
    const double zero_size = has_partial(spec.placements) ? size_of_zeros(Domain::exactly(value), value.dtype()) : 0;
    Tensors pieces;
    for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
      const int first = first_replica(spec, rank);
      pieces.push_back(first < rank ? Tensor(pieces[first])
                                    : sized_contribution(
                                          take_piece(value, layout_of(value.shape(), spec.mesh, spec.placements, rank)),
                                          spec, key, rank, zero_size));
    }
    return pieces;
  }

  std::optional<Failure> run_ranks(const std::vector<Tensors>& pieces, std::vector<Sharded>& results) const {
    const Mesh& mesh = distinct_.mesh;
    for (const TensorSpec& output : outputs_) results.push_back({output, Tensors(mesh.world_size())});
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      if (const int twin = first_replica(distinct_, rank); twin < rank) {
        for (Sharded& result : results) result.pieces[rank] = result.pieces[twin];
        continue;
      }
      Tensors own;
      for (const Tensors& slot : pieces) own.push_back(slot[rank]);
      try {
        const LocalCall local{call_.with_tensors(std::move(own)), call_, mesh, decision_.inputs, outputs_, rank};
        const Tensors outputs = evaluate_local(registry_, local, decision_.plain_kernel);
        for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) results[i].pieces[rank] = outputs[i];
      } catch (const Refusal& refusal) {
        return Failure{.ranks = {rank},
                       .message = fmt::format("the call fails on the pieces of rank {}: {}", rank, refusal.what())};
      }
    }
    return std::nullopt;
  }

  /// No rule promises anything for values that the call refuses, or on which it leaves the dtype's range.
  bool refutes(const Failure& failure, const Tensors& values) const {
    if (failure.cause == FailureCause::overflow) return false;
    try {
      const Tensors wanted = evaluate(registry_, call_.with_tensors(values));
      if (!failure.wrong) return true;
      const auto is_finite_at = [&](int64_t position) {
        return std::all_of(wanted.begin(), wanted.end(), [&](const Tensor& want) {
          return !want.defined() || !is_floating(want.dtype()) || want.shape() != failure.wrong->spec.meta.shape() ||
                 std::isfinite(want.at(position).to_double());
        });
      };
      return std::any_of(failure.wrong->positions.begin(), failure.wrong->positions.end(), is_finite_at);
    } catch (const Refusal&) {
      return false;
    }
  }

  const Registry& registry_;
  Call call_;
  const Decision& decision_;
  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  /// Its replicas are the ranks that compute the same.
  TensorSpec distinct_;
};

StepVerdict refuted(Failure failure, const std::string& how, const Tensors& values) {
  constexpr size_t kInputsShown = 4;
  constexpr int64_t kValuesShown = 16;
  failure.kind = FailureKind::wrong_result;
  failure.message = fmt::format("the rule is wrong, though this run hides it: {}, {}", how, failure.message);
  for (size_t slot = 0; slot < std::min(values.size(), kInputsShown); ++slot)
    failure.details.emplace_back("tried on", format_values(values[slot], kValuesShown));
  return {std::move(failure)};
}

}  // namespace

std::optional<Range> range_of(const Tensor& tensor) {
  if (is_complex(tensor.dtype()) || tensor.numel() == 0) return std::nullopt;
  const std::vector<double> values = tensor.to_doubles();
  // Past this size a double no longer tells one integer from the next.
  const double limit = is_floating(tensor.dtype()) ? highest_value(DType::float64) : 0x1p52;
  if (!std::all_of(values.begin(), values.end(), [&](double value) { return std::abs(value) <= limit; }))
    return std::nullopt;
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  return *low == *high ? std::nullopt : std::optional(Range{*low, *high + (is_floating(tensor.dtype()) ? 0 : 1)});
}

StepVerdict try_strategy(const Registry& registry, const Call& call, const Decision& decision,
                         const std::vector<TrialInput>& inputs, uint64_t key) {
  const auto placed = std::find_if(decision.outputs.begin(), decision.outputs.end(),
                                   [](const TensorSpec& spec) { return spec.meta.defined(); });
  if (placed == decision.outputs.end() || call.op().data_dependent_shape) return {};
  const std::optional<Call> wide = in_float32(registry, call.as_meta());
  const bool varies = std::any_of(inputs.begin(), inputs.end(), [](const TrialInput& input) { return input.range; });
  if (!wide && !varies) return {};
  const Trial trial(registry, wide.value_or(call.as_meta()), decision, placed->mesh);
  if (!trial.splits_anything()) return {};
  if (trial.work() > kMostWork)
    return {.unchecked = fmt::format("{} is too large for its rule to be tried on other values", call.op().name)};

  Tensors values;
  for (const TrialInput& input : inputs) values.push_back(input.value.to(trial.input(values.size()).meta.dtype()));
  if (wide) {
    if (std::optional<Failure> failure = trial.run(values, key))
      return refuted(std::move(*failure), "in float32", values);
  }
  const int trials = std::clamp(static_cast<int>(kWorkOfAllTrials / trial.work()), kFewestTrials, kMostTrials);
  for (int index = 0; varies && index < trials; ++index) {
    key = mix(key, index);
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (!inputs[slot].range) continue;
      // First all inputs alike, then each in a way of its own.
      const auto spread = static_cast<Spread>((index < kSpreads ? index : mix(~key, slot)) % kSpreads);
      values[slot] = draw_value(trial.input(slot), *inputs[slot].range, spread, mix(key, slot));
    }
    if (std::optional<Failure> failure = trial.run(values, ~key))
      return refuted(std::move(*failure), "on other values from the same ranges", values);
  }
  return {};
}

}  // namespace shardsim
