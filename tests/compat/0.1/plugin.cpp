// A plugin that uses each way to register an op.

#include "sim/plugin/plugin.hpp"

using namespace shardsim;

namespace {

Tensors same_shape(const Call& call) { return {call.tensor("x")}; }

Tensors doubled(const Call& call) {
  const Tensor x = call.tensor("x");
  std::vector<double> values = x.to_doubles();
  for (double& value : values) value *= 2;
  return {Tensor::of(x.shape(), values, x.dtype())};
}

SampledArguments matrix(Sampler& sampler) { return {{sampler.tensor(sampler.shape(2, 2), DType::float32)}}; }

}  // namespace

SHARDSIM_PLUGIN(registry) {
  registry.define("old::by_rules(Tensor x) -> Tensor")
      .shapes(same_shape)
      .kernel(doubled)
      .samples(matrix)
      .rules([](RuleSet& rules) {
        rules.add({{"x", Placement::shard(0)}}, {Placement::shard(0)}).if_even();
      });
  registry.declare("old::by_rules_(Tensor(a!) x) -> Tensor(a!)");
  registry.define("old::by_strategies(Tensor x) -> Tensor")
      .shapes(same_shape)
      .kernel(doubled)
      .samples(matrix)
      .strategies([](const Query& query) {
        return std::vector<Strategy>{{.inputs = {replicated(query.mesh)}, .outputs = {replicated(query.mesh)}}};
      });
  registry.define("old::by_propagation(Tensor x) -> Tensor")
      .shapes(same_shape)
      .kernel(doubled)
      .samples(matrix)
      .propagation([](const Query& query) { return propagate_elementwise(query); });
  registry.define("old::by_decomposition(Tensor x) -> Tensor").decomposition([](const TracedCall& call) {
    return std::vector{call.input("x").call("relu") * 2};
  });
  registry.strategy_for({"aten.tanh.default"}, Replace::yes).rules([](RuleSet& rules) {
    rules.add({{"self", Placement::partial()}}, {Placement::partial()});
  });
}
