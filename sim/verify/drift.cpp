#include "sim/verify/drift.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim {
namespace {

double drift_between(const Tensor& got_tensor, const Tensor& want_tensor) {
  if (got_tensor.shape() != want_tensor.shape()) return INFINITY;
  if (identical(got_tensor, want_tensor)) return 0;
  const std::vector<double> got = as_real(got_tensor).to_doubles();
  const std::vector<double> want = as_real(want_tensor).to_doubles();
  double largest = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double drift = std::abs(got[i] - want[i]) / (1 + std::abs(want[i]));
    largest = std::isnan(drift) ? INFINITY : std::max(largest, drift);
  }
  return largest;
}

}  // namespace

DriftMeter::DriftMeter(const Scenario& scenario, const Registry& registry, uint64_t seed)
    : scenario_(scenario), seed_(seed), tracer_(registry, PlainTracer::Mode::values), interpreter_(tracer_) {}

void DriftMeter::follow(const Line* line, const LineReport& report, Judge& judge) {
  if (line == nullptr) {
    for (const auto& [name, value] : report.after) interpreter_.bind(name, tracer_.add(judge.value(value.tensor().id)));
    return;
  }
  const Statement* statement = majority_statement(*line, scenario_.mesh.world_size());
  if (statement == nullptr || std::isinf(largest_)) return;
  tracer_.set_random_key(random_key_of(seed_, line->number));
  try {
    interpreter_.execute(*statement);
  } catch (const Refusal&) {
    largest_ = INFINITY;
    return;
  }
  for (const auto& [name, value] : report.after) {
    std::vector<TensorRef> got;
    std::vector<TensorRef> want;
    collect_tensors(value, got);
    if (const Value* unsharded = interpreter_.find(name)) collect_tensors(*unsharded, want);
    for (size_t i = 0; i < std::min(got.size(), want.size()); ++i)
      largest_ = std::max(largest_, drift_between(judge.value(got[i].id), tracer_.value(want[i])));
  }
}

}  // namespace shardsim
