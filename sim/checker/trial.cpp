#include "sim/checker/trial.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "propagator/evaluate.hpp"
#include "propagator/tracer.hpp"
#include "sim/verify/compare.hpp"

namespace shardsim {
namespace {

bool has_infinity(const Tensor& tensor) {
  const std::vector<double> elements = as_real(tensor).to_doubles();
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

/// Whether a user's kernel takes these shapes, and so may have raised where a built-in one would overflow.
bool may_raise_for_size(const Registry& registry, const Call& call) {
  const Op& op = call.op().base_or_self();
  if (op.built_in || !op.kernel) return false;
  try {
    infer_outputs(registry, call);
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

/// Makes replicas that differ only in the signs of zeros the same.
Tensors ignoring_signed_zeros(const TensorSpec& spec, Tensors pieces) {
  for (size_t rank = 0; rank < pieces.size(); ++rank) {
    const Tensor& first = pieces[static_cast<size_t>(first_replica(spec, static_cast<int>(rank)))];
    if (first.shape() == pieces[rank].shape() && same_values(first, pieces[rank])) pieces[rank] = first;
  }
  return pieces;
}

/// `want.as_meta()`, which the case usually has already.
Tensor meta_of(const Tensor& want, const Case& tested, size_t output) {
  if (output >= tested.outputs.size()) return want.as_meta();
  const Tensor& known = tested.outputs[output];
  const bool fits = known.defined() && known.is_meta() && known.dtype() == want.dtype() &&
                    known.shape() == want.shape() && known.strides() == want.strides();
  return fits ? known : want.as_meta();
}

/// Whether a rank's result follows from its pieces alone.
bool is_pure_kernel(const Op& op) {
  return op.built_in && op.base == nullptr && op.kernel && !op.local_step && !op.localize && !op.random;
}

/// The first rank that holds the same piece of every input as `rank`.
int first_twin(const Case& tested, int rank) {
  const std::vector<Placements>& inputs = tested.strategy.inputs;
  int first = rank;
  for (int axis = 0; axis < tested.mesh.ndim(); ++axis) {
    const auto replicates = [&](const Placements& list) { return list[static_cast<size_t>(axis)].is_replicate(); };
    if (std::all_of(inputs.begin(), inputs.end(), replicates)) first = tested.mesh.peer(first, axis, 0);
  }
  return first;
}

}  // namespace

Trial::Trial(const Registry& registry, const Case& tested, const Inputs& inputs, Draw* draw)
    : registry_(registry), case_(tested) {
  Tensors values;
  values.reserve(inputs.size());
  pieces_.reserve(inputs.size());
  assembled_.reserve(inputs.size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Placements& placements = tested.strategy.inputs[slot];
    pieces_.push_back(deal_pieces(inputs[slot], tested.mesh, placements));
    assembled_.push_back(has_partial(placements)
                             ? assemble({tested.example.call.tensors()[slot], tested.mesh, placements}, pieces_.back())
                             : Assembled{inputs[slot][0]});
    values.push_back(assembled_.back().value);
    if (admits(inputs, slot)) continue;
    excuse_ = fmt::format("{} cannot be split so and keep its values", tested.example.names[slot]);
    return;
  }
  // Terms need not add up to the value that they were split from.
  const bool is_as_drawn = draw != nullptr && std::equal(values.begin(), values.end(), draw->values.begin(), identical);
  whole_call_ = tested.example.call.with_tensors(std::move(values));
  try {
    want_ = is_as_drawn && draw->want ? *draw->want : evaluate(registry, whole_call_);
    if (is_as_drawn && !draw->want) draw->want = want_;
  } catch (const Refusal& refusal) {
    excuse_ = fmt::format("the unsharded call is refused ({})", refusal.what());
  }
  if (std::all_of(want_.begin(), want_.end(), all_finite)) return;
  const auto says_something = [&](const Tensor& want) {
    if (!want.defined() || !is_floating(real_dtype(want.dtype()))) return false;
    const std::vector<double> values = as_real(want).to_doubles();
    return std::any_of(values.begin(), values.end(), [&](double value) { return counts(value); });
  };
  if (!tested.constants || std::none_of(want_.begin(), want_.end(), says_something)) {
    excuse_ = "the unsharded result is not finite";
  }
}

bool Trial::counts(double wanted) const {
  return std::isfinite(wanted) || (std::isinf(wanted) && case_.constants && case_.constants->infinite);
}

/// `got`, but `want` in the elements that say nothing.
Tensor Trial::where_it_counts(const Tensor& got, const Tensor& want) const {
  if (all_finite(want)) return got;
  if (is_complex(want.dtype())) return as_complex(where_it_counts(as_real(got), as_real(want)));
  std::vector<double> values = got.to_doubles();
  const std::vector<double> wanted = want.to_doubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] = counts(wanted[i]) ? values[i] : wanted[i];
  return Tensor::of(got.shape(), values, got.dtype());
}

bool Trial::admits(const Inputs& inputs, size_t slot) const {
  const Example& example = case_.example;
  const Tensor& value = assembled_[slot].value;
  const bool given = case_.constants && example.domains[slot].values.defined();
  if (!(given || all_finite(value)) || !in_domain(value, example.domains[slot])) return false;
  for (size_t earlier = 0; earlier < slot; ++earlier) {
    if (example.names[earlier] != example.names[slot]) continue;
    if (!same_values(assembled_[earlier].value, value)) return false;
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
  const bool is_pure = is_pure_kernel(whole_call_.op());
  std::vector<TensorSpec> specs;
  auto placements = output_placements.begin();
  for (size_t output = 0; !is_pure && output < want_.size(); ++output) {
    const bool placed = want_[output].defined() && placements != output_placements.end();
    specs.push_back({placed ? meta_of(want_[output], case_, output) : Tensor(), case_.mesh,
                     placed ? *placements++ : replicated(case_.mesh)});
  }
  results_.assign(want_.size(), {});
  if (!is_pure) output_placements_ = output_placements;
  second_opinion_.reset();
  for (Tensors& results : results_) results.reserve(static_cast<size_t>(case_.mesh.size()));
  // As in a scenario, replicas with the same inputs share one run of a built-in kernel.
  const bool shares_runs = !wide_case_ && is_pure;
  LocalCall local{whole_call_, case_.example.call, case_.mesh, case_.strategy.inputs, specs, 0};
  for (int rank = 0; rank < case_.mesh.size(); ++rank) {
    if (const int twin = shares_runs ? first_twin(case_, rank) : rank; twin < rank) {
      for (Tensors& results : results_) results.push_back(results[static_cast<size_t>(twin)]);
      continue;
    }
    for (size_t slot = 0; slot < pieces_.size(); ++slot) local.call.set_tensor(slot, pieces_[slot][rank]);
    local.rank = rank;
    try {
      Tensors outputs = watched([&] { return evaluate_local(registry_, local, case_.plain_kernel); }, local.call, rank);
      if (outputs.size() != want_.size()) refuse("it gives {} results, not {}", outputs.size(), want_.size());
      for (size_t output = 0; output < outputs.size(); ++output) {
        if (want_[output].defined() && !outputs[output].defined()) refuse("result {} is None", output);
        results_[output].push_back(std::move(outputs[output]));
      }
    } catch (const Refusal& refusal) {
      if (!wide_case_ && may_raise_for_size(registry_, local.call) && is_far_from_one()) {
        excuse_ = "a rank's kernel raises on values far from one";
        results_.clear();
        return std::nullopt;
      }
      return failing(FailureKind::refused, fmt::format("the call fails on rank {}: {}", rank, refusal.what()));
    }
  }
  return std::nullopt;
}

std::optional<Counterexample> Trial::judge(size_t output, const Placements& placements) const {
  if (results_.empty()) return std::nullopt;
  std::optional<Counterexample> found = judge_in_own_dtypes(output, placements);
  if (!case_.constants) return found;
  const DType dtype = want_[output].dtype();
  const bool may_hide = is_floating(dtype) && item_size(dtype) < 4 && has_partial(placements);
  const bool has_wrong_shapes = found && found->kind == FailureKind::wrong_result && !found->got.value.defined();
  if (found ? has_wrong_shapes || !needs_second_opinion(output) : !may_hide) return found;

  const Trial* wide = in_float64();
  if (wide == nullptr) return is_far_from_one() && !is_all_finite(output) ? std::nullopt : found;
  const std::optional<Counterexample> confirmed = wide->judge_in_own_dtypes(output, placements);
  return confirmed && found ? found : confirmed;
}

std::optional<Counterexample> Trial::judge_in_own_dtypes(size_t output, const Placements& placements) const {
  const Tensor& want = want_[output];
  const TensorSpec spec{meta_of(want, case_, output), case_.mesh, placements};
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
  if (misfit && misfit->kind == FailureKind::replica_mismatch && (range_flags_ != 0 || cast_out_of_range_)) return {};
  if (misfit) return wrong(misfit->kind, misfit->message, {});

  const Assembled got = assemble(spec, pieces);
  if (identical(got.value, want)) return std::nullopt;
  const Assembled judged{where_it_counts(got.value, want), got.magnitude, got.was_pending};
  auto difference = compare_output(registry_, whole_call_, assembled_, static_cast<int>(output), judged, want);
  if (!difference || overflowed(pieces, placements, *difference)) return std::nullopt;
  std::vector<int64_t>& positions = difference->positions;
  if (wide_case_) excuse_range_errors(positions, got.value);
  if (wide_case_ && !positions.empty()) excuse_cancellation(positions, spec, output, got.value);
  if (positions.empty()) return std::nullopt;
  const std::string where =
      want.ndim() == 0 ? "the result" : "element " + to_string(unravel(positions[0], want.shape()));
  return wrong(FailureKind::wrong_result,
               fmt::format("{} is {}, but should be {}", where, format_values(element_of(got.value, positions[0])),
                           format_values(element_of(want, positions[0]))),
               got.value);
}

bool Trial::shapes_fit(size_t output, const Placements& placements) const {
  for (int rank = 0; rank < case_.mesh.size(); ++rank) {
    const Shape& got = results_[output][static_cast<size_t>(rank)].shape();
    if (got != local_shape(want_[output].shape(), case_.mesh, placements, rank)) return false;
  }
  return true;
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

}  // namespace shardsim
