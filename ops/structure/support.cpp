#include "ops/structure/support.hpp"

#include <algorithm>

#include "ops/math/elementwise.hpp"

namespace shardsim::ops::structure {

void shards_follow(RuleSet& rules, Arg arg, const Shape& result_dims) {
  for (size_t dim = 0; dim < result_dims.size(); ++dim) {
    if (result_dims[dim] < 0) continue;
    rules.add({{arg, Placement::shard(static_cast<int>(dim))}}, {Placement::shard(static_cast<int>(result_dims[dim]))});
  }
}

void shards_stay(RuleSet& rules, Arg arg, const Shape& whole_dims) {
  const int ndim = rules.call().tensor(arg).ndim();
  for (int dim = 0; dim < ndim; ++dim) {
    if (std::count(whole_dims.begin(), whole_dims.end(), dim) > 0) continue;
    rules.add({{arg, Placement::shard(dim)}}, {Placement::shard(dim)});
  }
}

void follow_self(RuleSet& rules) {
  shards_stay(rules, "self");
  rules.moves({"self"});
}

Placement broadcast_shard(const Shape& operand, const Shape& target, int dim) {
  const int own_dim = dim - static_cast<int>(target.size()) + static_cast<int>(operand.size());
  return own_dim >= 0 && operand[own_dim] == target[dim] ? Placement::shard(own_dim) : kReplicated;
}

Placements pending_placements(const RuleSet& rules, Arg arg) {
  const DType dtype = rules.call().tensor(arg).dtype();
  Placements pending;
  for (const Reduction reduction :
       {Reduction::sum, Reduction::avg, Reduction::max, Reduction::min, Reduction::product}) {
    if (can_be_pending(dtype, reduction)) pending.push_back(Placement::partial(reduction));
  }
  // There is a norm for every order, so only the one that the tensor shows is listed.
  const Placements& shown = rules.query().placements[rules.call().slot(arg)];
  const auto norm =
      std::find_if(shown.begin(), shown.end(), [](const auto& p) { return p.is_partial(Reduction::norm); });
  if (norm != shown.end()) pending.push_back(*norm);
  return pending;
}

Placements all_placements(const RuleSet& rules, Arg arg) {
  Placements placements = pending_placements(rules, arg);
  placements.push_back(kReplicated);
  for (int dim = 0; dim < rules.call().tensor(arg).ndim(); ++dim) placements.push_back(Placement::shard(dim));
  return placements;
}

Shape distinct_dims(const Shape& dims, int ndim) {
  Shape resolved;
  for (const int64_t dim : dims) {
    const int wrapped = wrap_dim(dim, ndim);
    if (std::count(resolved.begin(), resolved.end(), wrapped) > 0) {
      refuse("dim {} is named twice in {}", wrapped, to_string(dims));
    }
    resolved.push_back(wrapped);
  }
  return resolved;
}

void check_broadcasts_to(const char* name, const Shape& operand, const Shape& target) {
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (operand.size() > target.size() || !std::equal(operand.rbegin(), operand.rend(), target.rbegin(), fits)) {
    refuse("{} has shape {}, which does not broadcast to {}", name, to_string(operand), to_string(target));
  }
}

void check_same_dtype(const char* name, const Tensor& operand, const Tensor& self) {
  if (operand.dtype() != self.dtype()) {
    refuse("{} is {}, but must be {} like self", name, to_string(operand.dtype()), to_string(self.dtype()));
  }
}

void check_fill_value(const Call& call, Arg arg, const Tensor& filled) {
  // ATen lets a lone half-precision element round to infinity.
  if (is_half(filled.dtype()) && filled.numel() <= 1) return;
  if (call.has(arg)) math::check_fits(call, arg, filled.dtype());
}

int64_t add_sizes(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) refuse("the size {} + {} overflows", a, b);
  return sum;
}

int64_t multiply_sizes(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) refuse("the size {} * {} overflows", a, b);
  return product;
}

Shape with_size(Shape shape, int dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

Tensor at_least_1d(const Tensor& tensor) { return tensor.ndim() == 0 ? tensor.unsqueeze(0) : tensor; }

Tensor copy_as(const Tensor& tensor, DType dtype) {
  Tensor copy = Tensor::uninitialised(tensor.shape(), dtype);
  copy.copy_from(tensor);
  return copy;
}

SampledArguments sample_one_tensor(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 4);
  return {{sampler.tensor(shape, sampler.any_dtype())}};
}

}  // namespace shardsim::ops::structure
