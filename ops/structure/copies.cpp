// Copies, casts, and ops that overwrite a whole tensor.

#include "ops/structure/memory_format.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::structure {
namespace {

Tensors copy_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  return {meta_like(self, call.dtype_or("dtype", self.dtype()), requested_format(call))};
}

std::vector<Traced> contiguous(const TracedCall& call) {
  const Traced self = call.input("self");
  const Constant format = requested_format(call);
  if (lies_in_format(self.meta(), format)) return {self.call("alias")};
  if (format == Constant::preserve_format) refuse("torch.preserve_format does not say how to lay out a copy");
  return {self.call("clone", {}, {{"memory_format", format}})};
}

SampledArguments sample_with_format(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 4);
  SampledArguments sample{{sampler.tensor(shape, sampler.any_dtype())}};
  if (sampler.chance()) {
    sample.keywords = {{"memory_format", shape.size() == 4 ? Constant::channels_last : Constant::contiguous_format}};
  }
  return sample;
}

/// Casts out of range have no defined result, so the values fit every dtype that is drawn.
SampledArguments sample_cast(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 4);
  const DType from = sampler.any_dtype();
  const DType to = sampler.any_dtype();
  const Domain domain = is_floating(from) && to == DType::uint8 ? Domain::between(0, 100) : Domain{};
  return {{sampler.tensor(shape, from, domain)}, {{"dtype", to}}};
}

/// The old values of `self` are never read, so a pending one need not be reduced: the result is
/// then `R`, which turns pending again without traffic.
void overwrite_rules(RuleSet& rules) {
  rules.elementwise();
  for (const Placement& pending : pending_placements(rules, "self")) rules.add({{"self", pending}}, {kReplicated});
}

/// Defines an op that sets all of `self` to a number.
OpBuilder define_constant_fill(Registry& registry, const char* schema) {
  const auto value = [](const Call& call) { return call.has("value") ? call.scalar("value") : Scalar(0); };
  return registry.define(schema)
      .shapes([=](const Call& call) {
        check_fits(value(call), call.tensor("self"));
        return Tensors{call.tensor("self").as_meta()};
      })
      .fill([=](const Call& call, const Tensors& out) { out[0].fill(value(call)); })
      .rules([=](RuleSet& rules) { overwrite_rules(rules.moves({"self"}, value(rules.call()))); })
      .no_accumulation();
}

/// Defines an op that sets `self` to its second argument, broadcast and cast.
OpBuilder define_overwrite(Registry& registry, const char* schema, const char* source) {
  return registry.define(schema)
      .fill([=](const Call& call, const Tensors& out) { out[0].copy_from(call.tensor(source)); })
      .rules([=](RuleSet& rules) {
        if (rules.call().is_tensor(source)) rules.moves({"self", source});
        overwrite_rules(rules);
      })
      .no_accumulation();
}

Tensors copy_into_shapes(const Call& call) {
  check_broadcasts_to("src", call.tensor("src").shape(), call.tensor("self").shape());
  return {call.tensor("self").as_meta()};
}

Tensors fill_with_tensor_shapes(const Call& call) {
  const Tensor value = call.tensor("value");
  if (value.ndim() != 0) refuse("value has shape {}, but must be 0-d", to_string(value.shape()));
  return {call.tensor("self").as_meta()};
}

SampledArguments sample_overwrite(Sampler& sampler, const Shape& shape, const Shape& source_shape) {
  const DType dtype = sampler.any_dtype();
  const DType source_dtype = is_floating(dtype) && sampler.chance(0.3) ? sampler.any_dtype() : dtype;
  return {{sampler.tensor(shape, dtype), sampler.tensor(source_shape, source_dtype)}};
}

void register_overwrites(Registry& registry) {
  define_overwrite(registry, "aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)", "src")
      .shapes(copy_into_shapes)
      .numbers_as_tensors()
      .samples([](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        return sample_overwrite(s, shape, s.broadcastable(shape));
      });
  define_overwrite(registry, "aten::fill_.Tensor(Tensor(a!) self, Tensor value) -> Tensor(a!)", "value")
      .shapes(fill_with_tensor_shapes)
      .samples([](Sampler& s) { return sample_overwrite(s, s.shape(0, 3), {}); });
  define_constant_fill(registry, "aten::fill_.Scalar(Tensor(a!) self, Scalar value) -> Tensor(a!)")
      .samples([](Sampler& s) -> SampledArguments {
        const DType dtype = s.any_dtype();
        return {{s.tensor(s.shape(0, 3), dtype), s.number(dtype)}};
      });
  define_constant_fill(registry, "aten::zero_(Tensor(a!) self) -> Tensor(a!)").samples(sample_one_tensor);
}

}  // namespace

void register_copies(Registry& registry) {
  const auto define_copy = [&](const char* schema) {
    return registry.define(schema)
        .shapes(copy_shapes)
        .fill([](const Call& call, const Tensors& out) { out[0].copy_from(call.tensor("self")); })
        .rules(follow_self)
        .no_accumulation();
  };
  define_copy("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor").samples(sample_with_format);
  define_copy(
      "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor")
      .cache_key({.from_position = 1, .keywords = {"dtype"}})
      .samples(sample_cast);
  registry.define("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)")
      .decomposition(contiguous)
      .no_accumulation()
      .samples(sample_with_format);
  register_overwrites(registry);
}

}  // namespace shardsim::ops::structure
