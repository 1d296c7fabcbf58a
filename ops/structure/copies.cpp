// Copies, casts, and ops that overwrite a whole tensor.

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/structure/memory_format.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "propagator/tracer.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::structure {
namespace {

Tensors copy_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  return {meta_like(self, call.dtype_or("dtype", self.dtype()), requested_format(call))};
}

/// Copies a float32 tensor whose elements are neighbours along `dense_dim`, not along its last dim.
/// A few columns go at a time, so that each cache line is read once.
void copy_transposed(const Tensor& to, const Tensor& from, int dense_dim) {
  constexpr int64_t kColumns = 8;
  const int64_t groups = from.size(-1) / kColumns;
  const int64_t column_step = from.strides().back();
  const auto first_columns = [&](const Tensor& whole) {
    return whole.narrow(-1, 0, groups, kColumns).transpose(dense_dim, -1);
  };
  const Tensor operands[] = {first_columns(to), first_columns(from)};
  for_each_run(operands, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      auto* row = reinterpret_cast<float*>(run.data[0] + i * run.step[0]);
      const auto* first = reinterpret_cast<const float*>(run.data[1] + i * run.step[1]);
#pragma GCC unroll 8
      for (int64_t column = 0; column < kColumns; ++column) row[column] = first[column * column_step];
    }
  });
  const int64_t left = from.size(-1) % kColumns;
  to.narrow(-1, groups * kColumns, left).copy_from(from.narrow(-1, groups * kColumns, left));
}

/// What a cast to `dtype` reads of `source`: of complex numbers the real parts, or for bool whether either is not 0.
Tensor read_for_cast(const Tensor& source, DType dtype) {
  if (!is_complex(source.dtype()) || is_complex(dtype)) return source;
  if (dtype != DType::boolean) return as_real(source).select(-1, 0);
  const Tensor flags = as_real(source).dense(DType::boolean);
  for (int64_t i = 0; i < flags.numel(); i += 2) flags.data<uint8_t>()[i] |= flags.data<uint8_t>()[i + 1];
  return flags.select(-1, 0);
}

void fill_copy(const Call& call, const Tensors& out) {
  const Tensor self = read_for_cast(call.tensor("self"), out[0].dtype());
  if (self.dtype() == DType::float32 && out[0].dtype() == DType::float32 && !self.is_contiguous()) {
    for (int dim = 0; dim < self.ndim() - 1; ++dim) {
      if (self.strides()[dim] == 1 && self.size(dim) > 1) return copy_transposed(out[0], self, dim);
    }
  }
  out[0].copy_from(self);
}

bool truncates_to_wide_integer(const Call& call) {
  const DType from = call.tensor("self").dtype();
  const DType to = call.dtype_or("dtype", from);
  return is_floating(from) && (to == DType::int32 || to == DType::int64);
}

/// Truncation keeps the order of values, so pending extremes pass.
void cast_rules(RuleSet& rules) {
  follow_self(rules);
  if (!truncates_to_wide_integer(rules.call())) return;
  for (const Reduction extreme : {Reduction::max, Reduction::min}) {
    rules.add({{"self", Placement::partial(extreme)}}, {Placement::partial(extreme)});
  }
}

/// A piece that loses to a pending extreme may be out of range, as padding is. Clamped, it still loses.
Tensors cast_locally(const LocalCall& local) {
  const DType to = local.outputs[0].meta.dtype();
  const Tensor self = read_for_cast(local.call.tensor("self"), to);
  if (!truncates_to_wide_integer(local.call) || !has_partial(local.inputs[0])) return {copy_as(self, to)};
  const Tensor values = copy_as(self, DType::float64);
  const double highest = std::min(highest_value(to), std::nextafter(0x1p63, 0.0));
  for (double& value : std::span(values.data<double>(), static_cast<size_t>(values.numel()))) {
    value = std::clamp(value, lowest_value(to), highest);
  }
  return {values.to(to)};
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
      .shapes([](const Call& call) {
        check_fill_value(call, "value", call.tensor("self"));
        return Tensors{call.tensor("self").as_meta()};
      })
      .fill([=](const Call& call, const Tensors& out) { out[0].fill(value(call)); })
      .rules([=](RuleSet& rules) { overwrite_rules(rules.moves({"self"}, value(rules.call()))); })
      .writes_repeats()
      .no_accumulation()
      .takes_any_dtype();
}

/// Defines an op that sets `self` to its second argument, broadcast and cast.
OpBuilder define_overwrite(Registry& registry, const char* schema, const char* source) {
  return registry.define(schema)
      .fill([=](const Call& call, const Tensors& out) {
        out[0].copy_from(read_for_cast(call.tensor(source), out[0].dtype()));
      })
      .rules([=](RuleSet& rules) {
        if (rules.call().is_tensor(source)) rules.moves({"self", source});
        overwrite_rules(rules);
      })
      .no_accumulation()
      .takes_any_dtype();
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
    return registry.define(schema).shapes(copy_shapes).fill(fill_copy).no_accumulation().takes_any_dtype();
  };
  define_copy("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor")
      .rules(follow_self)
      .samples(sample_with_format);
  define_copy("aten::lift_fresh_copy(Tensor self) -> Tensor").rules(follow_self).samples(sample_one_tensor);
  define_copy(
      "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor")
      .rules(cast_rules)
      .local_step(cast_locally)
      .cache_key({.from_position = 1, .keywords = {"dtype"}})
      .samples(sample_cast);
  registry.define("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0) -> Tensor(a)")
      .decomposition(contiguous)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_with_format);
  register_overwrites(registry);
}

}  // namespace shardsim::ops::structure
