#include "sim/verify/compare.hpp"

#include <algorithm>
#include <cmath>

#include "sim/verify/reduce.hpp"
#include "sim/verify/sensitivity.hpp"

namespace shardsim {
namespace {

constexpr size_t kPositionsKept = 4096;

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
double smallest_step(DType dtype) { return dtype == DType::float16 ? 0x1p-24 : smallest_normal(dtype); }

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
  std::vector<Suspect> suspects;
  for (int64_t start = 0, count = want_tensor.numel(); start < count; start += kBlock) {
    const int64_t end = std::min(start + kBlock, count);
    int doubtful = 0;
#pragma omp simd reduction(| : doubtful)
    for (int64_t i = start; i < end; ++i) doubtful |= static_cast<int>(!(std::abs(got[i] - want[i]) - allowed(i) <= 0));
    for (int64_t i = start; doubtful != 0 && i < end; ++i) {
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
  const DType wide = promote_types(DType::float32, promote_types(got.value.dtype(), want.dtype()));
  const auto find = wide == DType::float32 ? find_suspects<float> : find_suspects<double>;
  return find(got.value.dense(wide), want.dense(wide), magnitude.defined() ? magnitude.dense(wide) : magnitude,
              tolerance, got.was_pending);
}

std::optional<Difference> summarise(const std::vector<Suspect>& suspects, const Tensor& got, const Tensor& want) {
  if (suspects.empty()) return std::nullopt;
  const Suspect& first = suspects.front();
  Difference difference{got.at(first.position), want.at(first.position), first.tolerance, std::ssize(suspects), {}};
  for (size_t i = 0; i < std::min(suspects.size(), kPositionsKept); ++i)
    difference.positions.push_back(suspects[i].position);
  return difference;
}

/// The sizes of some finite elements, in ascending order.
std::vector<double> sample_sizes(const Tensor& tensor) {
  constexpr int64_t kSamples = 63;
  std::vector<double> sizes;
  for (int64_t i = 0; i < std::min(tensor.numel(), kSamples); ++i) {
    const int64_t position = tensor.numel() <= kSamples ? i : static_cast<int64_t>(mix(0, i) % tensor.numel());
    const double size = std::abs(tensor.at(position).to_double());
    if (std::isfinite(size)) sizes.push_back(size);
  }
  std::sort(sizes.begin(), sizes.end());
  return sizes;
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

}  // namespace

std::optional<Difference> compare_output(const Registry& registry, const Call& call,
                                         const std::vector<Assembled>& inputs, int output, const Assembled& got,
                                         const Tensor& want) {
  if (identical(got.value, want)) return std::nullopt;
  if (!is_floating(want.dtype())) return summarise(find_suspects(got, want, {}, {}), got.value, want);

  const Op& op = call.op().base_or_self();
  const double rounding = unit_roundoff(want.dtype());
  const double compute_rounding = unit_roundoff(compute_dtype(want.dtype()));
  const bool cancels = op.accumulates || got.magnitude.defined();
  // Errors of a long sum follow the size of its terms, not of their total.
  const double growth = op.accumulates ? error_growth(inputs, want) : 1;
  const double summing = cancels ? 4 * compute_rounding * growth : 0;
  const std::vector<double> sizes = sample_sizes(got.magnitude.defined() ? got.magnitude : want);
  const double median = sizes.empty() ? 0 : sizes[(sizes.size() - 1) / 2];
  // Integers cannot be nudged to show cancellation, but as terms they are at least one in size.
  const double typical = op.accumulates && only_integers(inputs) ? std::max(median, 1.0) : median;
  const Tolerance tolerance{3 * rounding + summing, 2 * rounding + summing,
                            summing * typical + 4 * smallest_step(want.dtype())};
  std::vector<Suspect> suspects = find_suspects(got, want, got.magnitude, tolerance);

  if (std::any_of(suspects.begin(), suspects.end(), [](const Suspect& s) { return std::isfinite(s.error); })) {
    Sensitivity sensitivity(registry, call, inputs, output, want, op.accumulates ? compute_rounding * growth : 0);
    // As in log(1 + tiny), a small result may carry the rounding of a term near one.
    const double floor = op.accumulates && !sizes.empty() ? 4 * compute_rounding * std::min(1.0, sizes.back()) : 0;
    excuse_by_sensitivity(suspects, sensitivity, floor);
  }
  return summarise(suspects, got.value, want);
}

std::optional<Difference> compare_moved(const Assembled& got, const Assembled& want, int ranks) {
  if (identical(got.value, want.value)) return std::nullopt;
  const DType dtype = want.value.dtype();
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

std::optional<Difference> compare_within(const Tensor& got, const Tensor& want, DType dtype) {
  const double tolerance = dtype == DType::float64    ? 1e-7
                           : dtype == DType::float32  ? 1e-4
                           : dtype == DType::float16  ? 1e-2
                           : dtype == DType::bfloat16 ? 5e-2
                                                      : 0;
  return summarise(find_suspects({got}, want, {}, {tolerance, 0, tolerance}), got, want);
}

}  // namespace shardsim
