#include "sim/checker/trial.hpp"

#include <algorithm>
#include <cmath>

#include "propagator/evaluate.hpp"
#include "propagator/tracer.hpp"
#include "sim/verify/compare.hpp"

namespace shardsim {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 24;
constexpr uint64_t kRandomKey = 0x5eed;

std::vector<std::string> argument_names(const Call& call) {
  std::vector<std::string> names;
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    const Parameter& parameter = call.op().schema.arguments[position];
    const size_t count = call.slots(static_cast<int>(position)).size();
    for (size_t item = 0; item < count; ++item) {
      names.push_back(parameter.list ? fmt::format("{}_{}", parameter.name, item) : parameter.name);
    }
  }
  return names;
}

int64_t elements_of(const Tensors& tensors) {
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.defined() ? std::min(tensor.numel(), kMostElements + 1) : 0;
  return total;
}

void check_size(int64_t elements) {
  if (elements <= kMostElements) return;
  throw LimitExceeded(
      fmt::format("a checked call may hold {} elements over all ranks; use smaller shapes or meshes", kMostElements));
}

std::string element_text(const Tensor& tensor, int64_t position) {
  return format_values(Tensor::full({}, tensor.at(position), tensor.dtype()));
}

bool has_infinity(const Tensor& tensor) {
  const std::vector<double> elements = tensor.to_doubles();
  return std::any_of(elements.begin(), elements.end(), [](double element) { return std::isinf(element); });
}

/// Running out of range on the way to a finite result shows the dtype's limits, not the rule's.
bool overflowed(const Tensors& pieces, const Placements& placements, const Difference& difference) {
  const bool product = std::any_of(placements.begin(), placements.end(),
                                   [](const Placement& placement) { return placement.is_partial(Reduction::product); });
  if (product && !std::isfinite(difference.got.to_double())) {
    // Factors may overflow before the zero among them is reached, within a rank or between ranks.
    if (difference.want.to_double() == 0 || std::all_of(pieces.begin(), pieces.end(), all_finite)) return true;
  }
  return has_partial(placements) && (product || pieces[0].dtype() == DType::float16) &&
         std::any_of(pieces.begin(), pieces.end(), has_infinity);
}

/// Makes replicas that differ only in the signs of zeros the same.
Tensors ignoring_signed_zeros(const TensorSpec& spec, Tensors pieces) {
  for (size_t rank = 0; rank < pieces.size(); ++rank) {
    const Tensor& first = pieces[static_cast<size_t>(first_replica(spec, static_cast<int>(rank)))];
    if (first.shape() == pieces[rank].shape() && first.to_doubles() == pieces[rank].to_doubles()) pieces[rank] = first;
  }
  return pieces;
}

}  // namespace

Example completed(Example example) {
  const size_t slots = example.call.tensors().size();
  check_size(elements_of(example.call.tensors()));
  example.call = example.call.as_meta().with_random_key(kRandomKey);
  example.domains.resize(slots);
  if (example.names.size() != slots) example.names = argument_names(example.call);
  return example;
}

Tensors output_metas(const Registry& registry, const Example& example) {
  try {
    return infer_outputs(registry, example.call);
  } catch (const DataDependent&) {
    Tensors outputs = evaluate(registry, example.call.with_tensors(draw_values(example, {}, 0)));
    for (Tensor& output : outputs) {
      if (output.defined()) output = output.as_meta();
    }
    return outputs;
  }
}

Example runnable(const Registry& registry, const Example& example) {
  Example complete = completed(example);
  try {
    output_metas(registry, complete);
  } catch (const Refusal& refusal) {
    reject("the call cannot run: {}", refusal.what());
  }
  return complete;
}

Inputs draw_inputs(const Case& tested, uint64_t key) {
  const Example& example = tested.example;
  Inputs inputs;
  for (Tensor& value : draw_values(example, tested.outputs, key)) {
    const size_t slot = inputs.size();
    const Placements& placements = tested.strategy.inputs[slot];
    inputs.push_back(draw_terms(value, tested.mesh, placements, bounds_of(example, slot, tested.outputs),
                                mix(~key, hash_text(example.names[slot]))));
  }
  return inputs;
}

Trial::Trial(const Registry& registry, const Case& tested, const Inputs& inputs) : registry_(registry), case_(tested) {
  Tensors values;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const TensorSpec spec{tested.example.call.tensors()[slot], tested.mesh, tested.strategy.inputs[slot]};
    pieces_.push_back(deal_pieces(inputs[slot], spec.mesh, spec.placements));
    assembled_.push_back(has_partial(spec.placements) ? assemble(spec, pieces_.back()) : Assembled{inputs[slot][0]});
    values.push_back(assembled_.back().value);
    if (admits(inputs, slot)) continue;
    excuse_ = fmt::format("{} cannot be split so and keep its values", tested.example.names[slot]);
    return;
  }
  whole_call_ = tested.example.call.with_tensors(std::move(values));
  try {
    want_ = evaluate(registry, whole_call_);
  } catch (const Refusal& refusal) {
    excuse_ = fmt::format("the unsharded call is refused ({})", refusal.what());
  }
  if (!std::all_of(want_.begin(), want_.end(), all_finite)) excuse_ = "the unsharded result is not finite";
}

bool Trial::admits(const Inputs& inputs, size_t slot) const {
  const Example& example = case_.example;
  const Tensor& value = assembled_[slot].value;
  if (!all_finite(value) || !in_domain(value, example.domains[slot])) return false;
  for (size_t earlier = 0; earlier < slot; ++earlier) {
    if (example.names[earlier] != example.names[slot]) continue;
    if (assembled_[earlier].value.to_doubles() != value.to_doubles()) return false;
  }
  const Bounds bounds = bounds_of(example, slot, case_.outputs);
  const Domain castable = Domain::between(bounds.low, bounds.high + 1);
  const auto casts = [&](const Tensor& term) { return in_domain(term, castable); };
  return !bounds.narrowed || (casts(value) && std::all_of(inputs[slot].begin(), inputs[slot].end(), casts));
}

Counterexample Trial::failing(FailureKind kind, std::string message) const {
  Counterexample found{.call = case_.example.call, .mesh = case_.mesh, .kind = kind, .message = std::move(message)};
  for (size_t slot = 0; slot < pieces_.size(); ++slot) {
    found.inputs.push_back(
        {case_.example.names[slot], case_.strategy.inputs[slot], pieces_[slot], assembled_[slot].value});
  }
  return found;
}

std::optional<Counterexample> Trial::run_ranks(const std::vector<Placements>& output_placements) {
  std::vector<TensorSpec> specs;
  auto placements = output_placements.begin();
  for (const Tensor& want : want_) {
    const bool placed = want.defined() && placements != output_placements.end();
    specs.push_back({placed ? want.as_meta() : Tensor(), case_.mesh, placed ? *placements++ : replicated(case_.mesh)});
  }
  results_.assign(want_.size(), {});
  for (int rank = 0; rank < case_.mesh.size(); ++rank) {
    Tensors own;
    for (const Tensors& pieces : pieces_) own.push_back(pieces[static_cast<size_t>(rank)]);
    const LocalCall local{
        whole_call_.with_tensors(std::move(own)), case_.example.call, case_.mesh, case_.strategy.inputs, specs, rank};
    try {
      const Tensors outputs = evaluate_local(registry_, local, case_.plain_kernel);
      if (outputs.size() != want_.size()) refuse("it gives {} results, not {}", outputs.size(), want_.size());
      for (size_t output = 0; output < outputs.size(); ++output) {
        if (want_[output].defined() && !outputs[output].defined()) refuse("result {} is None", output);
        results_[output].push_back(outputs[output]);
      }
    } catch (const Refusal& refusal) {
      return failing(FailureKind::refused, fmt::format("the call fails on rank {}: {}", rank, refusal.what()));
    }
  }
  return std::nullopt;
}

std::optional<Counterexample> Trial::judge(size_t output, const Placements& placements) const {
  const Tensor& want = want_[output];
  const TensorSpec spec{want.as_meta(), case_.mesh, placements};
  const Tensors& pieces = results_[output];
  const auto wrong = [&](FailureKind kind, std::string message, Tensor value) {
    Counterexample found = failing(kind, std::move(message));
    found.output = static_cast<int>(output);
    found.got = {want_.size() == 1 ? "result" : fmt::format("result {}", output), placements, pieces, std::move(value)};
    found.want = want;
    return found;
  };

  std::optional<Failure> misfit = check_pieces(spec, pieces);
  if (misfit && misfit->kind == FailureKind::replica_mismatch && case_.plain_kernel) {
    misfit = check_pieces(spec, ignoring_signed_zeros(spec, pieces));
  }
  if (misfit) return wrong(misfit->kind, misfit->message, {});

  const Assembled got = assemble(spec, pieces);
  const auto difference = compare_output(registry_, whole_call_, assembled_, static_cast<int>(output), got, want);
  if (!difference || overflowed(pieces, placements, *difference)) return std::nullopt;
  const std::string where =
      want.ndim() == 0 ? "the result" : "element " + to_string(unravel(difference->positions[0], want.shape()));
  return wrong(FailureKind::wrong_result,
               fmt::format("{} is {}, but should be {}", where, element_text(got.value, difference->positions[0]),
                           element_text(want, difference->positions[0])),
               got.value);
}

std::optional<Counterexample> Trial::run() {
  if (case_.run_program) {
    Counterexample found = failing(FailureKind::wrong_result, "");
    return case_.run_program(found) ? std::optional(std::move(found)) : std::nullopt;
  }
  std::optional<Counterexample> found = run_ranks(case_.strategy.outputs);
  auto placements = case_.strategy.outputs.begin();
  for (size_t output = 0; !found && output < want_.size() && placements != case_.strategy.outputs.end(); ++output) {
    if (want_[output].defined()) found = judge(output, *placements++);
  }
  return found;
}

SearchResult search(const Registry& registry, const Case& tested, uint64_t key, int trials) {
  constexpr int64_t kFewestTrials = 3;
  constexpr int kDrawsForEachTrial = 4;
  constexpr int kSpareDraws = 16;
  const int64_t elements =
      (elements_of(tested.example.call.tensors()) + elements_of(tested.outputs) + 1) * tested.mesh.size();
  check_size(elements);
  const int64_t wanted = std::min<int64_t>(trials, std::max(kFewestTrials, kMostElements / 4 / elements));

  SearchResult result;
  for (int draw = 0; result.judged < wanted && draw < wanted * kDrawsForEachTrial + kSpareDraws; ++draw) {
    Inputs inputs = draw_inputs(tested, mix(key, static_cast<uint64_t>(draw)));
    Trial trial(registry, tested, inputs);
    if (!trial.excuse().empty()) {
      result.excuse = trial.excuse();
      continue;
    }
    ++result.judged;
    if (std::optional<Counterexample> found = trial.run()) {
      result.refutation = Refutation{tested, std::move(inputs), std::move(*found)};
      break;
    }
  }
  return result;
}

ShardSizes shard_sizes(const Case& tested) {
  ShardSizes sizes;
  const auto include = [&](const Tensors& tensors, const std::vector<Placements>& lists) {
    auto placements = lists.begin();
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined() || placements == lists.end()) continue;
      for (const Placement& placement : *placements) {
        if (!placement.is_shard() || placement.dim < 0 || placement.dim >= tensor.ndim()) continue;
        const SizeBounds bounds =
            local_size_bounds(tensor.size(placement.dim), placement.dim, tested.mesh, *placements);
        sizes.unequal = sizes.unequal || bounds.smallest != bounds.largest;
        sizes.empty = sizes.empty || bounds.smallest == 0;
      }
      ++placements;
    }
  };
  include(tested.example.call.tensors(), tested.strategy.inputs);
  include(tested.outputs, tested.strategy.outputs);
  return sizes;
}

}  // namespace shardsim
