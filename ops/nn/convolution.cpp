// Convolution in one to three dims, grouped or transposed, and its backward pass.

#include "ops/math/gemm.hpp"
#include "ops/nn/convolution_kernel.hpp"
#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::nn {
namespace {

using structure::add_sizes;
using structure::multiply_sizes;

constexpr Placement kBySample = Placement::shard(0);
constexpr Placement kByChannel = Placement::shard(1);
/// The weight's and the bias's first dim.
constexpr Placement kByFilter = Placement::shard(0);

/// A call's geometry, for a given shape of its output.
Convolution convolution_of(const Call& call, const Shape& output) {
  const Shape input = call.tensor("input").shape();
  const size_t dims = input.size() - 2;
  const bool transposed = call.flag("transposed");
  return {.source = transposed ? output : input,
          .target = transposed ? input : output,
          .weight = call.tensor("weight").shape(),
          .stride = per_dim(call, "stride", dims, 1),
          .padding = per_dim(call, "padding", dims, 0),
          .dilation = per_dim(call, "dilation", dims, 1)};
}

/// Checks all but the spatial sizes, and gives the number of output channels.
int64_t output_channels(const Call& call) {
  const Tensor input = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  const int64_t groups = call.integer("groups");
  if (weight.ndim() < 3 || weight.ndim() > 5 || input.ndim() != weight.ndim()) {
    refuse("input has shape {} and weight {}, but both must have 3, 4 or 5 dims", to_string(input.shape()),
           to_string(weight.shape()));
  }
  if (input.dtype() == DType::boolean) refuse("input is {}, but must hold numbers", describe(input));
  require_dtype(call, "weight", input.dtype());
  if (weight.numel() == 0) refuse("weight has shape {}, but must not be empty", to_string(weight.shape()));
  if (groups < 1 || weight.size(0) % groups != 0) {
    refuse("groups is {}, but must divide the weight's first size {}", groups, weight.size(0));
  }
  const bool transposed = call.flag("transposed");
  const int64_t taken = transposed ? weight.size(0) : weight.size(1) * groups;
  if (input.size(1) != taken) {
    refuse("input has {} channels, but weight {} with groups={} takes {}", input.size(1), to_string(weight.shape()),
           groups, taken);
  }
  return transposed ? weight.size(1) * groups : weight.size(0);
}

Shape output_shape(const Call& call) {
  const Shape input = call.tensor("input").shape();
  const int64_t channels = output_channels(call);
  const Convolution geometry = convolution_of(call, {});
  const Shape extra = per_dim(call, "output_padding", input.size() - 2, 0);
  Shape output = {input[0], channels};
  for (size_t dim = 0; dim < extra.size(); ++dim) {
    const int64_t size = input[dim + 2];
    const int64_t stride = geometry.stride[dim];
    const int64_t span = add_sizes(multiply_sizes(geometry.weight[dim + 2] - 1, geometry.dilation[dim]), 1);
    const int64_t overhang = span - 2 * geometry.padding[dim];
    if (!call.flag("transposed")) {
      output.push_back(size < overhang ? 0 : add_sizes(size, -overhang) / stride + 1);
    } else if (extra[dim] < stride || extra[dim] < geometry.dilation[dim]) {
      output.push_back(add_sizes(multiply_sizes(size - 1, stride), add_sizes(overhang, extra[dim])));
    } else {
      refuse("output_padding is {}, but must be below the stride or the dilation", to_string(extra));
    }
    if (output.back() < (call.flag("transposed") ? 0 : 1) || (size == 0 && input[0] > 0)) {
      refuse("dim {} has size {}, too small for a window that spans {} with padding {}", dim + 2, size, span,
             geometry.padding[dim]);
    }
  }
  return output;
}

/// A result of the input's dtype. As in ATen, channels-last spreads from either operand.
Tensor result_meta(const Call& call, const Shape& shape) {
  return image_like(shape, call.tensor("input").dtype(), {call.tensor("input"), call.tensor("weight")});
}

Tensors forward_shapes(const Call& call) {
  const Shape output = output_shape(call);
  require_dtype(call, "bias", call.tensor("input").dtype());
  require_shape(call, "bias", {output[1]});
  return {result_meta(call, output)};
}

Tensors forward(const Call& call, const Shape& output) {
  const Convolution convolution = convolution_of(call, output);
  const Tensor input = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  const Tensor result =
      call.flag("transposed") ? convolution.to_source(input, weight) : convolution.to_target(input, weight);
  if (call.has("bias")) {
    Shape along_channels(output.size(), 1);
    along_channels[1] = output[1];
    accumulate(result, call.tensor("bias").reshape(along_channels));
  }
  return {result.to(input.dtype())};
}

Tensors backward_shapes(const Call& call) {
  const Shape output = output_shape(call);
  const Tensor input = call.tensor("input");
  require_dtype(call, "grad_output", input.dtype());
  require_shape(call, "grad_output", output);
  return only_wanted(call, {result_meta(call, input.shape()), result_meta(call, call.tensor("weight").shape()),
                            Tensor::meta({output[1]}, input.dtype())});
}

Tensor sum_by_channel(const Tensor& image) {
  const int64_t channels = image.size(1);
  const int64_t terms = image.size(0) * size_between(image.shape(), 2, image.ndim());
  const Tensor rows = image.transpose(0, 1).reshape({channels, terms});
  return math::matrix_product(rows, Tensor::full({terms, 1}, 1, image.dtype())).reshape({channels});
}

Tensors backward(const Call& call) {
  const Tensor grad = call.tensor("grad_output");
  const Tensor input = call.tensor("input");
  const Tensor weight = call.tensor("weight");
  const Convolution convolution = convolution_of(call, grad.shape());
  const bool transposed = call.flag("transposed");
  const auto wanted = output_mask(call);
  Tensors results(3);
  if (wanted[0]) results[0] = transposed ? convolution.to_target(grad, weight) : convolution.to_source(grad, weight);
  if (wanted[1]) results[1] = transposed ? convolution.to_weight(grad, input) : convolution.to_weight(input, grad);
  if (wanted[2]) results[2] = sum_by_channel(grad);
  for (Tensor& result : results) {
    if (result.defined()) result = result.to(grad.dtype());
  }
  return results;
}

/// The cuts of the weight that go with a cut of the output's channels, and of the input's.
struct WeightCuts {
  explicit WeightCuts(const Call& call)
      : by_output(Placement::shard(call.flag("transposed") ? 1 : 0)), by_input(Placement::shard(1 - by_output.dim)) {}

  Placement by_output;
  Placement by_input;
};

/// The batch dim, and the spatial dims in which each output pixel reads only the input pixel in its place.
Placements independent_cuts(const Call& call) {
  const Convolution geometry = convolution_of(call, output_shape(call));
  Placements cuts = {kBySample};
  for (size_t dim = 0; dim < geometry.stride.size(); ++dim) {
    if (geometry.weight[dim + 2] == 1 && geometry.stride[dim] == 1 && geometry.padding[dim] == 0 &&
        geometry.source[dim + 2] == geometry.target[dim + 2]) {
      cuts.push_back(Placement::shard(static_cast<int>(dim) + 2));
    }
  }
  return cuts;
}

void forward_rules(RuleSet& rules) {
  for (const Placement& cut : independent_cuts(rules.call())) rules.add({{"input", cut}}, {cut});
  if (rules.call().integer("groups") > 1) {
    rules.add({{"input", kByChannel}, {"weight", kByFilter}, {"bias", kByFilter}}, {kByChannel});
  } else {
    const WeightCuts weight(rules.call());
    rules.add({{"weight", weight.by_output}, {"bias", kByFilter}}, {kByChannel});
    rules.add({{"input", kByChannel}, {"weight", weight.by_input}, {"bias", kPendingSum}}, {kPendingSum});
  }
  rules.linear({"input", "bias"}).linear({"weight", "bias"});
}

void backward_rules(RuleSet& rules) {
  for (const Placement& cut : independent_cuts(rules.call())) {
    rules.add({{"grad_output", cut}, {"input", cut}}, {cut, kPendingSum, kPendingSum});
  }
  if (rules.call().integer("groups") > 1) {
    rules.add({{"grad_output", kByChannel}, {"input", kByChannel}, {"weight", kByFilter}},
              {kByChannel, kByFilter, kByFilter});
  } else {
    const WeightCuts weight(rules.call());
    rules.add({{"grad_output", kByChannel}, {"weight", weight.by_output}}, {kPendingSum, weight.by_output, kByFilter});
    rules.add({{"input", kByChannel}, {"weight", weight.by_input}}, {kByChannel, weight.by_input, kReplicate});
  }
  rules.linear({"grad_output"});
  for (const Placement& pending : kPendingLinear) {
    if (!can_be_pending(rules.call().tensor("input").dtype(), pending.reduction)) continue;
    rules.add({{"input", pending}}, {kReplicate, pending, kReplicate});
    rules.add({{"weight", pending}}, {pending, kReplicate, kReplicate});
  }
}

/// With one channel a group on both sides, any cut of the channels falls between groups.
bool keeps_groups_whole(const Query& query, const Strategy& strategy) {
  const int64_t groups = query.call.integer("groups");
  const Tensor weight = query.call.tensor("weight");
  return groups == 1 || (weight.size(0) == groups && weight.size(1) == 1) ||
         cuts_whole_groups(query.mesh, strategy.inputs[query.call.slot("input")], 1, groups);
}

/// A valid convolution, drawn from the target's side so that every window fits.
struct SampledConvolution {
  explicit SampledConvolution(Sampler& s)
      : dtype(s.chance(0.85) ? s.floating() : DType::int64), transposed(s.chance(0.3)) {
    const int64_t groups = s.pick<int64_t>({1, 1, 1, 2, 3, 6});
    const int64_t widest = groups == 1 ? 5 : 2;
    weight = {groups * s.integer(1, widest), s.integer(1, widest)};
    Shape source = {s.integer(1, 4), groups * weight[1]};
    Shape target = {source[0], weight[0]};
    Shape stride, padding, dilation, extra;
    for (int64_t dims = s.pick<int64_t>({1, 1, 2, 2, 3}), left = dims; left > 0; --left) {
      weight.push_back(s.integer(1, dims == 1 ? 3 : 2));
      target.push_back(s.integer(1, 5 - dims));
      stride.push_back(s.chance(0.3) ? 2 : 1);
      dilation.push_back(s.chance(0.2) ? 2 : 1);
      extra.push_back(s.integer(0, stride.back() - 1));
      const int64_t padded = (target.back() - 1) * stride.back() + (weight.back() - 1) * dilation.back() + 1;
      padding.push_back(padded > 2 && s.chance(0.4) ? 1 : 0);
      source.push_back(padded + extra.back() - 2 * padding.back());
    }
    input = transposed ? target : source;
    output = transposed ? source : target;
    options = {stride, padding, dilation, transposed, transposed ? extra : Shape(extra.size(), 0), groups};
  }

  Values with_options(Values arguments) const {
    arguments.insert(arguments.end(), options.begin(), options.end());
    return arguments;
  }

  DType dtype;
  bool transposed;
  Shape input;
  Shape output;
  Shape weight;
  Values options;
};

SampledArguments sample_forward(Sampler& s) {
  const SampledConvolution drawn(s);
  return {drawn.with_options({s.tensor(drawn.input, drawn.dtype), s.tensor(drawn.weight, drawn.dtype),
                              sample_optional(s, {drawn.output[1]}, drawn.dtype)})};
}

SampledArguments sample_backward(Sampler& s) {
  const SampledConvolution drawn(s);
  Values arguments = drawn.with_options({s.tensor(drawn.output, drawn.dtype), s.tensor(drawn.input, drawn.dtype),
                                         s.tensor(drawn.weight, drawn.dtype), Shape{drawn.output[1]}});
  arguments.push_back(sample_output_mask(s));
  return {arguments};
}

}  // namespace

void register_convolution(Registry& registry) {
  const std::string options =
      "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups";
  registry.define("aten::convolution(Tensor input, Tensor weight, Tensor? bias, " + options + ") -> Tensor")
      .shapes(forward_shapes)
      .kernel([](const Call& call) { return forward(call, output_shape(call)); })
      .rules(forward_rules)
      .admits(keeps_groups_whole)
      .local_step([](const LocalCall& local) { return forward(local.call, local.output_shape()); })
      .samples(sample_forward);
  registry
      .define("aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, " +
              options + ", bool[3] output_mask) -> (Tensor, Tensor, Tensor)")
      .shapes(backward_shapes)
      .kernel(backward)
      .rules(backward_rules)
      .admits(keeps_groups_whole)
      .local_step(unchecked(backward))
      .samples(sample_backward);
}

}  // namespace shardsim::ops::nn
