#include "ops/nn/normalization.hpp"

#include <optional>

#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {

Moments moments_of(const std::vector<double>& values, const Population& population) {
  double sum = 0;
  population.for_each([&](int64_t i) { sum += values[i]; });
  const double mean = population.count() > 0 ? sum / population.count() : 0;
  double squares = 0;
  population.for_each([&](int64_t i) { squares += (values[i] - mean) * (values[i] - mean); });
  return {mean, squares / population.count()};
}

DType parameter_dtype(const Call& call, std::initializer_list<const char*> parameters) {
  require_floating(call, "input");
  const DType input = call.tensor("input").dtype();
  std::optional<DType> dtype;
  for (const char* parameter : parameters) {
    if (!call.has(parameter)) continue;
    if (!dtype) dtype = is_half(input) && call.tensor(parameter).dtype() == DType::float32 ? DType::float32 : input;
    require_dtype(call, parameter, *dtype);
  }
  return dtype.value_or(input);
}

std::vector<double> values_or(const Call& call, const char* argument, int64_t count, double fallback) {
  return call.has(argument) ? call.tensor(argument).to_doubles() : std::vector<double>(count, fallback);
}

Traced precise(const Traced& tensor) { return completed(tensor).to(DType::float64); }

Traced completed_mean(const Traced& tensor, const Shape& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= tensor.size(dim);
  return completed(sum_keeping(tensor, dims)) / count;
}

Traced scale_and_shift(Traced tensor, const Traced& weight, const Traced& bias) {
  if (weight.defined()) tensor = tensor * weight;
  return bias.defined() ? tensor + bias : tensor;
}

}  // namespace shardsim::ops::nn
