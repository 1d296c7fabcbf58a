// Small ops that expansions and decompositions use to say when a pending sum is reduced.

#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {
namespace {

Propagation complete_pending(const Query& query) {
  const Placements& placements = query.placements[0];
  return has_partial(placements) ? Propagation::suggest({only_shards(placements)}) : Propagation::accept({placements});
}

Tensors round_pieces(const Call& call) {
  const DType dtype = call.value("dtype").dtype();
  require_floating(call, "self");
  if (!is_floating(dtype)) refuse("dtype is {}, but must be floating point", to_string(dtype));
  return {call.tensor("self").dense(dtype)};
}

}  // namespace

void register_inner_ops(Registry& registry) {
  registry.define("shardsim::complete(Tensor self) -> Tensor")
      .shapes_and_kernel([](const Call& call) { return Tensors{call.tensor("self").contiguous()}; })
      .propagation(complete_pending)
      .no_accumulation()
      .samples([](Sampler& s) { return SampledArguments{{s.tensor(s.shape(0, 3), s.floating())}}; });
  registry.define("shardsim::round_pieces(Tensor self, ScalarType dtype) -> Tensor")
      .shapes_and_kernel(round_pieces)
      .rules([](RuleSet& rules) {
        rules.elementwise();
        for (const Placement& pending : kPendingLinear) rules.add({{"self", pending}}, {pending});
      })
      .samples([](Sampler& s) {
        return SampledArguments{
            {s.tensor(s.shape(0, 3), DType::float32), s.pick<DType>({DType::float16, DType::bfloat16})}};
      });
}

}  // namespace shardsim::ops::nn
