#include "sim/verify/compare.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "sim/verify/reduce.hpp"
#include "sim/verify/sensitivity.hpp"
#include "sim/verify/whole_call.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// An element may be off by `relative * |want| + of_magnitude * magnitude + absolute`.
struct Tolerance {
  double relative = 0;
  double of_magnitude = 0;
  double absolute = 0;
};

struct Suspect {
  int64_t position;
  double error;
  double tolerance;
};

/// What underflow may lose in one rounding.
double smallest_step(DType dtype) {
  const bool has_few_exponents = dtype == DType::float16 || is_float8(dtype);
  return smallest_normal(dtype) * (has_few_exponents ? 2 * unit_roundoff(dtype) : 1);
}

template <class T>
std::vector<Suspect> find_suspects(const Tensor& got_tensor, const Tensor& want_tensor, const Tensor& magnitude_tensor,
                                   const Tolerance& tolerance, bool pending) {
  constexpr int64_t kBlock = 1024;
  const T* got = got_tensor.data<T>();
  const T* want = want_tensor.data<T>();
  const T* magnitude = magnitude_tensor.defined() ? magnitude_tensor.data<T>() : want;
  const auto relative = static_cast<T>(tolerance.relative);
  const auto of_magnitude = static_cast<T>(magnitude_tensor.defined() ? tolerance.of_magnitude : 0);
  const auto absolute = static_cast<T>(tolerance.absolute);
  const auto allowed = [=](int64_t i) { return relative * std::abs(want[i]) + of_magnitude * magnitude[i] + absolute; };
  const int64_t count = want_tensor.numel();
  const auto is_doubtful = [=](int64_t start, int64_t end) {
    int doubtful = 0;
#pragma omp simd reduction(| : doubtful)
    for (int64_t i = start; i < end; ++i) doubtful |= static_cast<int>(!(std::abs(got[i] - want[i]) - allowed(i) <= 0));
    return doubtful != 0;
  };
  // Most results have no suspect, which threads can find out together.
  constexpr int64_t kTile = 64 * kBlock;
  std::atomic<bool> has_doubts = count <= kTile;
  parallel_for(has_doubts ? 0 : ceil_div(count, kTile), [&](int64_t tile) {
    if (!has_doubts && is_doubtful(tile * kTile, std::min((tile + 1) * kTile, count))) has_doubts = true;
  });
  std::vector<Suspect> suspects;
  for (int64_t start = 0; has_doubts && start < count; start += kBlock) {
    const int64_t end = std::min(start + kBlock, count);
    if (!is_doubtful(start, end)) continue;
    for (int64_t i = start; i < end; ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      if (std::isfinite(got[i]) && std::isfinite(want[i])) {
        const double error = std::abs(static_cast<double>(got[i]) - want[i]);
        if (!(error <= allowed(i))) suspects.push_back({i, error, allowed(i)});
      } else if (!pending || std::isfinite(got[i]) || std::isfinite(want[i])) {
        // Pending infinities of both signs give NaN, and no rule promises better for a result that is not finite.
        suspects.push_back({i, INFINITY, 0});
      }
    }
  }
  return suspects;
}

std::vector<Suspect> find_suspects(const Assembled& got, const Tensor& want, const Tensor& magnitude,
                                   const Tolerance& tolerance) {
  if (!is_floating(want.dtype()) && !is_floating(got.value.dtype())) {
    const std::vector<int64_t> a = got.value.to_integers();
    const std::vector<int64_t> b = want.to_integers();
    std::vector<Suspect> suspects;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) suspects.push_back({static_cast<int64_t>(i), INFINITY, 0});
    }
    return suspects;
  }
  const DType wide =
      got.value.dtype() == DType::float64 || want.dtype() == DType::float64 ? DType::float64 : DType::float32;
  const auto find = wide == DType::float32 ? find_suspects<float> : find_suspects<double>;
  return find(got.value.dense(wide), want.dense(wide), magnitude.defined() ? magnitude.dense(wide) : magnitude,
              tolerance, got.was_pending);
}

std::optional<Difference> summarise(const std::vector<Suspect>& suspects, const Tensor& got, const Tensor& want) {
  if (suspects.empty()) return std::nullopt;
  const Suspect& first = suspects.front();
  Difference difference{got.at(first.position), want.at(first.position), first.tolerance, std::ssize(suspects), {}};
  for (int64_t i = 0; i < std::min(difference.count, kWrongPositionsKept); ++i)
    difference.positions.push_back(suspects[i].position);
  return difference;
}

constexpr int64_t kSamples = 63;

/// The row-major position of a sampled element. Those of a small tensor are all its elements.
int64_t sample_position(int64_t sample, int64_t count) {
  return count <= kSamples ? sample : static_cast<int64_t>(mix(0, sample) % count);
}

/// Of some finite elements; zero if there are none.
struct SampledSizes {
  double median = 0;
  double largest = 0;
};

SampledSizes sample_sizes(const Tensor& tensor) {
  const float* floats = tensor.dtype() == DType::float32 && tensor.is_contiguous() ? tensor.data<float>() : nullptr;
  double sizes[kSamples];
  double* end = sizes;
  for (int64_t sample = 0; sample < std::min(tensor.numel(), kSamples); ++sample) {
    const int64_t position = sample_position(sample, tensor.numel());
    const double size = std::abs(floats != nullptr ? floats[position] : tensor.at(position).to_double());
    if (std::isfinite(size)) *end++ = size;
  }
  if (end == sizes) return {};
  double* middle = sizes + (end - sizes - 1) / 2;
  std::nth_element(sizes, middle, end);
  return {*middle, *std::max_element(middle, end)};
}

/// Whether most elements that are not zero may be off by their whole size.
bool swamps(const Tensor& want, FunctionRef<double(int64_t position, double size)> allowed) {
  constexpr int kClearLead = 4;
  int balance = 0;
  for (int64_t sample = 0; sample < std::min(want.numel(), kSamples); ++sample) {
    const int64_t position = sample_position(sample, want.numel());
    const double size = std::abs(want.at(position).to_double());
    if (std::isfinite(size) && size > 0) balance += allowed(position, size) >= size ? 1 : -1;
    if (balance == -kClearLead) break;
  }
  return balance > 0;
}

/// An estimate of how many terms each result element sums, from shapes alone.
double sum_length(const std::vector<Assembled>& inputs, const Tensor& output) {
  int64_t terms = 1;
  for (const Assembled& input : inputs) {
    terms = std::max(terms, input.value.numel() / std::max<int64_t>(output.numel(), 1));
    for (const int64_t size : input.value.shape()) terms = std::max(terms, size);
  }
  return static_cast<double>(terms);
}

/// How many roundings the errors of a sum may add up to.
double error_growth(const std::vector<Assembled>& inputs, const Tensor& output) {
  const double random_walk = std::sqrt(sum_length(inputs, output));
  if (output.dtype() != DType::float64) return random_walk;
  // Kernels have no wider type to add float64 in, so equal terms all err the same way, over any dims.
  // It has the digits to spare for that worst case.
  constexpr int64_t kMostTerms = 1 << 20;
  int64_t terms = 1;
  for (const Assembled& input : inputs) terms = std::max(terms, std::min(input.value.numel(), kMostTerms));
  return std::max(random_walk, static_cast<double>(terms));
}

bool only_integers(const std::vector<Assembled>& inputs) {
  const auto is_float = [](const Assembled& input) { return is_floating(input.value.dtype()); };
  return !inputs.empty() && std::none_of(inputs.begin(), inputs.end(), is_float);
}

/// Clears the suspects whose error is what rounding of the inputs would cause.
void excuse_by_sensitivity(std::vector<Suspect>& suspects, Sensitivity& sensitivity, double floor) {
  constexpr int kMostProbes = 12;
  constexpr int kProbesBeforeGivingUp = 3;
  for (int probe = 1; probe <= kMostProbes && !suspects.empty() && sensitivity.probe(); ++probe) {
    const auto allowed = [&](const Suspect& s) { return s.tolerance + floor + 3 * sensitivity.at(s.position); };
    std::erase_if(suspects, [&](const Suspect& s) { return s.error <= allowed(s); });
    const auto hopeless = [&](const Suspect& s) { return s.error > 1000 * allowed(s); };
    if (probe >= kProbesBeforeGivingUp && std::any_of(suspects.begin(), suspects.end(), hopeless)) return;
  }
}

/// Clears the suspects that lie among the results for pending inputs a few roundings away.
void excuse_flips(std::vector<Suspect>& suspects, const WholeCall& call, int output, const Tensor& got,
                  const Tensor& want) {
  constexpr uint64_t kProbes = 16;
  const auto is_rounded = [](const Assembled& input) { return input.magnitude.defined(); };
  if (std::none_of(call.inputs.begin(), call.inputs.end(), is_rounded)) return;
  for (uint64_t probe = 0; probe < kProbes && !suspects.empty(); ++probe) {
    Tensors inputs;
    for (const Assembled& input : call.inputs) {
      inputs.push_back(input.value);
      if (!is_rounded(input)) continue;
      std::vector<double> values = input.value.to_doubles();
      const std::vector<double> sizes = input.magnitude.to_doubles();
      const double step = 2 * unit_roundoff(input.value.dtype());
      for (size_t i = 0; i < values.size(); ++i) {
        // First all one way and all the other, then each on its own.
        const uint64_t way = probe < 2 ? probe : mix(mix(probe, inputs.size()), i) % 2;
        if (std::isfinite(sizes[i])) values[i] += (way == 0 ? step : -step) * sizes[i];
      }
      inputs.back() = Tensor::of(input.value.shape(), values, input.value.dtype());
    }
    Tensor other;
    try {
      other = call.run(inputs, false).at(static_cast<size_t>(output));
    } catch (const Refusal&) {
      continue;
    }
    if (!other.defined() || other.shape() != want.shape()) continue;
    std::erase_if(suspects, [&](const Suspect& s) {
      const double value = got.at(s.position).to_double();
      const double here = want.at(s.position).to_double();
      const double there = other.at(s.position).to_double();
      if (std::isnan(value)) return std::isnan(there);
      return here != there && std::min(here, there) - s.tolerance <= value &&
             value <= std::max(here, there) + s.tolerance;
    });
  }
}

/// The largest rounding of any tensor of the call.
double coarsest_rounding(const WholeCall& call, const Tensor& want) {
  double rounding = unit_roundoff(want.dtype());
  for (const Assembled& input : call.inputs) rounding = std::max(rounding, unit_roundoff(input.value.dtype()));
  return rounding;
}

std::vector<Suspect> suspect_floats(const WholeCall& call, int output, const Assembled& got, const Tensor& want,
                                    bool* vague) {
  const double rounding = unit_roundoff(want.dtype());
  const double compute_rounding = unit_roundoff(compute_dtype(want.dtype()));
  const bool cancels = call.accumulates || got.magnitude.defined();
  // Errors of a long sum follow the size of its terms, not of their total.
  const double growth = call.accumulates ? error_growth(call.inputs, want) : 1;
  const double summing = cancels ? 4 * compute_rounding * growth : 0;
  const auto [median, largest] = sample_sizes(got.magnitude.defined() ? got.magnitude : want);
  // Integers cannot be nudged to show cancellation, but as terms they are at least one in size.
  const double typical = call.accumulates && only_integers(call.inputs) ? std::max(median, 1.0) : median;
  // Three roundings of eight bits would be a third of the value, so these may be off by one step, and only in a sum.
  const double steps = !is_float8(want.dtype()) ? 4 : cancels ? 1 : 0;
  const Tolerance tolerance{std::min(3.0, 2 * steps) * rounding + summing, 2 * rounding + summing,
                            summing * typical + steps * smallest_step(want.dtype())};
  std::vector<Suspect> suspects = find_suspects(got, want, got.magnitude, tolerance);

  std::optional<Sensitivity> sensitivity;
  if (std::any_of(suspects.begin(), suspects.end(), [](const Suspect& s) { return std::isfinite(s.error); })) {
    sensitivity.emplace(call, output, want,
                        (call.accumulates ? compute_rounding * growth : 0) +
                            (call.rounds_unseen ? 2 * coarsest_rounding(call, want) : 0));
    // As in log(1 + tiny), a small result may carry the rounding of a term near one.
    const double floor = call.accumulates ? 4 * compute_rounding * std::min(1.0, largest) : 0;
    excuse_by_sensitivity(suspects, *sensitivity, floor);
  }
  if (vague == nullptr || !suspects.empty()) return suspects;
  *vague = swamps(want, [&](int64_t position, double size) {
    const double magnitude = got.magnitude.defined() ? got.magnitude.at(position).to_double() : 0;
    return tolerance.relative * size + tolerance.of_magnitude * magnitude + tolerance.absolute +
           (sensitivity ? 3 * sensitivity->at(position) : 0);
  });
  return suspects;
}

Assembled in_parts(const Assembled& tensor) {
  return {as_real(tensor.value), as_real(tensor.magnitude), tensor.was_pending};
}

bool has_complex(const WholeCall& call) {
  return std::any_of(call.inputs.begin(), call.inputs.end(),
                     [](const Assembled& input) { return is_complex(input.value.dtype()); });
}

/// The call with a last dim of real and imaginary parts in the place of each complex tensor.
WholeCall in_parts(const WholeCall& call) {
  WholeCall real = call;
  for (Assembled& input : real.inputs) input = in_parts(input);
  real.run = [&call](Tensors inputs, bool in_float64) {
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (is_complex(call.inputs[slot].value.dtype())) inputs[slot] = as_complex(inputs[slot]);
    }
    Tensors outputs = call.run(inputs, in_float64);
    for (Tensor& output : outputs) output = as_real(output);
    return outputs;
  };
  real.run_with_nudged_steps = nullptr;
  // Each part of a product is a sum.
  real.accumulates = true;
  return real;
}

/// A difference between parts, as one between complex elements. It still shows the first wrong part.
std::optional<Difference> in_elements(std::optional<Difference> difference) {
  if (!difference) return std::nullopt;
  std::vector<int64_t>& positions = difference->positions;
  const bool lists_all = std::ssize(positions) == difference->count;
  for (int64_t& position : positions) position /= 2;
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  difference->count = lists_all ? std::ssize(positions) : std::max(std::ssize(positions), difference->count / 2);
  return difference;
}

/// In the fewest digits that tell it from its neighbours in `dtype`.
std::string format_number(const Scalar& value, DType dtype) {
  return format_values(Tensor::full({}, value, value.is_floating() && !is_floating(dtype) ? DType::float64 : dtype));
}

}  // namespace

std::optional<Difference> compare_result(const WholeCall& call, int output, const Assembled& got, const Tensor& want,
                                         bool* vague) {
  if (identical(got.value, want)) return std::nullopt;
  if (is_complex(want.dtype()))
    return in_elements(compare_result(in_parts(call), output, in_parts(got), as_real(want), vague));
  if (has_complex(call)) return compare_result(in_parts(call), output, got, want, vague);
  std::vector<Suspect> suspects =
      is_floating(want.dtype()) ? suspect_floats(call, output, got, want, vague) : find_suspects(got, want, {}, {});
  if (call.rounds_unseen) excuse_flips(suspects, call, output, got.value, want);
  return summarise(suspects, got.value, want);
}

std::optional<Difference> compare_output(const Registry& registry, const Call& call,
                                         const std::vector<Assembled>& inputs, int output, const Assembled& got,
                                         const Tensor& want) {
  if (identical(got.value, want)) return std::nullopt;
  return compare_result(whole_call(registry, call, inputs), output, got, want);
}

std::optional<Difference> compare_moved(const Assembled& got, const Assembled& want, int ranks) {
  if (identical(got.value, want.value)) return std::nullopt;
  const DType dtype = want.value.dtype();
  if (is_complex(dtype)) return in_elements(compare_moved(in_parts(got), in_parts(want), ranks));
  // Pieces combine in trees, whose depth bounds the roundings that an element meets.
  const double rounding = unit_roundoff(dtype) * (2 + std::log2(ranks));
  const Assembled read{got.value, {}, got.was_pending || want.was_pending};
  if (!want.magnitude.defined() && !got.magnitude.defined())
    return summarise(find_suspects(read, want.value, {}, {}), got.value, want.value);

  const Tolerance tolerance{0, rounding, ranks * smallest_step(dtype)};
  std::vector<Suspect> suspects =
      find_suspects(read, want.value, want.magnitude.defined() ? want.magnitude : got.magnitude, tolerance);
  if (want.magnitude.defined() && got.magnitude.defined()) {
    std::erase_if(suspects, [&](const Suspect& s) {
      return std::isfinite(s.error) && s.error <= rounding * got.magnitude.at(s.position).to_double();
    });
  }
  return summarise(suspects, got.value, want.value);
}

double stated_tolerance(DType dtype) {
  return dtype == DType::float64    ? 1e-7
         : dtype == DType::float32  ? 1e-4
         : dtype == DType::float16  ? 1e-2
         : dtype == DType::bfloat16 ? 5e-2
                                    : 2 * unit_roundoff(dtype);
}

std::optional<Difference> compare_within(const Tensor& got, const Tensor& want, DType dtype) {
  if (is_complex(got.dtype()))
    return in_elements(compare_within(as_real(got), as_real(want.to(DType::complex128)), real_dtype(dtype)));
  const double tolerance = stated_tolerance(dtype);
  return summarise(find_suspects({got}, want, {}, {tolerance, 0, tolerance}), got, want);
}

Failure wrong_elements(const TensorSpec& spec, const Difference& difference, const std::string& subject) {
  const DType dtype = real_dtype(spec.meta.dtype());
  const std::string element = to_string(unravel(difference.positions[0], spec.meta.shape()));
  const std::string got = format_number(difference.got, dtype);
  const std::string want = format_number(difference.want, dtype);
  const std::string holders = describe_ranks(holders_of(spec, {difference.positions[0]}));
  return {.kind = FailureKind::wrong_result,
          .ranks = holders_of(spec, difference.positions),
          .message = fmt::format("{} is wrong in {} of {} elements; at {} it is {}, not {}", subject, difference.count,
                                 spec.meta.numel(), element, got, want),
          .details = {{"element", fmt::format("{}, {} {}", element,
                                              has_partial(spec.placements) ? "reduced over" : "on", holders)},
                      {"got", got},
                      {"want", difference.tolerance > 0 ? fmt::format("{} (within {:.2g})", want, difference.tolerance)
                                                        : want}},
          .wrong = WrongElements{spec, difference.count, difference.positions}};
}

}  // namespace shardsim
