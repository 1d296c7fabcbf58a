#include "sim/verify/step_judge.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/verify/compare.hpp"

namespace shardsim {
namespace {

bool is_all_nan(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || tensor.numel() == 0 || !std::isnan(tensor.at(0).to_double())) return false;
  const std::vector<double> values = tensor.to_doubles();
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

/// Whether every difference is a finite value that was lost because the pieces of `pending` left the dtype's range.
bool overflowed(const Difference& difference, const Tensor& got, const Tensor& want, const Assembled& pending) {
  if (!pending.magnitude.defined() || !is_floating(want.dtype())) return false;
  return std::all_of(difference.positions.begin(), difference.positions.end(), [&](int64_t i) {
    const double wanted = want.at(i).to_double();
    const double magnitude = pending.magnitude.at(i).to_double();
    // Factors may overflow before a small one is reached, within a rank or between ranks. A zero then makes NaN.
    const bool is_past_range =
        magnitude > highest_value(want.dtype()) || (pending.was_product && (wanted == 0 || !std::isnan(magnitude)));
    return is_past_range && std::isfinite(wanted) && !std::isfinite(got.at(i).to_double());
  });
}

Failure describe_difference(const TensorSpec& spec, const Difference& difference, const std::string& subject,
                            bool is_overflow) {
  Failure failure = wrong_elements(spec, difference, subject);
  if (!is_overflow) return failure;
  failure.cause = FailureCause::overflow;
  failure.message =
      fmt::format("the ranks' pieces overflow {}, though the whole does not, so {}; keep the pieces in a wider dtype",
                  to_string(spec.meta.dtype()), failure.message);
  return failure;
}

void judge_result(const WholeCall& call, int output, const Sharded& result, const Tensor& want,
                  const std::string& subject, StepVerdict& verdict) {
  Assembled got = result.read.value.defined() ? result.read : read_pieces(result.spec, result.pieces, want);
  require_shape(result.spec, want);
  bool vague = false;
  if (const auto difference = compare_result(call, output, got, want, &vague)) {
    throw RunFailed(
        describe_difference(result.spec, *difference, subject, overflowed(*difference, got.value, want, got)));
  }
  if (verdict.unchecked.empty() && vague)
    verdict.unchecked = fmt::format("rounding in {} may be as large as {}", to_string(want.dtype()), subject);
  if (verdict.unchecked.empty() && !call.inputs.empty() && is_all_nan(as_real(want)))
    verdict.unchecked = subject + " is all NaN";
  verdict.results.push_back(std::move(got));
}

}  // namespace

StepVerdict judge_step(const WholeCall& call, const std::vector<Sharded>& results) {
  Tensors inputs;
  inputs.reserve(call.inputs.size());
  for (const Assembled& input : call.inputs) inputs.push_back(input.value);
  Tensors wanted;
  try {
    wanted = call.run(inputs, false);
  } catch (const Refusal& refusal) {
    return {Failure{.kind = FailureKind::refused, .message = refusal.what(), .refused_unsharded = true}};
  }
  if (wanted.size() != results.size()) {
    return {Failure{
        .message = fmt::format("the call gives {} results, but unsharded it gives {}", results.size(), wanted.size())}};
  }
  StepVerdict verdict;
  verdict.results.reserve(results.size());
  try {
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].spec.meta.defined()) {
        verdict.results.emplace_back();
        continue;
      }
      std::string subject = results[i].name;
      if (subject.empty()) subject = results.size() == 1 ? "the result" : fmt::format("result {}", i);
      judge_result(call, static_cast<int>(i), results[i], wanted[i], subject, verdict);
    }
  } catch (const RunFailed& failed) {
    verdict.failure = failed.failure();
  }
  return verdict;
}

StepVerdict judge_move(const Assembled& source, const Sharded& moved, const std::string& subject) {
  try {
    Assembled got = read_pieces(moved.spec, moved.pieces, source.value);
    const auto difference = compare_moved(got, source, moved.spec.mesh.size());
    if (!difference) return {.results = {std::move(got)}};
    return {describe_difference(moved.spec, *difference, subject,
                                overflowed(*difference, got.value, source.value, source) ||
                                    overflowed(*difference, got.value, source.value, got))};
  } catch (const RunFailed& failed) {
    return {failed.failure()};
  }
}

}  // namespace shardsim
