// Reductions, and the norms that are built from them.

#include <cmath>

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"
#include "ops/nn/layer_norm.hpp"

namespace shardsim::ops::decomposed {
namespace {

/// A `dim` argument of any form as a list; an empty one means all dims.
Shape dim_list(const Call& call) {
  if (!call.has("dim")) return {};
  return call.value("dim").is_list() ? call.integers("dim") : Shape{call.integer("dim")};
}

std::vector<Traced> aminmax(const TracedCall& call) {
  const Traced self = call.input("self");
  const Values options = {dim_list(call), call.flag("keepdim")};
  return {self.call("amin", options), self.call("amax", options)};
}

SampledArguments sample_aminmax(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  return {{s.tensor(shape, s.any_dtype())},
          {{"dim", s.chance(0.7) ? Value(s.dim(shape.size())) : Value()}, {"keepdim", s.chance()}}};
}

Traced count_nonzero(const TracedCall& call) {
  return call.input("self").call("ne", {0}).call("sum.dim_IntList", {dim_list(call)});
}

std::vector<Traced> std_mean(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self"});
  const Value correction = call.has("unbiased")     ? Value(call.flag("unbiased") ? 1 : 0)
                           : call.has("correction") ? call.forward("correction")
                                                    : Value();
  const std::vector<Traced> moments =
      call.call_many("var_mean.correction", {operand(call, "self", dtype), dim_list(call)},
                     {{"correction", correction}, {"keepdim", call.flag("keepdim")}});
  return {moments[0].call("sqrt").to(dtype), narrowed(moments[1], dtype)};
}

Values sample_with_dims(Sampler& s) {
  const Shape shape = s.shape(1, 3);
  return {s.tensor(shape, s.floating()), s.dims(shape.size())};
}

Traced nanmean(const TracedCall& call) {
  const Traced self = call.input("self");
  const DType dtype = call.dtype_or("dtype", floating_result_type(call, {"self"}));
  if (!is_floating(dtype)) refuse("dtype is {}, but must be floating point", to_string(dtype));
  const Values options = {dim_list(call), call.flag("keepdim")};
  const Traced count = self.call("eq.Tensor", {self}).call("sum.dim_IntList", options);
  return narrowed(self.call("nansum", options, {{"dtype", compute_dtype(dtype)}}) / count, dtype);
}

Traced isclose(const TracedCall& call) {
  const Traced self = call.input("self");
  const Traced other = call.input("other");
  require_dtype(call, "other", self.dtype());
  for (const char* name : {"rtol", "atol"}) {
    if (std::isnan(call.real(name)) || call.real(name) < 0)
      refuse("{} is {}, but must be at least 0", name, call.real(name));
  }
  const DType dtype = is_floating(real_dtype(self.dtype())) ? self.dtype() : DType::float32;
  const Traced reference = other.to(dtype);
  const Traced error = (self.to(dtype) - reference).call("abs");
  const Traced allowed = (reference * call.real("rtol")).call("abs") + call.real("atol");
  Traced close = self.call("eq.Tensor", {other});
  if (call.flag("equal_nan")) {
    const Traced self_is_nan = self.call("ne.Tensor", {self});
    close = close.call("logical_or", {self_is_nan.call("logical_and", {other.call("ne.Tensor", {other})})});
  }
  if (call.real("rtol") == 0 && call.real("atol") == 0) return close;
  const Traced finite = error.call("lt", {static_cast<double>(INFINITY)});
  return close.call("logical_or", {finite.call("logical_and", {error.call("le.Tensor", {allowed})})});
}

/// Masking keeps shards where they are, which taking the diagonal would not.
Traced trace(const TracedCall& call) {
  const Traced self = call.input("self");
  if (self.ndim() != 2 || self.dtype() == DType::boolean) {
    refuse("self is {}, but must be a matrix of numbers", describe(self.meta()));
  }
  return self.call("triu").call("tril").call("sum.default");
}

Traced cosine_similarity(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"x1", "x2"});
  const double eps = call.real("eps");
  if (eps < 0) refuse("eps is {}, but must not be negative", eps);
  const Shape shape = broadcast_shapes(call.tensor("x1").shape(), call.tensor("x2").shape());
  const Shape dim = {call.integer("dim")};
  const auto direction = [&](const char* argument) {
    const Traced x = operand(call, argument, dtype).call("expand", {shape});
    return x / x.call("linalg_vector_norm", {2, dim, true}).call("clamp_min", {eps});
  };
  const Traced first = direction("x1");
  return narrowed((first * direction("x2")).call("sum.dim_IntList", {dim}), dtype);
}

Values sample_cosine_similarity(Sampler& s) {
  const Shape shape = s.shape(1, 3);
  const DType dtype = s.floating();
  return {s.tensor(shape, dtype), s.tensor(s.broadcastable(shape), dtype), s.dim(shape.size())};
}

Traced layer_norm(const TracedCall& call) {
  return call.call_many("native_layer_norm", {call.forward("input"), call.forward("normalized_shape"),
                                              call.forward("weight"), call.forward("bias"), call.forward("eps")})[0];
}

Traced rms_norm(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"input"});
  const Traced x = operand(call, "input", dtype);
  const Shape dims = nn::dims_between(nn::first_normalized_dim(call), x.ndim());
  const double eps = call.has("eps") ? call.real("eps") : 2 * unit_roundoff(x.dtype());
  const Traced normalized = x * ((x * x).call("mean.dim", {dims, true}) + eps).call("rsqrt");
  return (call.has("weight") ? normalized * call.input("weight") : normalized).to(dtype);
}

/// `input`, `normalized_shape`, and as many optional `parameters` of that shape.
Values sample_normalized(Sampler& s, int parameters) {
  const Shape shape = s.shape(1, 3);
  const Shape normalized(shape.begin() + s.integer(0, std::ssize(shape) - 1), shape.end());
  const DType dtype = s.floating();
  Values arguments = {s.tensor(shape, dtype), normalized};
  for (int i = 0; i < parameters; ++i) arguments.push_back(sample_optional(s, normalized, dtype));
  return arguments;
}

void register_std_mean(Registry& registry) {
  const auto overload = [&](const std::string& signature) {
    return registry.define("aten::std_mean" + signature + " -> (Tensor, Tensor)").decomposition(std_mean);
  };
  overload("(Tensor self, bool unbiased=True)").samples([](Sampler& s) {
    return SampledArguments{{sample_alike(s, 1)[0], s.chance()}};
  });
  overload(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)").samples([](Sampler& s) {
    const Values leading = sample_with_dims(s);
    return SampledArguments{followed_by(leading, {s.chance(), s.chance()})};
  });
  overload(".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)")
      .samples([](Sampler& s) {
        return SampledArguments{sample_with_dims(s), {{"correction", s.integer(0, 1)}, {"keepdim", s.chance()}}};
      });
}

}  // namespace

void register_statistics(Registry& registry) {
  registry.define("aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)")
      .decomposition(aminmax)
      .samples(sample_aminmax);
  define(registry, "count_nonzero.dim_IntList(Tensor self, int[] dim)", count_nonzero, sample_with_dims);
  define(registry, "count_nonzero(Tensor self, int? dim=None)", count_nonzero, [](Sampler& s) {
    const Shape shape = s.shape(0, 3);
    return Values{s.tensor(shape, s.any_dtype()), s.chance() ? Value(s.dim(shape.size())) : Value()};
  });
  register_std_mean(registry);
  define(registry, "nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None)", nanmean,
         [](Sampler& s) {
           const Values leading = sample_with_dims(s);
           return followed_by(leading, {s.chance()});
         });
  registry
      .define(
          "aten::isclose(Tensor self, Tensor other, float rtol=1.0000000000000001e-05, float atol=1e-08, "
          "bool equal_nan=False) -> Tensor")
      .decomposition([](const TracedCall& call) { return std::vector{isclose(call)}; })
      .takes_complex()
      .samples([](Sampler& s) {
        const Values tensors = sample_alike(s, 2);
        return SampledArguments{
            followed_by(tensors, {s.pick<double>({0, 0.5}), s.pick<double>({0, 0.25}), s.chance()})};
      });
  define(registry, "trace(Tensor self)", trace, [](Sampler& s) {
    const Shape shape = s.shape(2, 2);
    return Values{s.tensor(shape, s.numeric())};
  });
  define(registry, "cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08)", cosine_similarity,
         sample_cosine_similarity);
  define(registry,
         "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
         "float eps=1.0000000000000001e-05, bool cudnn_enable=True)",
         layer_norm, [](Sampler& s) { return sample_normalized(s, 2); });
  define(registry, "rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None)", rms_norm,
         [](Sampler& s) { return sample_normalized(s, 1); });
}

}  // namespace shardsim::ops::decomposed
