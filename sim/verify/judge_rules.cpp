// A user's rule may be right on a run's values by luck, and may never be used at all.

#include <algorithm>

#include "sim/runtime/dispatcher.hpp"
#include "sim/runtime/split.hpp"
#include "sim/verify/given_rules.hpp"
#include "sim/verify/judge.hpp"
#include "sim/verify/rule_trial.hpp"

namespace shardsim {

void Judge::learn(const Scenario& scenario) {
  given_rules_ = given_rule_names(scenario);
  for (const TensorInput& input : scenario.tensors) {
    if (!input.locals.empty()) continue;
    const DType dtype = input.spec.meta.dtype();
    Provenance& provenance = inputs_[input.name];
    provenance.source = input.domain.values.defined() ? Source::values : Source::seed;
    if (provenance.source == Source::seed && !is_complex(dtype))
      provenance.range = input.domain.range.value_or(default_range(dtype));
  }
}

Judge::Provenance Judge::derived_from(const std::vector<int>& ids) const {
  Provenance derived{Source::values};
  for (const int id : ids) derived.source = std::max(derived.source, known_.at(id).provenance.source);
  return derived;
}

std::optional<Failure> Judge::try_users_rule(const Step& step) {
  const Op& op = step.call.op();
  const Decision& decision = *step.decision;
  if (!decision.plain_kernel && !has_user_strategy(op) &&
      (given_rules_.empty() || rules_behind(reference_.registry(), step).empty()))
    return std::nullopt;

  uint64_t hash = hash_text(op.name);
  for (const Value& argument : step.call.arguments()) hash = mix(hash, argument.hash());
  for (const TensorSpec& output : decision.outputs) hash = mix(hash, hash_placements(output.placements));
  for (const int id : step.inputs) {
    const Known& known = known_.at(id);
    if (known.provenance.source == Source::pieces && has_partial(known.spec.placements)) return std::nullopt;
    hash = mix(hash, hash_spec(known.spec));
  }
  std::vector<TrialInput> inputs;
  for (const int id : step.inputs) {
    const Provenance& provenance = known_.at(id).provenance;
    TrialInput& input = inputs.emplace_back(TrialInput{value(id), provenance.range});
    if (provenance.source == Source::seed && !input.range) input.range = range_of(input.value);
    // The same call is tried again only on values of other signs.
    hash =
        mix(hash, input.range ? 1 + int{input.range->low < 0} + 2 * int{input.range->high > 0} : digest(input.value));
  }
  if (!tried_.insert(hash).second) return std::nullopt;
  StepVerdict verdict = try_strategy(reference_.registry(), step.call, decision, inputs, mix(seed_, hash));
  note_unchecked(verdict.unchecked);
  return std::move(verdict.failure);
}

void Judge::note_unchecked(const std::string& reason) {
  constexpr size_t kLinesListed = 20;
  if (reason.empty() || line_ == last_unchecked_line_) return;
  last_unchecked_line_ = line_;
  if (unchecked_.size() < kLinesListed) {
    unchecked_.push_back({fmt::format("line {}", line_), reason});
  } else {
    ++unlisted_lines_;
  }
}

std::vector<Unchecked> Judge::unchecked() const {
  std::vector<Unchecked> all = unchecked_;
  if (unlisted_lines_ > 0)
    all.push_back({"later lines", fmt::format("{} more of them could not be judged", unlisted_lines_)});
  return all;
}

std::vector<Unchecked> Judge::unused_rules() const {
  std::vector<Unchecked> unused;
  for (const std::string& rule : given_rules_) {
    if (!used_rules_.contains(rule)) unused.push_back({rule, "no line used it"});
  }
  return unused;
}

}  // namespace shardsim
