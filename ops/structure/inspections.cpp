// Ops that answer a question about a tensor's values or size.

#include <algorithm>
#include <cmath>

#include "ops/structure/addressing.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "tensor/element.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::structure {
namespace {

Tensors answer_shapes(const Call& /*call*/) { return {Tensor::meta({}, DType::boolean)}; }

Tensor answer(bool value) { return Tensor::full({}, value, DType::boolean); }

bool same_size(const Call& call) { return call.tensor("self").shape() == call.tensor("other").shape(); }

/// A call's two tensors, promoted to one dtype and then dense in its compute dtype.
std::pair<Tensor, Tensor> comparable(const Call& call, Arg first, Arg second) {
  const DType common = result_type(call, {first, second});
  const auto convert = [&](Arg arg) { return call.tensor(arg).to(common).dense(compute_dtype(common)); };
  return {convert(first), convert(second)};
}

Tensor equal(const Share& share) {
  if (!same_size(share.global)) return answer(false);
  const std::pair<Tensor, Tensor> operands = comparable(share.call, "self", "other");
  return answer(with_compute_type(operands.first.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const T* values = operands.first.data<T>();
    return std::equal(values, values + operands.first.numel(), operands.second.data<T>());
  }));
}

/// Tensors are equal if all their pieces are. If their shapes differ, nothing need move.
void equal_rules(RuleSet& rules) {
  if (same_size(rules.call())) {
    for (int dim = 0; dim < rules.call().tensor("self").ndim(); ++dim) {
      const Placement shard = Placement::shard(dim);
      rules.add({{"self", shard}, {"other", shard}}, {Placement::partial(Reduction::min)});
    }
    return;
  }
  const std::vector<Placements>& current = rules.query().placements;
  for (int axis = 0; axis < rules.query().mesh.ndim(); ++axis) {
    rules.add(Rule{.inputs = {current[0][axis], current[1][axis]}, .outputs = {kReplicated}});
  }
}

SampledArguments sample_pair(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 2);
  const DType dtype = sampler.integral();
  // With few values to draw from, some pieces are equal while others differ.
  const Domain few = Domain::between(0, sampler.chance(0.3) ? 1 : 2);
  return {{sampler.tensor(shape, dtype, few),
           sampler.tensor(sampler.chance(0.8) ? shape : sampler.shape(0, 2), dtype, few)}};
}

Tensors first_element(const Call& call) {
  const Tensor self = call.tensor("self");
  if (self.numel() == 0) refuse("self has shape {}, so it holds no number", to_string(self.shape()));
  return {self.as_strided({}, {}).clone()};
}

/// Every rank needs the number, so a sharded or pending tensor is completed first.
Propagation complete_first(const Query& query) {
  const Placements whole = replicated(query.mesh);
  return query.placements.front() == whole ? Propagation::accept({whole}) : Propagation::suggest({whole});
}

Tensors bucketize_shapes(const Call& call) {
  const Tensor boundaries = call.tensor("boundaries");
  if (boundaries.ndim() != 1) refuse("boundaries has shape {}, but must be a vector", to_string(boundaries.shape()));
  return {Tensor::meta(call.tensor("self").shape(), call.flag("out_int32") ? DType::int32 : DType::int64)};
}

/// Spelled out, because the standard searches require sorted boundaries without NaN. A NaN goes last.
template <class T>
int64_t bucket_of(T value, const T* boundaries, int64_t count, bool right) {
  int64_t low = 0;
  int64_t high = count;
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (right ? boundaries[middle] > value : boundaries[middle] >= value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

void fill_bucketize(const Call& call, const Tensors& out) {
  const std::pair<Tensor, Tensor> operands = comparable(call, "self", "boundaries");
  const Tensor& values = operands.first;
  const Tensor& boundaries = operands.second;
  const Tensor buckets = Tensor::empty(values.shape(), DType::int64);
  const bool right = call.flag("right");
  with_compute_type(values.dtype(), [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < values.numel(); ++i) {
      buckets.data<int64_t>()[i] = bucket_of(values.data<T>()[i], boundaries.data<T>(), boundaries.numel(), right);
    }
  });
  out[0].copy_from(buckets);
}

/// A larger value never gets an earlier bucket. Adding up buckets over sharded boundaries would hold
/// only if they are sorted, which no rule can know.
void bucketize_rules(RuleSet& rules) {
  shards_stay(rules, "self");
  const DType dtype = rules.call().tensor("self").dtype();
  for (const Reduction extreme : {Reduction::max, Reduction::min}) {
    if (!cast_commutes(dtype, result_type(rules.call(), {"self", "boundaries"}), extreme)) continue;
    rules.add({{"self", Placement::partial(extreme)}}, {Placement::partial(extreme)});
  }
}

SampledArguments sample_bucketize(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 3);
  const DType dtype = sampler.numeric();
  return {{sampler.tensor(shape, dtype), sampler.tensor({sampler.size()}, dtype)},
          {{"out_int32", sampler.chance()}, {"right", sampler.chance()}}};
}

Tensors histogram_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const double low = call.real("min");
  const double high = call.real("max");
  if (self.dtype() == DType::boolean) refuse("self is {}, but must hold numbers", describe(self));
  if (call.integer("bins") < 1) refuse("bins is {}, but must be positive", call.integer("bins"));
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) refuse("[{}, {}] is no finite range", low, high);
  return {Tensor::meta({call.integer("bins")}, self.dtype())};
}

/// Equal bounds stand for those of the values. The last bin holds the upper bound.
void fill_histogram(const Call& call, const Tensors& out) {
  const std::vector<double> values = call.tensor("self").to_doubles();
  double low = call.real("min");
  double high = call.real("max");
  if (low == high && !values.empty()) {
    if (!std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); })) {
      refuse("self holds a value that is not finite, so min and max must be given");
    }
    low = *std::min_element(values.begin(), values.end());
    high = *std::max_element(values.begin(), values.end());
  }
  if (low == high) {
    --low;
    ++high;
  }
  const int64_t bins = out[0].numel();
  const Tensor counts = Tensor::zeros({bins}, DType::int64);
  for (const double value : values) {
    if (std::isnan(value) || value < low || value > high) continue;
    const int64_t bin = truncate_to_int64((value - low) * static_cast<double>(bins) / (high - low));
    ++counts.data<int64_t>()[std::clamp<int64_t>(bin, 0, bins - 1)];
  }
  out[0].copy_from(counts);
}

void histogram_rules(RuleSet& rules) {
  if (rules.call().real("min") == rules.call().real("max")) return;
  for (int dim = 0; dim < rules.call().tensor("self").ndim(); ++dim) {
    rules.add({{"self", Placement::shard(dim)}}, {kPendingSum});
  }
}

/// ATen stores the coordinates dim by dim.
Tensors nonzero(const Call& call) {
  return {nonzero_coordinates(call.tensor("self")).transpose(0, 1).clone().transpose(0, 1)};
}

Tensors nonzero_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  return {Tensor::meta({self.numel(), self.ndim()}, DType::int64)};
}

}  // namespace

void register_inspections(Registry& registry) {
  define_by_share(registry, "aten::is_same_size(Tensor self, Tensor other) -> bool", answer_shapes,
                  [](const Share& share) { return answer(same_size(share.global)); })
      .propagation([](const Query& query) { return Propagation::accept({replicated(query.mesh)}); })
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_pair);
  define_by_share(registry, "aten::equal(Tensor self, Tensor other) -> bool", answer_shapes, equal)
      .rules(equal_rules)
      .no_accumulation()
      .samples(sample_pair);
  registry.define("aten::_local_scalar_dense(Tensor self) -> Scalar")
      .shapes_and_kernel(first_element)
      .propagation(complete_first)
      .takes_float8()
      .no_accumulation()
      .samples([](Sampler& s) -> SampledArguments {
        const Shape ones(static_cast<size_t>(s.integer(0, 2)), 1);
        return {{s.tensor(ones, s.any_dtype())}};
      });
  registry
      .define(
          "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor")
      .shapes(bucketize_shapes)
      .fill(fill_bucketize)
      .rules(bucketize_rules)
      .cache_key({.from_position = 2, .keywords = {"out_int32"}})
      .no_accumulation()
      .samples(sample_bucketize);
  registry.define("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor")
      .shapes(histogram_shapes)
      .fill(fill_histogram)
      .rules(histogram_rules)
      .no_accumulation()
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(0, 3);
        return {{s.tensor(shape, s.floating()), s.integer(1, 5), s.integer(-1, 0), s.integer(0, 2)}};
      });
  registry.define("aten::nonzero(Tensor self) -> Tensor")
      .shapes(nonzero_shapes)
      .kernel(nonzero)
      .data_dependent_shape()
      .no_accumulation()
      .samples(sample_one_tensor);
}

}  // namespace shardsim::ops::structure
