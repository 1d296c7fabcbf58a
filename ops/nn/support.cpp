#include "ops/nn/support.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/structure/memory_format.hpp"

namespace shardsim::ops::nn {

void require_floating(const Call& call, const char* argument) {
  if (call.has(argument) && !is_floating(call.tensor(argument).dtype())) {
    refuse("{} is {}, but must be floating point", argument, describe(call.tensor(argument)));
  }
}

void require_dtype(const Call& call, const char* argument, DType dtype) {
  if (call.has(argument) && call.tensor(argument).dtype() != dtype) {
    refuse("{} is {}, but must be {}", argument, describe(call.tensor(argument)), to_string(dtype));
  }
}

void require_shape(const Call& call, const char* argument, const Shape& shape) {
  if (call.has(argument) && call.tensor(argument).shape() != shape) {
    refuse("{} has shape {}, but must have {}", argument, to_string(call.tensor(argument).shape()), to_string(shape));
  }
}

Shape per_dim(const Call& call, const char* argument, size_t count, int64_t lowest) {
  // The bound keeps products of two such numbers within int64.
  constexpr int64_t kHighest = std::numeric_limits<int32_t>::max();
  const Shape given = call.integers(argument);
  if (given.size() != 1 && given.size() != count) {
    refuse("{} is {}, but must have one entry or one for each of {} dims", argument, to_string(given), count);
  }
  for (const int64_t entry : given) {
    if (entry < lowest || entry > kHighest) {
      refuse("{} is {}, but its entries must be from {} to {}", argument, to_string(given), lowest, kHighest);
    }
  }
  return given.size() == count ? given : Shape(count, given[0]);
}

std::array<bool, 3> output_mask(const Call& call) {
  const Values& flags = call.value("output_mask").items();
  if (flags.size() != 3) refuse("output_mask has {} entries, but must have 3", flags.size());
  return {flags[0].number().to_bool(), flags[1].number().to_bool(), flags[2].number().to_bool()};
}

Tensors only_wanted(const Call& call, Tensors gradients) {
  const auto wanted = output_mask(call);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) gradients[i] = {};
  }
  return gradients;
}

int64_t size_between(const Shape& shape, int first, int last) {
  return element_count(Shape(shape.begin() + first, shape.begin() + last));
}

Shape dims_between(int first, int last) {
  Shape dims(static_cast<size_t>(last - first));
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Tensor image_like(const Shape& shape, DType dtype, const Tensors& inputs) {
  for (const Tensor& input : inputs) {
    const Constant format = structure::nearest_format(input);
    if (format != Constant::contiguous_format) return structure::meta_in_format(shape, dtype, format);
  }
  return Tensor::meta(shape, dtype);
}

Placements only_shards(Placements placements) {
  for (Placement& placement : placements) {
    if (placement.is_partial()) placement = kReplicate;
  }
  return placements;
}

void leave_pending(RuleSet& rules, const char* argument) {
  const int slot = rules.call().slot(argument);
  if (slot < 0) return;
  const auto results = std::count_if(rules.outputs().begin(), rules.outputs().end(), std::mem_fn(&Tensor::defined));
  Rules known = rules.rules();
  known.push_back({Placements(rules.call().tensors().size()), Placements(static_cast<size_t>(results))});
  const Placements& shown = rules.query().placements[slot];
  for (auto pending = shown.begin(); pending != shown.end(); ++pending) {
    if (!pending->is_partial() || std::find(shown.begin(), pending, *pending) != pending) continue;
    for (Rule rule : known) {
      if (rule.inputs[slot].is_shard()) continue;
      rule.inputs[slot] = *pending;
      rules.add(std::move(rule));
    }
  }
}

bool cuts_whole_groups(const Mesh& mesh, const Placements& placements, int dim, int64_t groups) {
  int64_t parts = 1;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (placements[axis].is_shard(dim)) parts *= mesh.size(axis) * placements[axis].factor;
  }
  return groups % parts == 0;
}

std::function<Tensors(const LocalCall&)> unchecked(Kernel kernel) {
  return [kernel = std::move(kernel)](const LocalCall& local) { return kernel(local.call); };
}

Traced widened(const Traced& tensor) {
  return tensor.defined() && is_half(tensor.dtype()) ? tensor.to(DType::float32) : tensor;
}

Traced narrowed(const Traced& tensor, DType dtype) {
  const bool rounds = is_half(dtype) && is_floating(tensor.dtype()) && !is_half(tensor.dtype());
  return rounds ? tensor.call("shardsim.round_pieces", {dtype}) : tensor.to(dtype);
}

Traced completed(const Traced& tensor) { return tensor.call("shardsim.complete"); }

Traced sum_keeping(const Traced& tensor, const Shape& dims) { return tensor.call("sum.dim_IntList", {dims, true}); }

Value sample_optional(Sampler& sampler, const Shape& shape, DType dtype, Domain domain) {
  return sampler.chance(0.7) ? sampler.tensor(shape, dtype, std::move(domain)) : Value();
}

Value sample_output_mask(Sampler& sampler, bool second_allowed, bool third_allowed) {
  const bool second = second_allowed && sampler.chance(0.8);
  const bool third = third_allowed && sampler.chance(0.8);
  return Value::list({sampler.chance(0.8) || !(second || third), second, third});
}

}  // namespace shardsim::ops::nn
