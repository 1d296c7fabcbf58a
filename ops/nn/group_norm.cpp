// Group norm, which stays sharded by sample or by whole groups of channels.

#include <cmath>

#include "ops/nn/families.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {
namespace {

Tensors shapes(const Call& call) {
  const Tensor input = call.tensor("input");
  const Shape sizes = {call.integer("N"), call.integer("C"), call.integer("HxW")};
  const int64_t groups = call.integer("group");
  if (sizes[1] < 1 || sizes[2] < 1 || element_count(sizes) != input.numel()) {
    refuse("N, C and HxW are {}, but must multiply to the input's {} elements, with C and HxW above 0",
           to_string(sizes), input.numel());
  }
  if (groups < 1 || sizes[1] % groups != 0) refuse("group is {}, but must divide the {} channels", groups, sizes[1]);
  require_shape(call, "weight", {sizes[1]});
  require_shape(call, "bias", {sizes[1]});
  const Tensor statistics = Tensor::meta({sizes[0], groups}, parameter_dtype(call, {"weight", "bias"}));
  return {image_like(input.shape(), input.dtype(), {input}), statistics, statistics};
}

Tensors group_norm(const Call& call) {
  const Tensor input = call.tensor("input");
  const int64_t channels = call.integer("C");
  const int64_t pixels = call.integer("HxW");
  const Shape statistics = {call.integer("N"), call.integer("group")};
  const int64_t length = channels / statistics[1] * pixels;
  const std::vector<double> weight = values_or(call, "weight", channels, 1);
  const std::vector<double> bias = values_or(call, "bias", channels, 0);
  std::vector<double> values = input.to_doubles();
  std::vector<double> means;
  std::vector<double> rstds;
  for (int64_t start = 0; start < input.numel(); start += length) {
    const Population group = {start, length};
    const Moments moments = moments_of(values, group);
    const double rstd = 1 / std::sqrt(moments.variance + call.real("eps"));
    group.for_each([&](int64_t i) {
      const int64_t channel = i / pixels % channels;
      values[i] = (values[i] - moments.mean) * rstd * weight[channel] + bias[channel];
    });
    means.push_back(moments.mean);
    rstds.push_back(rstd);
  }
  const DType parameters = parameter_dtype(call, {"weight", "bias"});
  return {Tensor::of(input.shape(), values, input.dtype()), Tensor::of(statistics, means, parameters),
          Tensor::of(statistics, rstds, parameters)};
}

/// ATen reads the input as N x C x HxW whatever its shape; dims can be cut only where they agree.
bool dims_match_sizes(const Call& call) {
  const Tensor input = call.tensor("input");
  return input.ndim() >= 2 && input.size(0) == call.integer("N") && input.size(1) == call.integer("C");
}

void rules(RuleSet& r) {
  if (!dims_match_sizes(r.call())) return;
  r.add({{"input", Placement::shard(0)}}, {Placement::shard(0)});
  if (r.call().integer("group") == 1) return;
  r.add({{"input", Placement::shard(1)}, {"weight", Placement::shard(0)}, {"bias", Placement::shard(0)}},
        {Placement::shard(1)});
}

Call with_local_sizes(const LocalCall& local) {
  if (!dims_match_sizes(local.global)) return local.call;
  const Tensor piece = local.call.tensor("input");
  return local.call.with("N", piece.size(0))
      .with("C", piece.size(1))
      .with("HxW", size_between(piece.shape(), 2, piece.ndim()));
}

SampledArguments sample(Sampler& s) {
  const int64_t groups = s.pick<int64_t>({1, 2, 3, 4, 6});
  Shape shape = {s.size(), groups * s.integer(1, 2)};
  for (int64_t extra = s.integer(0, 2); extra > 0; --extra) shape.push_back(s.integer(1, 3));
  const DType dtype = s.floating();
  return {{s.tensor(shape, dtype), sample_optional(s, {shape[1]}, dtype), sample_optional(s, {shape[1]}, dtype),
           shape[0], shape[1], size_between(shape, 2, static_cast<int>(shape.size())), groups, 1e-5}};
}

}  // namespace

void register_group_norm(Registry& registry) {
  registry
      .define(
          "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, "
          "int group, float eps) -> (Tensor, Tensor, Tensor)")
      .shapes(shapes)
      .kernel(group_norm)
      .rules(rules)
      .admits([](const Query& query, const Strategy& strategy) {
        return cuts_whole_groups(query.mesh, strategy.inputs[0], 1, query.call.integer("group"));
      })
      .localize(with_local_sizes)
      .local_step([](const LocalCall& local) { return group_norm(local.call.with("group", local.output_shape(1)[1])); })
      .samples(sample);
}

}  // namespace shardsim::ops::nn
