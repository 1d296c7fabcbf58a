// The softmax family. Where the softmax dim is sharded, ranks exchange only each row's maximum and sum.

#include "ops/nn/families.hpp"
#include "ops/nn/softmax_rows.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {
namespace {

DType result_dtype(const Call& call) { return call.dtype_or("dtype", call.tensor("self").dtype()); }

Tensors forward_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const DType dtype = result_dtype(call);
  wrap_dim(call.integer("dim"), self.ndim());
  if (call.flag("half_to_float")) refuse("half_to_float is True, which ATen does not support on a CPU");
  if (!is_floating(dtype) && self.numel() > 0) refuse("needs a floating point dtype, but got {}", to_string(dtype));
  return {Tensor::meta(self.shape(), dtype)};
}

Tensors backward_shapes(const Call& call) {
  const Tensor grad = call.tensor("grad_output");
  wrap_dim(call.integer("dim"), grad.ndim());
  require_floating(call, "grad_output");
  require_dtype(call, "output", grad.dtype());
  require_shape(call, "output", grad.shape());
  if (grad.dtype() == DType::float32 && call.value("input_dtype").dtype() == DType::float16) {
    refuse("input_dtype is float16 and the gradient float32, which ATen does not support on a CPU");
  }
  return {Tensor::meta(grad.shape(), grad.dtype())};
}

void shard_other_dims(RuleSet& rules) {
  const int ndim = rules.outputs()[0].ndim();
  const int softmax_dim = wrap_dim(rules.call().integer("dim"), ndim);
  for (int dim = 0; dim < ndim; ++dim) {
    if (dim == softmax_dim) continue;
    const Placement shard = Placement::shard(dim);
    rules.add({.inputs = Placements(rules.call().tensors().size(), shard), .outputs = {shard}, .any_shard_kind = true});
  }
}

std::vector<Traced> expand_forward(const TracedCall& call, Softmax kind) {
  const Traced self = call.input("self");
  if (self.numel() == 0 || self.ndim() == 0) return {};
  const Shape dim = {call.integer("dim")};
  const DType dtype = result_dtype(call);
  const Traced x = widened(self.to(dtype));

  Traced largest = completed(x.call("amax", {dim, true}));
  // With a finite shift, a row that is all -inf sums to 0. Any other row sums to at least 1.
  if (kind == Softmax::safe) largest = largest.call("clamp_min", {lowest_value(x.dtype())});
  const Traced shifted = x - largest;
  const Traced powers = shifted.call("exp");
  Traced sum = completed(sum_keeping(powers, dim));
  if (kind == Softmax::safe) sum = sum.call("clamp_min", {1.0});
  return {(kind == Softmax::log ? shifted - sum.call("log") : powers / sum).to(dtype).call("contiguous")};
}

std::vector<Traced> expand_backward(const TracedCall& call, Softmax kind) {
  const Traced given = call.input("grad_output");
  if (given.numel() == 0 || given.ndim() == 0) return {};
  const Shape dim = {call.integer("dim")};
  const Traced grad = widened(given);
  const Traced output = widened(call.input("output"));
  const Traced result = kind == Softmax::log ? grad - output.call("exp") * completed(sum_keeping(grad, dim))
                                             : output * (grad - completed(sum_keeping(grad * output, dim)));
  return {result.to(given.dtype()).call("contiguous")};
}

SampledArguments sample_forward(Sampler& s, Softmax kind) {
  const Shape shape = s.shape(0, 4);
  Values arguments = {s.tensor(shape, s.floating()), s.dim(shape.size())};
  if (kind != Softmax::safe) {
    arguments.emplace_back(false);
  } else if (s.chance(0.3)) {
    arguments.emplace_back(s.floating());
  }
  return {arguments};
}

SampledArguments sample_backward(Sampler& s, Softmax kind) {
  const Shape shape = s.shape(0, 4);
  const DType dtype = s.floating();
  const Domain outputs = kind == Softmax::log ? Domain::between(-8, 0) : Domain::between(0, 1);
  return {{s.tensor(shape, dtype), s.tensor(shape, dtype, outputs), s.dim(shape.size()), dtype}};
}

void define_forward(OpBuilder op, Softmax kind) {
  op.shapes(forward_shapes)
      .kernel([kind](const Call& call) {
        return Tensors{softmax(call.tensor("self").to(result_dtype(call)), call.integer("dim"), kind)};
      })
      .rules(shard_other_dims)
      .expansion([kind](const TracedCall& call) { return expand_forward(call, kind); })
      .samples([kind](Sampler& s) { return sample_forward(s, kind); });
}

void define_backward(OpBuilder op, Softmax kind) {
  op.shapes(backward_shapes)
      .kernel([kind](const Call& call) {
        return Tensors{softmax_backward(call.tensor("grad_output"), call.tensor("output"), call.integer("dim"), kind)};
      })
      .rules([kind](RuleSet& rules) {
        shard_other_dims(rules);
        // The log form is linear too, but for a confident row it cancels, and each piece would lose other digits.
        if (kind != Softmax::log) rules.linear({"grad_output"});
      })
      .expansion([kind](const TracedCall& call) { return expand_backward(call, kind); })
      .samples([kind](Sampler& s) { return sample_backward(s, kind); });
}

}  // namespace

void register_softmax(Registry& registry) {
  define_forward(registry.define("aten::_softmax(Tensor self, int dim, bool half_to_float) -> Tensor"), Softmax::plain);
  define_forward(registry.define("aten::_log_softmax(Tensor self, int dim, bool half_to_float) -> Tensor"),
                 Softmax::log);
  define_forward(registry.define("aten::_safe_softmax(Tensor self, int dim, ScalarType? dtype=None) -> Tensor"),
                 Softmax::safe);
  define_backward(registry.define("aten::_softmax_backward_data(Tensor grad_output, Tensor output, int dim, "
                                  "ScalarType input_dtype) -> Tensor"),
                  Softmax::plain);
  define_backward(registry.define("aten::_log_softmax_backward_data(Tensor grad_output, Tensor output, int dim, "
                                  "ScalarType input_dtype) -> Tensor"),
                  Softmax::log);
}

}  // namespace shardsim::ops::nn
