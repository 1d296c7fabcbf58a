#include "sim/verify/judge.hpp"

#include <algorithm>

#include "propagator/evaluate.hpp"
#include "sim/runtime/arbiter.hpp"
#include "sim/runtime/dispatcher.hpp"
#include "sim/verify/whole_call.hpp"

namespace shardsim {
namespace {

/// How many steps, from the first, all cohorts did alike and finished.
size_t common_steps(const std::vector<LineReport>& reports) {
  size_t count = reports[0].steps.size();
  for (const LineReport& report : reports) {
    count = std::min(count, report.steps.size() - (report.kernel_failed ? 1 : 0));
    if (&report == &reports[0]) continue;
    const auto first = report.step_hashes.begin();
    count = static_cast<size_t>(
        std::mismatch(first, first + static_cast<ptrdiff_t>(count), reports[0].step_hashes.begin()).first - first);
  }
  return count;
}

/// What the ranks computed. Throws the verdict's failure, if it has one.
Assembled accepted(StepVerdict verdict) {
  if (verdict.failure) throw RunFailed(std::move(*verdict.failure));
  return std::move(verdict.results[0]);
}

}  // namespace

void Judge::verify(const Line* line, const Reports& reports) {
  const LineReport& own = reports[0];
  line_ = own.line;
  open_calls_.clear();
  for (const LineReport& report : reports) used_rules_.insert(report.rules_used.begin(), report.rules_used.end());
  const bool branches = line != nullptr && line->condition.has_value();
  const size_t common = branches ? 0 : common_steps(reports);
  const bool stopped =
      std::any_of(reports.begin(), reports.end(), [](const LineReport& r) { return r.cause.has_value(); });
  const bool alike = !branches && std::all_of(reports.begin(), reports.end(),
                                              [&](const LineReport& r) { return r.steps.size() == common; });
  try {
    // After a line with branches, ranks may differ in what aliases what, and so in their steps.
    if (!stopped && !alike && !own.sightings.empty()) {
      verify_by_names(*line, reports);
    } else {
      for (size_t index = 0; index < common; ++index) verify_step(reports, index);
      if (stopped) explain_stop(reports, common, branches);
      if (!alike && !branches)
        throw RunFailed(
            {.kind = FailureKind::divergence, .message = "the ranks ran different steps for the same line"});
    }
  } catch (const RunFailed& failed) {
    Failure failure = failed.failure();
    failure.line = own.line;
    throw RunFailed(std::move(failure));
  }
  for (const int id : own.released) forget(id);
}

void Judge::verify_step(const Reports& reports, size_t index) {
  const Step& step = reports[0].steps[index];
  std::vector<Tensors> pieces(step.outputs.size());
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (!step.outputs[i].spec.meta.defined()) continue;
    pieces[i] = collect_pieces(step.outputs[i].spec, reports,
                               [&](const LineReport& r) -> const Tensors& { return r.steps[index].outputs[i].pieces; });
  }
  note_in_call(step);
  const bool reads_hidden = (step.kind == Step::Kind::move || step.kind == Step::Kind::op) && !step.inputs.empty() &&
                            known_.at(step.inputs[0]).is_hidden;
  try {
    if (reads_hidden) return verify_remade(step, pieces);
    switch (step.kind) {
      case Step::Kind::input: {
        const Snapshot& input = step.outputs[0];
        const Assembled got = read_pieces(input.spec, pieces[0], {});
        const auto declared = inputs_.find(step.name);
        const bool is_declared = line_ == 0 && declared != inputs_.end();
        return remember(input.id, {reference_.add(got.value), input.spec, got.magnitude,
                                   is_declared ? declared->second : Provenance()});
      }
      case Step::Kind::move:
        return verify_move(step, std::move(pieces[0]));
      case Step::Kind::op:
        return verify_op(step, std::move(pieces));
      case Step::Kind::composite:
        return verify_composite(step);
      case Step::Kind::write:
        return verify_write(step, pieces);
      case Step::Kind::show:
        return verify_shown(step.outputs[0], pieces[0], step.name.empty() ? "the view" : step.name);
      case Step::Kind::enter:
        return enter_call(step);
      case Step::Kind::leave:
        return leave_call(step);
    }
  } catch (const RunFailed& failed) {
    Failure failure = failed.failure();
    add_context(failure, step);
    throw RunFailed(std::move(failure));
  }
}

void Judge::verify_move(const Step& step, Tensors pieces) {
  const Snapshot& moved = step.outputs[0];
  const Assembled want = assembled(step.inputs[0]);
  const Assembled got = accepted(judge_move(want, {moved.spec, std::move(pieces)}));
  Known& source = known_.at(step.inputs[0]);
  if (want.magnitude.defined() && !got.was_pending) {
    source.completed = got.value;
    source.completed_from = want.value;
  }
  remember(moved.id, {reference_.add(got.value), moved.spec, got.magnitude, source.provenance});
}

void Judge::verify_op(const Step& step, std::vector<Tensors> pieces) {
  std::vector<Sharded> results;
  results.reserve(pieces.size());
  for (size_t i = 0; i < pieces.size(); ++i) results.push_back({step.outputs[i].spec, std::move(pieces[i])});
  StepVerdict verdict = judge_step(whole_call(reference_.registry(), step.call, assembled(step.inputs)), results);
  // Pieces of a wrong rule may overflow too.
  if (!verdict.failure || verdict.failure->cause == FailureCause::overflow) {
    if (std::optional<Failure> wrong_rule = try_users_rule(step)) throw RunFailed(std::move(*wrong_rule));
  }
  if (verdict.failure) throw RunFailed(std::move(*verdict.failure));
  note_unchecked(verdict.unchecked);
  const Provenance provenance = derived_from(step.inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const Snapshot& output = step.outputs[i];
    if (!output.spec.meta.defined()) continue;
    const Assembled& got = verdict.results[i];
    const TensorRef ref = step.viewed >= 0 ? reference_.add_view(known_.at(step.viewed).ref, step.call, i, got.value)
                                           : reference_.add(got.value);
    remember(output.id, {ref, output.spec, got.magnitude, provenance});
  }
}

void Judge::verify_composite(const Step& step) {
  if (!step.has_reference) return;
  std::vector<Assembled> inputs = assembled(step.inputs);
  // The parts saw a pending input as the ranks rounded it, which may have flipped a comparison.
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const Known& known = known_.at(step.inputs[slot]);
    if (known.completed.defined() && identical(known.completed_from, inputs[slot].value))
      inputs[slot].value = known.completed;
  }
  const Tensors wanted = run_reference(step.call, inputs);
  const Op& op = step.call.op();
  const WholeCall whole =
      whole_call(reference_.registry(), step.call, std::move(inputs),
                 step.decision->route == Decision::Route::expansion ? op.expansion : op.decomposition);
  for (size_t i = 0; i < std::min(wanted.size(), step.parts.size()); ++i) {
    if (step.parts[i] < 0 || !wanted[i].defined()) continue;
    const TensorSpec& spec = known_.at(step.parts[i]).spec;
    require_shape(spec, wanted[i]);
    if (const auto difference = compare_result(whole, static_cast<int>(i), assembled(step.parts[i]), wanted[i]))
      throw RunFailed(wrong_elements(spec, *difference, "the result of its decomposition"));
  }
}

void Judge::verify_write(const Step& step, const std::vector<Tensors>& pieces) {
  Known& target = known_.at(step.inputs[0]);
  const Assembled written = assembled(step.inputs[1]);
  try {
    reference_.write(target.ref, written.value);
  } catch (const Refusal& refusal) {
    throw RunFailed({.kind = FailureKind::refused, .message = refusal.what()});
  }
  target.magnitude = written.magnitude;
  target.provenance = derived_from({step.inputs[1]});
  if (step.outputs.empty()) return;

  const Snapshot& shown = step.outputs[0];
  Known& base = known_.at(shown.id);
  const Assembled want{reference_.base_value(target.ref), base.magnitude};
  const Assembled got = accepted(judge_move(want, {shown.spec, pieces[0]}, "the base of the written view"));
  reference_.replace_base_value(target.ref, got.value);
  base.magnitude = got.magnitude;
  base.provenance = derived_from({shown.id, step.inputs[1]});
}

void Judge::verify_shown(const Snapshot& shown, const Tensors& pieces, const std::string& name) {
  Known& known = known_.at(shown.id);
  if (known.is_hidden) return;
  known.magnitude = accepted(judge_move(assembled(shown.id), {shown.spec, pieces}, name)).magnitude;
}

// Only a stale view, as it is made again, reads a tensor that no name holds. The judge knows that view by its aliasing.
void Judge::verify_remade(const Step& step, const std::vector<Tensors>& pieces) {
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Snapshot& output = step.outputs[i];
    if (!output.spec.meta.defined()) continue;
    if (!known_.contains(output.id)) remember_hidden(output);
    verify_shown(output, pieces[i], "the view");
  }
}

void Judge::explain_stop(const Reports& reports, size_t verified_steps, bool branches) {
  std::vector<Failure> causes;
  bool kernels_failed = !branches && verified_steps < reports[0].steps.size();
  for (const LineReport& report : reports) {
    if (!report.cause) continue;
    causes.push_back(*report.cause);
    kernels_failed = kernels_failed && report.kernel_failed && report.steps.size() == verified_steps + 1;
  }
  Failure failure = first_cause(std::move(causes));
  if (!kernels_failed) throw RunFailed(std::move(failure));

  // A call that runs unsharded was refused only because its rule handed the ranks the wrong pieces.
  const Step& step = reports[0].steps[verified_steps];
  try {
    run_reference(step.call, assembled(step.inputs));
    failure.kind = FailureKind::wrong_result;
    failure.message =
        fmt::format("the call runs unsharded, but not on the pieces of rank {}: {}", failure.ranks[0], failure.message);
  } catch (const RunFailed& unsharded) {
    failure.message = unsharded.failure().message;
    failure.refused_unsharded = true;
  }
  add_context(failure, step);
  throw RunFailed(std::move(failure));
}

Assembled Judge::assembled(int id) {
  const Known& known = known_.at(id);
  return {reference_.value(known.ref), known.magnitude, has_partial(known.spec.placements),
          has_pending_product(known.spec.placements)};
}

std::vector<Assembled> Judge::assembled(const std::vector<int>& ids) {
  std::vector<Assembled> values;
  values.reserve(ids.size());
  for (const int id : ids) values.push_back(assembled(id));
  return values;
}

Tensors Judge::run_reference(const Call& call, const std::vector<Assembled>& inputs) {
  Tensors values;
  values.reserve(inputs.size());
  for (const Assembled& input : inputs) values.push_back(input.value);
  try {
    return evaluate(reference_.registry(), call.with_tensors(std::move(values)));
  } catch (const Refusal& refusal) {
    throw RunFailed({.kind = FailureKind::refused, .message = refusal.what(), .refused_unsharded = true});
  }
}

void Judge::remember(int id, Known known) {
  forget(id);
  known_.emplace(id, std::move(known));
}

void Judge::remember_hidden(const Snapshot& snapshot) {
  remember(snapshot.id, {.ref = reference_.add({}), .spec = snapshot.spec, .is_hidden = true});
}

void Judge::forget(int id) {
  const auto found = known_.find(id);
  if (found == known_.end()) return;
  reference_.release(found->second.ref);
  known_.erase(found);
}

void Judge::add_context(Failure& failure, const Step& step) const {
  std::vector<std::pair<std::string, std::string>> context;
  if (!step.name.empty()) context.emplace_back("tensor", step.name);
  if (step.decision) context.emplace_back("op", step.call.op().name);
  if (step.decision && step.kind == Step::Kind::op && failure.cause != FailureCause::overflow) {
    const std::vector<TensorSpec>& outputs = step.decision->outputs;
    const auto defined =
        std::find_if(outputs.begin(), outputs.end(), [](const TensorSpec& spec) { return spec.meta.defined(); });
    if (defined != outputs.end())
      context.emplace_back(
          "rule", describe(*step.decision, defined->mesh) + (step.decision->plain_kernel ? " (as given)" : ""));
  }
  if (step.kind == Step::Kind::leave) return;
  constexpr size_t kTensorsShown = 8;
  for (size_t i = 0; i < std::min(step.inputs.size(), kTensorsShown); ++i)
    context.emplace_back("input", to_string(known_.at(step.inputs[i]).spec));
  for (size_t i = 0; step.decision && i < std::min(step.decision->outputs.size(), kTensorsShown); ++i)
    context.emplace_back("result", to_string(step.decision->outputs[i]));
  if (!step.decision && !step.outputs.empty()) context.emplace_back("result", to_string(step.outputs[0].spec));
  failure.details.insert(failure.details.begin(), context.begin(), context.end());
}

}  // namespace shardsim
