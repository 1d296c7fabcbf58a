#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"

namespace shardsim::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A tensor or any other argument, by position or by keyword.
struct Argument {
  Argument(Tensor given) : tensor(std::move(given)) {}
  template <class T>
  Argument(T given) : value(given) {}
  Argument(const char* name, Value given) : keyword(name), value(std::move(given)) {}

  std::string keyword;
  Tensor tensor;
  Value value;
};
using Arguments = std::vector<Argument>;

inline Call call_of(const std::string& name, const Arguments& arguments) {
  Tensors given;
  Values positional;
  Keywords keywords;
  for (const Argument& argument : arguments) {
    if (argument.tensor.defined()) {
      positional.emplace_back(TensorRef{static_cast<int>(given.size())});
      given.push_back(argument.tensor);
    } else if (argument.keyword.empty()) {
      positional.push_back(argument.value);
    } else {
      keywords.emplace_back(argument.keyword, argument.value);
    }
  }
  Binding binding = builtin_ops().bind(name, positional, keywords);
  Tensors tensors;
  for (const TensorRef ref : assign_slots(binding.arguments)) tensors.push_back(given[static_cast<size_t>(ref.id)]);
  return {*binding.op, binding.arguments, tensors};
}

/// Runs an op unsharded, and holds its results to the shapes and dtypes that it announces.
inline Tensors run_all(const std::string& name, const Arguments& arguments) {
  const Call call = call_of(name, arguments);
  const Tensors announced = infer_outputs(builtin_ops(), call);
  Tensors results = evaluate(builtin_ops(), call);
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(describe(results[i]), describe(announced.at(i))) << name;
  return results;
}

inline Tensor run(const std::string& name, const Arguments& arguments) { return run_all(name, arguments)[0]; }

inline Tensor vector_of(const std::vector<double>& values, DType dtype = DType::float32) {
  return Tensor::of({static_cast<int64_t>(values.size())}, values, dtype);
}

inline Tensor random_tensor(const Shape& shape, uint64_t seed, double bound = 4) {
  Random random(seed);
  std::vector<double> values(static_cast<size_t>(element_count(shape)));
  for (double& value : values) value = random.real(-bound, bound);
  return Tensor::of(shape, values);
}

/// Whether the elements are `want`, within `tolerance * (1 + |want|)`. NaN matches NaN.
inline ::testing::AssertionResult holds(const Tensor& tensor, const std::vector<double>& want,
                                        double tolerance = 1e-6) {
  const std::vector<double> got = tensor.to_doubles();
  bool same = got.size() == want.size();
  for (size_t i = 0; same && i < got.size(); ++i) {
    const bool near = std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= tolerance * (1 + std::abs(want[i]));
    same = near || got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
  }
  if (same) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << format_values(tensor);
}

/// Whether the call is refused with a message that names the op and holds `text`.
inline ::testing::AssertionResult refused(const std::string& name, const Arguments& arguments,
                                          const std::string& text) {
  try {
    run(name, arguments);
  } catch (const Refusal& refusal) {
    const std::string message = refusal.what();
    if (message.find(name) != std::string::npos && message.find(text) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "refused with: " << message;
  }
  return ::testing::AssertionFailure() << "not refused";
}

}  // namespace shardsim::testing
