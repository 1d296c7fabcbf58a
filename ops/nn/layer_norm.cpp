// Layer norm. Where a normalised dim is sharded, ranks exchange only two numbers a row.

#include "ops/nn/layer_norm.hpp"

#include <algorithm>
#include <cmath>

#include "ops/nn/families.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {

int first_normalized_dim(const Call& call) {
  const Shape shape = call.tensor("input").shape();
  const Shape normalized = call.integers("normalized_shape");
  if (normalized.empty() || normalized.size() > shape.size() ||
      !std::equal(normalized.rbegin(), normalized.rend(), shape.rbegin())) {
    refuse("normalized_shape is {}, but must be one or more last sizes of the input's shape {}", to_string(normalized),
           to_string(shape));
  }
  require_shape(call, "weight", normalized);
  require_shape(call, "bias", normalized);
  return static_cast<int>(shape.size() - normalized.size());
}

namespace {

/// A call's input as `count` rows of `length` that are normalised one by one.
struct Rows {
  explicit Rows(const Call& call)
      : input(call.tensor("input")),
        first_dim(first_normalized_dim(call)),
        count(size_between(input.shape(), 0, first_dim)),
        length(size_between(input.shape(), first_dim, input.ndim())),
        parameters(parameter_dtype(call, {"weight", "bias"})) {}

  Shape statistics_shape() const {
    Shape shape = input.shape();
    std::fill(shape.begin() + first_dim, shape.end(), 1);
    return shape;
  }
  Shape normalized_dims() const { return dims_between(first_dim, input.ndim()); }

  Tensor input;
  int first_dim;
  int64_t count;
  int64_t length;
  DType parameters;
};

Tensors forward_shapes(const Call& call) {
  const Rows rows(call);
  const Tensor statistics = Tensor::meta(rows.statistics_shape(), rows.parameters);
  return {Tensor::meta(rows.input.shape(), rows.input.dtype()), statistics, statistics};
}

Tensors forward(const Call& call) {
  const Rows rows(call);
  const std::vector<double> weight = values_or(call, "weight", rows.length, 1);
  const std::vector<double> bias = values_or(call, "bias", rows.length, 0);
  const double eps = call.real("eps");
  std::vector<double> values = rows.input.to_doubles();
  std::vector<double> means(rows.count);
  std::vector<double> rstds(rows.count);
  for (int64_t row = 0; row < rows.count; ++row) {
    const Moments moments = moments_of(values, {row * rows.length, rows.length});
    means[row] = moments.mean;
    rstds[row] = 1 / std::sqrt(moments.variance + eps);
    double* x = values.data() + row * rows.length;
    for (int64_t i = 0; i < rows.length; ++i) x[i] = (x[i] - means[row]) * rstds[row] * weight[i] + bias[i];
  }
  return {Tensor::of(rows.input.shape(), values, rows.input.dtype()),
          Tensor::of(rows.statistics_shape(), means, rows.parameters),
          Tensor::of(rows.statistics_shape(), rstds, rows.parameters)};
}

void forward_rules(RuleSet& rules) {
  for (int dim = 0; dim < first_normalized_dim(rules.call()); ++dim) {
    rules.add({{"input", Placement::shard(dim)}}, {Placement::shard(dim)});
  }
}

std::vector<Traced> expand_forward(const TracedCall& call) {
  const Rows rows(call);
  if (rows.input.numel() == 0) return {};
  const Traced x = precise(call.input("input"));
  const Traced mean = completed_mean(x, rows.normalized_dims());
  const Traced centered = x - mean;
  const Traced rstd = (completed_mean(centered * centered, rows.normalized_dims()) + call.real("eps")).call("rsqrt");
  const Traced result = scale_and_shift(centered * rstd, call.input("weight"), call.input("bias"));
  return {result.to(rows.input.dtype()).call("contiguous"), mean.to(rows.parameters), rstd.to(rows.parameters)};
}

Tensors backward_shapes(const Call& call) {
  const Rows rows(call);
  require_shape(call, "grad_out", rows.input.shape());
  require_dtype(call, "grad_out", rows.input.dtype());
  for (const char* statistic : {"mean", "rstd"}) {
    require_floating(call, statistic);
    if (call.tensor(statistic).numel() != rows.count) require_shape(call, statistic, rows.statistics_shape());
  }
  const auto wanted = output_mask(call);
  if (wanted[1] && !call.has("weight")) refuse("output_mask asks for the gradient of weight, which is None");
  if (wanted[2] && !call.has("bias")) refuse("output_mask asks for the gradient of bias, which is None");
  const Tensor parameter = Tensor::meta(call.integers("normalized_shape"), rows.parameters);
  return only_wanted(call, {Tensor::meta(rows.input.shape(), rows.input.dtype()), parameter, parameter});
}

Tensors backward(const Call& call) {
  const Rows rows(call);
  const std::vector<double> weight = values_or(call, "weight", rows.length, 1);
  const std::vector<double> means = call.tensor("mean").to_doubles();
  const std::vector<double> rstds = call.tensor("rstd").to_doubles();
  std::vector<double> inputs = rows.input.to_doubles();
  std::vector<double> grads = call.tensor("grad_out").to_doubles();
  std::vector<double> grad_weight(rows.length);
  std::vector<double> grad_bias(rows.length);
  const auto length = static_cast<double>(rows.length);
  for (int64_t row = 0; row < rows.count; ++row) {
    double* x = inputs.data() + row * rows.length;
    double* grad = grads.data() + row * rows.length;
    double sum = 0;
    double projection = 0;
    for (int64_t i = 0; i < rows.length; ++i) {
      x[i] = (x[i] - means[row]) * rstds[row];
      grad_weight[i] += grad[i] * x[i];
      grad_bias[i] += grad[i];
      grad[i] *= weight[i];
      sum += grad[i];
      projection += grad[i] * x[i];
    }
    for (int64_t i = 0; i < rows.length; ++i) grad[i] = (grad[i] - (sum + x[i] * projection) / length) * rstds[row];
  }
  const Shape normalized = call.integers("normalized_shape");
  return only_wanted(
      call, {Tensor::of(rows.input.shape(), grads, rows.input.dtype()),
             Tensor::of(normalized, grad_weight, rows.parameters), Tensor::of(normalized, grad_bias, rows.parameters)});
}

/// ATen takes statistics of any shape that has an element for each row; only the usual one can be cut.
bool statistics_follow_input(const Call& call) {
  const Shape usual = Rows(call).statistics_shape();
  return call.tensor("mean").shape() == usual && call.tensor("rstd").shape() == usual;
}

void backward_rules(RuleSet& rules) {
  const int row_dims = statistics_follow_input(rules.call()) ? first_normalized_dim(rules.call()) : 0;
  for (int dim = 0; dim < row_dims; ++dim) {
    const Placement shard = Placement::shard(dim);
    rules.add({{"grad_out", shard}, {"input", shard}, {"mean", shard}, {"rstd", shard}},
              {shard, kPendingSum, kPendingSum});
  }
  rules.linear({"grad_out"});
  leave_pending(rules, "bias");
}

std::vector<Traced> expand_backward(const TracedCall& call) {
  const Rows rows(call);
  if (rows.input.numel() == 0 || !statistics_follow_input(call)) return {};
  const Traced grad = precise(call.input("grad_out"));
  const Traced rstd = call.input("rstd");
  const Traced normalized = (precise(call.input("input")) - call.input("mean")) * rstd;
  const auto over_rows = [&](const Traced& terms) {
    const Traced sum = rows.first_dim > 0 ? terms.call("sum.dim_IntList", {dims_between(0, rows.first_dim)}) : terms;
    return narrowed(sum, rows.parameters);
  };

  const auto wanted = output_mask(call);
  std::vector<Traced> results(3);
  if (wanted[0]) {
    const Traced scaled = scale_and_shift(grad, call.input("weight"), {});
    const Traced mean = completed_mean(scaled, rows.normalized_dims());
    const Traced projection = completed_mean(scaled * normalized, rows.normalized_dims());
    results[0] = ((scaled - mean - normalized * projection) * rstd).to(rows.input.dtype()).call("contiguous");
  }
  if (wanted[1]) results[1] = over_rows(grad * normalized);
  if (wanted[2]) results[2] = over_rows(grad);
  return results;
}

SampledArguments sample_forward(Sampler& s) {
  const Shape shape = s.shape(1, 4);
  const Shape normalized(shape.begin() + s.integer(0, std::ssize(shape) - 1), shape.end());
  const DType dtype = s.floating();
  return {{s.tensor(shape, dtype), normalized, sample_optional(s, normalized, dtype),
           sample_optional(s, normalized, dtype), s.pick<double>({1e-5, 0.5})}};
}

SampledArguments sample_backward(Sampler& s) {
  const Shape shape = s.shape(1, 4);
  const int64_t first_dim = s.integer(0, std::ssize(shape) - 1);
  const Shape normalized(shape.begin() + first_dim, shape.end());
  Shape statistics = shape;
  std::fill(statistics.begin() + first_dim, statistics.end(), 1);
  const DType dtype = s.floating();
  Values arguments = {s.tensor(shape, dtype),
                      s.tensor(shape, dtype),
                      normalized,
                      s.tensor(statistics, dtype),
                      s.tensor(statistics, dtype, Domain::between(0.125, 2)),
                      sample_optional(s, normalized, dtype),
                      sample_optional(s, normalized, dtype)};
  arguments.push_back(sample_output_mask(s, !arguments[5].is_none(), !arguments[6].is_none()));
  return {arguments};
}

}  // namespace

void register_layer_norm(Registry& registry) {
  registry
      .define(
          "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) "
          "-> (Tensor, Tensor, Tensor)")
      .shapes(forward_shapes)
      .kernel(forward)
      .rules(forward_rules)
      .expansion(expand_forward)
      .samples(sample_forward);
  registry
      .define(
          "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, "
          "Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)")
      .shapes(backward_shapes)
      .kernel(backward)
      .rules(backward_rules)
      .expansion(expand_backward)
      .samples(sample_backward);
}

}  // namespace shardsim::ops::nn
