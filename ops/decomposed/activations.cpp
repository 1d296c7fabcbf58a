// Activations and their gradients.

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

Traced softmax_by(const TracedCall& call, const char* inner) {
  const Traced self = call.input("self");
  return self.to(call.dtype_or("dtype", self.dtype())).call(inner, {call.forward("dim"), false});
}

Values sample_softmax(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  if (s.chance(0.7)) return {s.tensor(shape, s.floating()), s.dim(shape.size())};
  return {s.tensor(shape, s.numeric()), s.dim(shape.size()), s.floating()};
}

Traced glu(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self"});
  const Traced self = operand(call, "self", dtype);
  const int dim = wrap_dim(call.integer("dim"), self.ndim());
  const int64_t size = self.size(dim);
  if (size % 2 != 0) refuse("dim {} has size {}, but must be even to be halved", dim, size);
  const Traced gate = self.call("slice.Tensor", {dim, size / 2, size}).call("sigmoid");
  return (self.call("slice.Tensor", {dim, 0, size / 2}) * gate).to(dtype);
}

Values sample_glu(Sampler& s) {
  Shape shape = s.shape(1, 3);
  const int64_t dim = s.integer(0, std::ssize(shape) - 1);
  shape[dim] = 2 * s.integer(1, 3);
  return {s.tensor(shape, s.floating()), dim};
}

Traced hardswish(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self"});
  const Traced x = operand(call, "self", dtype);
  return (x * (x + 3).call("clamp", {0, 6}) / 6).to(dtype);
}

/// The operands of an activation's gradient: the incoming gradient, and the value that the forward pass saved.
struct Backward {
  Backward(const TracedCall& call, const char* saved)
      : dtype(floating_result_type(call, {"grad_output", saved})),
        grad(operand(call, "grad_output", dtype)),
        x(operand(call, saved, dtype)) {}

  DType dtype;
  Traced grad;
  Traced x;
};

Traced hardswish_backward(const TracedCall& call) {
  const auto [dtype, grad, x] = Backward(call, "self");
  const Traced sloped = where(x.call("lt", {3}), grad * (x / 3 + 0.5), grad);
  return sloped.call("masked_fill", {x.call("le", {-3}), 0}).to(dtype);
}

Traced hardtanh_backward(const TracedCall& call) {
  const auto [dtype, grad, x] = Backward(call, "self");
  const Traced below = x.call("le", {call.forward("min_val")});
  const Traced above = x.call("ge", {call.forward("max_val")});
  return grad.call("masked_fill", {below.call("logical_or", {above}), 0}).to(dtype);
}

Traced leaky_relu_backward(const TracedCall& call) {
  const double slope = call.real("negative_slope");
  if (call.flag("self_is_result") && slope < 0) {
    refuse("negative_slope is {}, so a result does not tell the sign of its input", slope);
  }
  const auto [dtype, grad, x] = Backward(call, "self");
  return where(x.call("gt", {0}), grad, grad * slope).to(dtype);
}

Traced elu_backward(const TracedCall& call) {
  const bool is_result = call.flag("is_result");
  const double alpha = call.real("alpha");
  if (is_result && alpha < 0) refuse("alpha is {}, so a result does not tell the sign of its input", alpha);
  const double scale = call.real("scale");
  const double input_scale = call.real("input_scale");
  const auto [dtype, grad, x] = Backward(call, "self_or_result");
  const Traced above_floor = is_result ? x + alpha * scale : (x * input_scale).call("exp") * (alpha * scale);
  return where(x.call("le", {0}), grad * input_scale * above_floor, grad * scale).to(dtype);
}

Traced softplus_backward(const TracedCall& call) {
  const auto [dtype, grad, x] = Backward(call, "self");
  const Traced scaled = x * call.real("beta");
  return where(scaled.call("gt", {call.forward("threshold")}), grad, grad * scaled.call("sigmoid")).to(dtype);
}

/// The buffer is what ATen keeps on a CPU.
std::vector<Traced> log_sigmoid_forward(const TracedCall& call) {
  const Traced self = call.input("self");
  return {self.call("log_sigmoid"), (-self.call("abs")).call("exp")};
}

/// The buffer is not read: on other devices it is empty.
Traced log_sigmoid_backward(const TracedCall& call) {
  const auto [dtype, grad, x] = Backward(call, "self");
  return (grad * (-x).call("sigmoid")).to(dtype);
}

}  // namespace

void register_activations(Registry& registry) {
  registry.define("aten::log_sigmoid_forward(Tensor self) -> (Tensor output, Tensor buffer)")
      .decomposition(log_sigmoid_forward)
      .samples([](Sampler& s) { return SampledArguments{sample_alike(s, 1)}; });
  define(registry, "log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer)", log_sigmoid_backward,
         [](Sampler& s) { return sample_alike(s, 3); });
  define(
      registry, "softmax.int(Tensor self, int dim, ScalarType? dtype=None)",
      [](const TracedCall& call) { return softmax_by(call, "_softmax"); }, sample_softmax);
  define(
      registry, "log_softmax.int(Tensor self, int dim, ScalarType? dtype=None)",
      [](const TracedCall& call) { return softmax_by(call, "_log_softmax"); }, sample_softmax);
  define(
      registry, "square(Tensor self)", [](const TracedCall& call) { return call.input("self").call("pow", {2}); },
      [](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        return Values{s.tensor(shape, s.any_dtype())};
      });
  define(registry, "glu(Tensor self, int dim=-1)", glu, sample_glu);
  define(registry, "hardswish(Tensor self)", hardswish, [](Sampler& s) { return sample_alike(s, 1); });
  define(registry, "hardswish_backward(Tensor grad_output, Tensor self)", hardswish_backward,
         [](Sampler& s) { return sample_alike(s, 2); });
  define(registry, "hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val)",
         hardtanh_backward, [](Sampler& s) {
           return followed_by(sample_alike(s, 2), {-1, 2.5});
         });
  define(registry, "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, bool self_is_result)",
         leaky_relu_backward, [](Sampler& s) {
           return followed_by(sample_alike(s, 2), {0.25, false});
         });
  define(registry,
         "elu_backward(Tensor grad_output, Scalar alpha, Scalar scale, Scalar input_scale, bool is_result, "
         "Tensor self_or_result)",
         elu_backward, [](Sampler& s) {
           const Values tensors = sample_alike(s, 2);
           return Values{tensors[0], 1.5, s.number(), 0.5, s.chance(), tensors[1]};
         });
  define(registry, "softplus_backward(Tensor grad_output, Tensor self, Scalar beta, Scalar threshold)",
         softplus_backward, [](Sampler& s) {
           return followed_by(sample_alike(s, 2), {2, 5});
         });
}

}  // namespace shardsim::ops::decomposed
