#include "sim/verify/sensitivity.hpp"

#include <algorithm>
#include <cmath>

#include "sim/verify/body.hpp"
#include "sim/verify/whole_call.hpp"

namespace shardsim {
namespace {

/// Far above float64's rounding, and small enough for any smooth op to respond linearly.
constexpr double kRelativeNudge = 1e-9;

/// No step computes in eight bits: such floats are only stored.
double rounding_of_steps(DType dtype) { return unit_roundoff(is_float8(dtype) ? compute_dtype(dtype) : dtype); }

}  // namespace

Sensitivity::Sensitivity(const Registry& registry, const Call& call, const std::vector<Assembled>& inputs, int output,
                         const Tensor& want, double relative_error)
    : Sensitivity(whole_call(registry, call, inputs), output, want, relative_error) {}

Sensitivity::Sensitivity(const WholeCall& call, int output, const Tensor& want, double relative_error)
    : run_(call.run),
      run_with_nudged_steps_(call.run_with_nudged_steps),
      rounding_(rounding_of_steps(want.dtype())),
      inputs_(call.inputs),
      output_(output),
      uncertainties_(inputs_.size()) {
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    const Assembled& input = inputs_[slot];
    wide_inputs_.push_back(widened(input.value));
    rounding_ = std::max(rounding_, rounding_of_steps(input.value.dtype()));
    const bool pending = input.magnitude.defined();
    const double error = relative_error + (pending ? unit_roundoff(input.value.dtype()) : 0);
    if (!is_floating(input.value.dtype()) || error == 0) continue;
    uncertainties_[slot] = (pending ? input.magnitude : input.value).to_doubles();
    for (double& size : uncertainties_[slot]) size = std::isfinite(size) ? std::abs(size) * error : 0;
    largest_relative_error_ = std::max(largest_relative_error_, error);
    if (!pending || is_half(input.value.dtype())) continue;
    for (const double size : uncertainties_[slot]) noise_limit_ = std::max(noise_limit_, 4 * size);
  }
  if (largest_relative_error_ == 0) return;
  exact_ = run_nudged(0);
  if (std::ssize(exact_) != want.numel()) {
    exact_.clear();
    return;
  }
  // The reference's own error shows cancellation inside the kernel, which no nudge of its inputs does.
  // That of an 8-bit result shows nothing but its last rounding.
  responses_ = is_float8(want.dtype()) ? exact_ : want.to_doubles();
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double error = std::abs(responses_[i] - exact_[i]);
    responses_[i] = relative_error > 0 && std::isfinite(error) && !call.random ? error : 0;
  }
}

bool Sensitivity::probe() {
  if (exact_.empty()) return false;
  ++probes_;
  if (noise_limit_ > 0) measure_noise_of_pieces();
  if (run_with_nudged_steps_) measure_noise_of_steps();
  const double scale = kRelativeNudge / largest_relative_error_;
  const std::vector<double> far = run_nudged(scale);
  const std::vector<double> near = run_nudged(scale / 16);
  if (far.size() != exact_.size() || near.size() != exact_.size()) return true;
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double response = std::abs(far[i] - exact_[i]);
    const bool smooth = std::isfinite(response) && std::abs(near[i] - exact_[i]) <= response / 8;
    if (smooth) responses_[i] = std::max(responses_[i], response / scale);
  }
  return true;
}

std::vector<double> Sensitivity::run_nudged(double scale) const {
  Tensors tensors = wide_inputs_;
  for (size_t slot = 0; scale != 0 && slot < tensors.size(); ++slot) {
    if (uncertainties_[slot].empty()) continue;
    tensors[slot] = tensors[slot].clone();
    const uint64_t key = mix(probes_, slot);
    auto* values = tensors[slot].data<double>();
    for (size_t i = 0; i < uncertainties_[slot].size(); ++i) {
      values[i] += scale * uncertainties_[slot][i] * (2 * unit_interval(mix(key, i)) - 1);
    }
  }
  return run(tensors, true);
}

// Pieces are larger than their sum, and so is their rounding inside the kernel. Of three inputs on a line, a
// linear op's middle result leaves the line through the other two by that rounding alone.
void Sensitivity::measure_noise_of_pieces() {
  // Unequal, or rounding errors would often cancel exactly.
  constexpr int kStepsBelow = 47;
  constexpr int kStepsAbove = 80;
  constexpr double kMostRoundings = 32;
  const Tensors inputs = at_size_of_pieces(0);
  const std::vector<double> below = run(at_size_of_pieces(-kStepsBelow), false);
  const std::vector<double> middle = run(inputs, false);
  const std::vector<double> above = run(at_size_of_pieces(kStepsAbove), false);
  if (below.size() != exact_.size() || middle.size() != exact_.size() || above.size() != exact_.size()) return;
  std::vector<double> rounding;
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double noise = 2 * std::abs(kStepsAbove * (below[i] - middle[i]) + kStepsBelow * (above[i] - middle[i])) /
                         (kStepsBelow + kStepsAbove);
    if (!std::isfinite(noise) || noise <= responses_[i]) continue;
    // Other inputs may scale that rounding up. What it still cannot explain shows an op that is not linear.
    if (noise > noise_limit_ && rounding.empty()) rounding = effect_of_rounding(inputs);
    if (noise <= noise_limit_ || noise <= kMostRoundings * rounding[i]) responses_[i] = noise;
  }
}

std::vector<double> Sensitivity::effect_of_rounding(const Tensors& inputs) const {
  const auto run_nudged_by = [&](double size) {
    Tensors tensors = inputs;
    for (size_t slot = 0; slot < tensors.size(); ++slot) {
      if (is_floating(tensors[slot].dtype())) tensors[slot] = nudged(tensors[slot], {size, mix(probes_, slot)});
    }
    return run(tensors, true);
  };
  const std::vector<double> still = run_nudged_by(0);
  const std::vector<double> moved = run_nudged_by(kRelativeNudge);
  std::vector<double> effect(exact_.size());
  if (still.size() != effect.size() || moved.size() != effect.size()) return effect;
  // It is never scaled down: where terms cancel whatever the inputs are, the response is float64's own rounding.
  const double scale = std::max(rounding_ / kRelativeNudge, 1.0);
  for (size_t i = 0; i < effect.size(); ++i) effect[i] = std::abs(moved[i] - still[i]) * scale;
  return effect;
}

// Each step rounds, on each rank, at the size of that rank's pieces.
void Sensitivity::measure_noise_of_steps() {
  Tensors tensors = wide_inputs_;
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    if (!inputs_[slot].magnitude.defined()) continue;
    std::vector<double> values = inputs_[slot].magnitude.to_doubles();
    const uint64_t key = mix(~probes_, slot);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= mix(key, i) % 2 == 0 ? 1 : -1;
    tensors[slot] = Tensor::of(tensors[slot].shape(), values, DType::float64);
  }
  const auto nudged = [&](double size) {
    return output_of([&] { return run_with_nudged_steps_(tensors, size, probes_); });
  };
  const std::vector<double> still = nudged(0);
  const std::vector<double> far = nudged(kRelativeNudge);
  const std::vector<double> near = nudged(kRelativeNudge / 16);
  if (still.size() != exact_.size() || far.size() != exact_.size() || near.size() != exact_.size()) return;
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double response = std::abs(far[i] - still[i]);
    if (std::isfinite(response) && std::abs(near[i] - still[i]) <= response / 8)
      responses_[i] = std::max(responses_[i], response * rounding_ / kRelativeNudge);
  }
}

Tensors Sensitivity::at_size_of_pieces(int step) const {
  Tensors tensors;
  for (const Assembled& input : inputs_) {
    if (!input.magnitude.defined()) {
      tensors.push_back(input.value);
      continue;
    }
    std::vector<double> values = input.magnitude.to_doubles();
    const uint64_t key = mix(~probes_, tensors.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isnormal(values[i])) continue;
      // Multiples of a power of two that float32 holds exactly, so the spacing is exact too.
      const uint64_t bits = mix(key, i);
      const double units =
          0x1p22 + static_cast<double>(bits % (1 << 22)) + step * static_cast<double>(1 + (bits >> 49));
      values[i] = std::ldexp(units, std::ilogb(values[i]) - 22);
    }
    tensors.push_back(Tensor::of(input.value.shape(), values, input.value.dtype()));
  }
  return tensors;
}

std::vector<double> Sensitivity::run(const Tensors& inputs, bool in_float64) const {
  return output_of([&] { return run_(inputs, in_float64); });
}

std::vector<double> Sensitivity::output_of(FunctionRef<Tensors()> compute) const {
  try {
    const Tensors outputs = compute();
    return output_ < std::ssize(outputs) && outputs[output_].defined() ? outputs[output_].to_doubles()
                                                                       : std::vector<double>();
  } catch (const Refusal&) {
    return {};
  }
}

}  // namespace shardsim
