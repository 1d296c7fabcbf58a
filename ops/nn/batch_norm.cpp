// Batch norm. Training on a sharded batch exchanges only per-channel sums, as a synchronised batch norm does.

#include <cmath>

#include "ops/nn/families.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/memory_format.hpp"

namespace shardsim::ops::nn {
namespace {

constexpr Placement kByChannel = Placement::shard(1);
/// The same cut of a vector with an entry for each channel.
constexpr Placement kByEntry = Placement::shard(0);

/// A call's input as `count` channels that are normalised one by one.
struct Channels {
  explicit Channels(const Call& call) : input(call.tensor("input")) {
    if (input.ndim() < 2) refuse("input has shape {}, but needs a batch and a channel dim", to_string(input.shape()));
    count = input.size(1);
    pixels = size_between(input.shape(), 2, input.ndim());
  }

  Population population(int64_t channel) const { return {channel * pixels, pixels, input.size(0), count * pixels}; }
  Shape other_dims() const {
    Shape dims = dims_between(1, input.ndim());
    dims[0] = 0;
    return dims;
  }
  /// A per-channel vector, shaped to broadcast against the input.
  Traced spread(Traced vector) const {
    if (!vector.defined()) return vector;
    for (int dim = 2; dim < input.ndim(); ++dim) vector = vector.call("unsqueeze", {-1});
    return vector;
  }
  /// The reverse, for a statistic with the input's number of dims.
  Traced as_vector(const Traced& statistic) const { return statistic.call("squeeze.dims", {other_dims()}); }
  /// With the dtype and strides that the kernel's result has.
  Traced like_input(const Traced& image) const {
    return image.to(input.dtype()).call("contiguous", {}, {{"memory_format", structure::nearest_format(input)}});
  }

  Tensor input;
  int64_t count = 0;
  int64_t pixels = 0;
};

DType forward_parameters(const Call& call) {
  return parameter_dtype(call, {"weight", "bias", "running_mean", "running_var"});
}

double inverse_deviation(double variance, double eps) { return 1 / std::sqrt(variance + eps); }

/// Cuts those of the `vectors` that the call has. A statistic that is not read may have any shape.
void add_vectors(std::vector<RuleSet::Placed>& inputs, const Call& call, std::initializer_list<const char*> vectors) {
  for (const char* vector : vectors) {
    if (call.has(vector) && call.tensor(vector).ndim() == 1) inputs.push_back({vector, kByEntry});
  }
}

Tensors forward_shapes(const Call& call) {
  const Channels channels(call);
  const Tensor& input = channels.input;
  const bool training = call.flag("training");
  for (const char* vector : {"weight", "bias", "running_mean", "running_var"}) {
    require_shape(call, vector, {channels.count});
  }
  if (call.has("running_mean") != call.has("running_var")) refuse("only one of running_mean and running_var is None");
  if (!training && !call.has("running_mean")) refuse("training is False, which needs running_mean and running_var");
  if (training && input.numel() == 0) refuse("cannot train on an empty input of shape {}", to_string(input.shape()));

  const DType parameters = forward_parameters(call);
  const Tensor saved = Tensor::meta({training ? channels.count : 0}, parameters);
  Tensors outputs = {image_like(input.shape(), input.dtype(), {input}), saved, saved};
  if (call.has("running_mean")) outputs.resize(5, Tensor::meta({channels.count}, parameters));
  return outputs;
}

Tensors forward(const Call& call) {
  const Channels channels(call);
  const bool training = call.flag("training");
  const double momentum = call.real("momentum");
  const double eps = call.real("eps");
  const std::vector<double> weight = values_or(call, "weight", channels.count, 1);
  const std::vector<double> bias = values_or(call, "bias", channels.count, 0);
  std::vector<double> running_mean = values_or(call, "running_mean", channels.count, 0);
  std::vector<double> running_var = values_or(call, "running_var", channels.count, 1);
  std::vector<double> values = channels.input.to_doubles();
  std::vector<double> saved_mean;
  std::vector<double> saved_invstd;
  for (int64_t c = 0; c < channels.count; ++c) {
    const Population population = channels.population(c);
    const Moments moments = training ? moments_of(values, population) : Moments{running_mean[c], running_var[c]};
    const bool constant = training && moments.variance == 0 && eps == 0;
    const double invstd = constant ? 0 : inverse_deviation(moments.variance, eps);
    population.for_each([&](int64_t i) { values[i] = (values[i] - moments.mean) * invstd * weight[c] + bias[c]; });
    if (!training) continue;
    saved_mean.push_back(moments.mean);
    saved_invstd.push_back(invstd);
    const double unbiased = moments.variance * population.count() / (population.count() - 1);
    running_mean[c] = momentum * moments.mean + (1 - momentum) * running_mean[c];
    running_var[c] = momentum * unbiased + (1 - momentum) * running_var[c];
  }

  const DType parameters = forward_parameters(call);
  const auto vector = [&](const std::vector<double>& entries) {
    return Tensor::of({std::ssize(entries)}, entries, parameters);
  };
  Tensors outputs = {Tensor::of(channels.input.shape(), values, channels.input.dtype()), vector(saved_mean),
                     vector(saved_invstd)};
  if (call.has("running_mean")) outputs.insert(outputs.end(), {vector(running_mean), vector(running_var)});
  return outputs;
}

void forward_rules(RuleSet& rules) {
  const Call& call = rules.call();
  std::vector<RuleSet::Placed> inputs = {{"input", kByChannel}};
  add_vectors(inputs, call, {"weight", "bias", "running_mean", "running_var"});
  Placements outputs(rules.outputs().size(), kByEntry);
  outputs[0] = kByChannel;
  rules.add(inputs, outputs);
  if (call.flag("training")) return;

  for (const int64_t dim : Channels(call).other_dims()) {
    outputs.assign(outputs.size(), kReplicate);
    outputs[0] = Placement::shard(static_cast<int>(dim));
    rules.add({{"input", outputs[0]}}, outputs);
  }
}

std::vector<Traced> expand_forward(const TracedCall& call) {
  // Without eps, a constant channel needs the kernel's special case.
  if (!call.flag("training") || call.real("eps") == 0) return {};
  const Channels channels(call);
  const DType parameters = forward_parameters(call);
  const Traced x = precise(call.input("input"));
  const Traced mean = completed_mean(x, channels.other_dims());
  const Traced centered = x - mean;
  const Traced variance = completed_mean(centered * centered, channels.other_dims());
  const Traced invstd = (variance + call.real("eps")).call("rsqrt");
  const Traced result =
      scale_and_shift(centered * invstd, channels.spread(call.input("weight")), channels.spread(call.input("bias")));
  std::vector<Traced> outputs = {channels.like_input(result), channels.as_vector(mean).to(parameters),
                                 channels.as_vector(invstd).to(parameters)};
  if (!call.has("running_mean")) return outputs;

  const double momentum = call.real("momentum");
  const auto blend = [&](const char* running, const Traced& statistic) {
    return (channels.as_vector(statistic) * momentum + call.input(running).to(DType::float64) * (1 - momentum))
        .to(parameters);
  };
  const double count = channels.population(0).count();
  outputs.push_back(blend("running_mean", mean));
  outputs.push_back(blend("running_var", variance * count / (count - 1)));
  return outputs;
}

/// The two statistics that the backward pass reads: the batch's, or the running ones.
std::array<const char*, 2> statistics_read(const Call& call) {
  if (call.flag("train")) return {"save_mean", "save_invstd"};
  return {"running_mean", "running_var"};
}

DType backward_parameters(const Call& call) {
  const auto [mean, spread] = statistics_read(call);
  return parameter_dtype(call, {"weight", mean, spread});
}

Tensors backward_shapes(const Call& call) {
  const Channels channels(call);
  const Tensor& input = channels.input;
  require_shape(call, "grad_out", input.shape());
  require_dtype(call, "grad_out", input.dtype());
  require_shape(call, "weight", {channels.count});
  for (const char* statistic : statistics_read(call)) {
    if (!call.has(statistic)) refuse("train is {}, which needs {}", to_string(call.scalar("train")), statistic);
    require_shape(call, statistic, {channels.count});
  }
  const Tensor vector = Tensor::meta({channels.count}, backward_parameters(call));
  return only_wanted(call, {image_like(input.shape(), input.dtype(), {input}), vector, vector});
}

Tensors backward(const Call& call) {
  const Channels channels(call);
  const bool train = call.flag("train");
  const std::vector<double> weight = values_or(call, "weight", channels.count, 1);
  const std::vector<double> means = call.tensor(statistics_read(call)[0]).to_doubles();
  const std::vector<double> spreads = call.tensor(statistics_read(call)[1]).to_doubles();
  std::vector<double> x = channels.input.to_doubles();
  std::vector<double> grad = call.tensor("grad_out").to_doubles();
  std::vector<double> grad_weight(channels.count);
  std::vector<double> grad_bias(channels.count);
  for (int64_t c = 0; c < channels.count; ++c) {
    const Population population = channels.population(c);
    const double invstd = train ? spreads[c] : inverse_deviation(spreads[c], call.real("eps"));
    population.for_each([&](int64_t i) {
      x[i] = (x[i] - means[c]) * invstd;
      grad_weight[c] += grad[i] * x[i];
      grad_bias[c] += grad[i];
    });
    population.for_each([&](int64_t i) {
      if (train) grad[i] -= (grad_bias[c] + x[i] * grad_weight[c]) / population.count();
      grad[i] *= invstd * weight[c];
    });
  }
  const DType parameters = backward_parameters(call);
  return only_wanted(call, {Tensor::of(channels.input.shape(), grad, channels.input.dtype()),
                            Tensor::of({channels.count}, grad_weight, parameters),
                            Tensor::of({channels.count}, grad_bias, parameters)});
}

void backward_rules(RuleSet& rules) {
  const Call& call = rules.call();
  const Channels channels(call);
  std::vector<RuleSet::Placed> inputs = {{"grad_out", kByChannel}, {"input", kByChannel}};
  add_vectors(inputs, call, {"weight", "running_mean", "running_var", "save_mean", "save_invstd"});
  rules.add(inputs, {kByChannel, kByEntry, kByEntry});
  // In training, only the input's gradient needs sums over the whole batch.
  if (!call.flag("train") || !output_mask(call)[0]) {
    for (const int64_t dim : channels.other_dims()) {
      const Placement shard = Placement::shard(static_cast<int>(dim));
      rules.add({{"grad_out", shard}, {"input", shard}}, {shard, kPendingSum, kPendingSum});
    }
  }
  rules.linear({"grad_out"});
}

std::vector<Traced> expand_backward(const TracedCall& call) {
  const Channels channels(call);
  const auto wanted = output_mask(call);
  if (!call.flag("train") || !wanted[0] || channels.input.numel() == 0) return {};
  const Traced grad = precise(call.input("grad_out"));
  const Traced invstd = channels.spread(call.input("save_invstd"));
  const Traced normalized = (precise(call.input("input")) - channels.spread(call.input("save_mean"))) * invstd;
  const Traced grad_weight = completed(sum_keeping(grad * normalized, channels.other_dims()));
  const Traced grad_bias = completed(sum_keeping(grad, channels.other_dims()));
  const Traced centered = grad - (normalized * grad_weight + grad_bias) / channels.population(0).count();
  const Traced grad_input = scale_and_shift(centered * invstd, channels.spread(call.input("weight")), {});
  const DType parameters = backward_parameters(call);
  return {channels.like_input(grad_input), wanted[1] ? channels.as_vector(grad_weight).to(parameters) : Traced(),
          wanted[2] ? channels.as_vector(grad_bias).to(parameters) : Traced()};
}

enum class RunningStatistics : uint8_t { absent, optional, required };

SampledArguments sample_forward(Sampler& s, RunningStatistics running) {
  const Shape shape = s.shape(2, 4);
  const Shape vector = {shape[1]};
  const DType dtype = s.floating();
  Values arguments = {s.tensor(shape, dtype), sample_optional(s, vector, dtype), sample_optional(s, vector, dtype)};
  const bool tracked = running == RunningStatistics::required || (running == RunningStatistics::optional && s.chance());
  if (running != RunningStatistics::absent) {
    arguments.push_back(tracked ? s.tensor(vector, dtype) : Value());
    arguments.push_back(tracked ? s.tensor(vector, dtype, Domain::between(0.5, 4)) : Value());
  }
  arguments.insert(arguments.end(), {!tracked || s.chance(), 0.125, s.pick<double>({1e-5, 0.5})});
  return {arguments};
}

SampledArguments sample_backward(Sampler& s) {
  const Shape shape = s.shape(2, 4);
  const Shape vector = {shape[1]};
  const DType dtype = s.floating();
  const Domain positive = Domain::between(0.5, 4);
  return {{s.tensor(shape, dtype), s.tensor(shape, dtype), sample_optional(s, vector, dtype), s.tensor(vector, dtype),
           s.tensor(vector, dtype, positive), s.tensor(vector, dtype), s.tensor(vector, dtype, positive), s.chance(),
           1e-5, sample_output_mask(s)}};
}

OpBuilder define_forward(OpBuilder op, RunningStatistics running) {
  return op.shapes(forward_shapes)
      .kernel(forward)
      .rules(forward_rules)
      .local_step(unchecked(forward))
      .expansion(expand_forward)
      .writes_only_if([](const Call& call, std::string_view) { return call.flag("training"); })
      .samples([running](Sampler& s) { return sample_forward(s, running); });
}

}  // namespace

void register_batch_norm(Registry& registry) {
  define_forward(registry.define("aten::native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, "
                                 "Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps) "
                                 "-> (Tensor, Tensor, Tensor)"),
                 RunningStatistics::optional)
      .also_writes({"running_mean", "running_var"});
  define_forward(registry.define("aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, "
                                 "Tensor(a!) running_mean, Tensor(b!) running_var, bool training, float momentum, "
                                 "float eps) -> (Tensor, Tensor, Tensor)"),
                 RunningStatistics::required);
  define_forward(registry.define("aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, "
                                 "bool training, float momentum, float eps) -> (Tensor, Tensor, Tensor)"),
                 RunningStatistics::absent);
  registry
      .define(
          "aten::native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, "
          "Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[3] output_mask) "
          "-> (Tensor, Tensor, Tensor)")
      .shapes(backward_shapes)
      .kernel(backward)
      .rules(backward_rules)
      .expansion(expand_backward)
      .samples(sample_backward);
}

}  // namespace shardsim::ops::nn
