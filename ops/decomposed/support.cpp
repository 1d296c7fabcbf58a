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
