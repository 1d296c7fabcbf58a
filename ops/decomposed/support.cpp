#include "ops/decomposed/support.hpp"

namespace shardsim::ops::decomposed {

void define(Registry& registry, const std::string& signature, Traced (*body)(const TracedCall&),
            Values (*samples)(Sampler&)) {
  registry.define("aten::" + signature + " -> Tensor")
      .decomposition([body](const TracedCall& call) { return std::vector{body(call)}; })
      .samples([samples](Sampler& sampler) { return SampledArguments{samples(sampler)}; });
}

DType floating_result_type(const Call& call, const std::vector<Arg>& operands) {
  const DType dtype = result_type(call, operands);
  if (!is_floating(dtype)) refuse("needs floating point tensors, but got {}", to_string(dtype));
  return dtype;
}

Traced operand(const TracedCall& call, Arg arg, DType dtype) { return call.input(arg).to(compute_dtype(dtype)); }

Traced where(const Traced& condition, const Traced& chosen, const Traced& otherwise) {
  return condition.call("where.self", {chosen, otherwise});
}

Traced complement(const Traced& x) { return x.call("rsub.Scalar", {1}); }

Traced matrix_product(const Traced& a, const Traced& b) {
  if (a.ndim() == 0 || b.ndim() == 0 || a.size(-1) != b.size(b.ndim() > 1 ? -2 : 0)) {
    refuse("shapes {} and {} cannot be multiplied", to_string(a.shape()), to_string(b.shape()));
  }
  if (a.ndim() == 2 && b.ndim() == 2) return a.call("mm", {b});
  if (b.ndim() == 1) return a.call("shardsim.sum_of_products", {b, Shape{-1}});
  // Lined up as [..., rows, inner, 1] and [..., 1, inner, columns].
  const Traced left = a.call("unsqueeze", {-1});
  return left.call("shardsim.sum_of_products", {a.ndim() > 1 ? b.call("unsqueeze", {-3}) : b, Shape{-2}});
}

Values sample_alike(Sampler& sampler, int count, const Domain& domain) {
  const Shape shape = sampler.shape(0, 3);
  const DType dtype = sampler.floating();
  Values tensors(count);
  for (Value& tensor : tensors) tensor = sampler.tensor(shape, dtype, domain);
  return tensors;
}

Values followed_by(Values first, const Values& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

}  // namespace shardsim::ops::decomposed
