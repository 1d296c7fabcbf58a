#include "ops/math/reduction.hpp"

#include "propagator/tracer.hpp"

namespace shardsim::ops::math {

ReducedDims::ReducedDims(const Call& call, EmptyList empty_list)
    : ndim_(call.tensors()[0].ndim()), keepdim_(call.flag("keepdim")) {
  Shape given;
  const bool has_dims = call.has("dim");
  if (has_dims) given = call.integers("dim");
  if (!has_dims || (given.empty() && empty_list == EmptyList::all)) reduced_.set();
  for (const int64_t dim : given) {
    const int wrapped = wrap_dim(dim, ndim_);
    if (contains(wrapped)) refuse("dim {} appears twice in {}", wrapped, to_string(given));
    reduced_.set(static_cast<size_t>(wrapped));
  }
  const Shape& shape = call.tensors()[0].shape();
  if (keepdim_ || !reduced_.all()) result_shape_.reserve(shape.size());
  for (int dim = 0; dim < ndim_; ++dim) {
    const int64_t size = shape[static_cast<size_t>(dim)];
    if (contains(dim)) length_ *= size;
    if (keepdim_ || !contains(dim)) result_shape_.push_back(contains(dim) ? 1 : size);
  }
}

Shape ReducedDims::list() const {
  Shape dims;
  for (int dim = 0; dim < ndim_; ++dim) {
    if (contains(dim)) dims.push_back(dim);
  }
  return dims;
}

int ReducedDims::result_dim(int dim) const {
  int position = 0;
  for (int earlier = 0; earlier < dim; ++earlier) position += keepdim_ || !contains(earlier) ? 1 : 0;
  return position;
}

void ReducedDims::require_elements() const {
  if (length_ == 0) refuse("dims {} hold no elements, and this reduction needs one", to_string(list()));
}

Tensor ReducedDims::rows(const Tensor& input) const {
  Shape order;
  order.reserve(static_cast<size_t>(ndim_));
  bool moved = false;
  for (const bool reduced : {false, true}) {
    for (int dim = 0; dim < ndim_; ++dim) {
      if (contains(dim) != reduced) continue;
      moved = moved || dim != static_cast<int>(order.size());
      order.push_back(dim);
    }
  }
  return (moved ? input.permute(order) : input).dense(compute_dtype(input.dtype()));
}

void ReducedDims::keep_shards(RuleSet& r) const {
  for (int dim = 0; dim < ndim_; ++dim) {
    if (!contains(dim)) r.add({{"self", Placement::shard(dim)}}, {Placement::shard(result_dim(dim))});
  }
}

void ReducedDims::reduce_shards(RuleSet& r, const Placement& pending, RuleSet& (RuleSet::*condition)()) const {
  for (const int64_t dim : list()) {
    r.add({{"self", Placement::shard(static_cast<int>(dim))}}, {pending});
    if (condition != nullptr) (r.*condition)();
  }
}

DType accumulated_dtype(const Call& call) {
  const DType own = call.tensor("self").dtype();
  return call.dtype_or("dtype", is_floating(real_dtype(own)) ? own : DType::int64);
}

SampledArguments sample_reduction(Sampler& s, DimForm form, DType dtype) {
  const Shape shape = s.shape(s.chance(0.1) ? 0 : 1, 3);
  SampledArguments sampled{{s.tensor(shape, dtype)}};
  if (form == DimForm::none) return sampled;
  sampled.keywords = {{"dim", form == DimForm::one ? Value(s.dim(shape.size())) : Value(s.dims(shape.size()))},
                      {"keepdim", s.chance()}};
  return sampled;
}

void define_reduction(Registry& registry, const std::vector<Overload>& overloads, const Reducer& reducer) {
  for (const Overload& overload : overloads) {
    OpBuilder op = registry.define(fmt::format("aten::{}", overload.schema));
    op.shapes(reducer.shapes).kernel(reducer.kernel).rules(reducer.rules);
    op.samples([form = overload.form, dtypes = reducer.dtypes, keywords = reducer.keywords](Sampler& s) {
      SampledArguments sampled = sample_reduction(s, form, (s.*dtypes)());
      if (keywords != nullptr) keywords(s, sampled.keywords);
      return sampled;
    });
    if (reducer.local_step) op.local_step(reducer.local_step);
    if (reducer.expansion) op.expansion(reducer.expansion);
    if (!reducer.accumulates) op.no_accumulation();
    if (reducer.options != nullptr) reducer.options(op);
  }
}

void sample_dtype_keyword(Sampler& s, Keywords& keywords) {
  if (s.chance(0.25)) keywords.emplace_back("dtype", s.numeric());
}

}  // namespace shardsim::ops::math
