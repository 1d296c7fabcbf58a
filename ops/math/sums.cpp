// Reductions that add or multiply, and their counterparts on truth values.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/reduction.hpp"
#include "ops/math/rows.hpp"
#include "propagator/checked_kernel.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::math {
namespace {

/// If the reduced dims are neighbours, how many elements lie inside them in row-major order; else 0.
int64_t inner_count(const Tensor& input, const ReducedDims& dims) {
  int dim = input.ndim() - 1;
  int64_t inner = 1;
  for (; dim >= 0 && !dims.contains(dim); --dim) inner *= input.size(dim);
  while (dim >= 0 && dims.contains(dim)) --dim;
  while (dim >= 0 && !dims.contains(dim)) --dim;
  return dim < 0 ? inner : 0;
}

/// Sums in double, or in int64.
Tensor wide_sums(const Tensor& input, const ReducedDims& dims) {
  const int64_t inner = inner_count(input, dims);
  if (inner <= 1) return reduce_rows(input, dims, [](const auto* row, int64_t n) { return row_sum(row, n); });
  // Adding whole rows to each other saves a transposed copy.
  const Tensor source = input.dense(compute_dtype(input.dtype()));
  Tensor totals = Tensor::zeros(dims.result_shape(), is_floating(input.dtype()) ? DType::float64 : DType::int64);
  with_compute_type(input.dtype(), [&]<class T>(T /*zero*/) {
    auto* total = totals.data<std::conditional_t<std::is_integral_v<T>, int64_t, double>>();
    for (int64_t row = 0; row < source.numel() / inner; ++row) {
      add_row(total + row / dims.length() * inner, source.data<T>() + row * inner, inner);
    }
  });
  return totals;
}

Tensors accumulated_meta(const Call& call) { return ReducedDims(call).meta(accumulated_dtype(call)); }

Tensors sum_of(const Tensor& input, const Call& call) {
  const DType dtype = accumulated_dtype(call);
  const ReducedDims dims(call);
  if (!is_complex(dtype)) return list_of_one(wide_sums(input.to(dtype), dims).to(dtype));
  const Tensor parts = as_real(input.to(dtype));
  const Tensor sums = Tensor::empty(dims.result_shape(), dtype);
  for (const int part : {0, 1}) as_real(sums).select(-1, part).copy_from(wide_sums(parts.select(-1, part), dims));
  return {sums};
}

Tensor without_nan(const Tensor& input) {
  if (!is_floating(input.dtype())) return input;
  Tensor cleaned = input.to(DType::float64).clone();
  std::replace_if(
      cleaned.data<double>(), cleaned.data<double>() + cleaned.numel(), [](double x) { return std::isnan(x); }, 0.0);
  return cleaned;
}

/// Shards of a reduced dim leave `pending` results.
void shard_rules(RuleSet& r, Reduction pending) {
  const ReducedDims dims(r.call());
  dims.keep_shards(r);
  dims.reduce_shards(r, Placement::partial(pending));
}

void sum_rules(RuleSet& r) {
  shard_rules(r, Reduction::sum);
  r.linear({"self"});
}

/// A NaN in one piece would hide the other pieces of its element, so only integers stay pending.
void nansum_rules(RuleSet& r) {
  shard_rules(r, Reduction::sum);
  if (!is_floating(r.call().tensor("self").dtype())) r.linear({"self"});
}

Tensors mean_meta(const Call& call) {
  const DType dtype = call.dtype_or("dtype", call.tensor("self").dtype());
  check_types(Types::floats, dtype);
  return ReducedDims(call).meta(dtype);
}

Tensors divided_sums(const Call& call, double divisor) {
  const DType dtype = accumulated_dtype(call);
  const Tensor input = call.tensor("self");
  // As in ATen, elements are not rounded to a half type before they are added.
  const Tensor sums = wide_sums(input.to(compute_dtype(dtype)), ReducedDims(call));
  for (int64_t i = 0; i < sums.numel(); ++i) sums.data<double>()[i] /= divisor;
  return {sums.to(dtype)};
}

Tensors mean(const Call& call) { return divided_sums(call, static_cast<double>(ReducedDims(call).length())); }

/// Divides by the global count, so that unequal and empty shards weigh as they should.
Tensors local_mean(const LocalCall& local) {
  auto divisor = static_cast<double>(ReducedDims(local.global).length());
  for (size_t axis = 0; axis < local.inputs[0].size(); ++axis) {
    const bool averaged =
        local.inputs[0][axis].is_shard() && local.outputs[0].placements[axis].is_partial(Reduction::avg);
    if (averaged) divisor /= local.mesh.size(static_cast<int>(axis));
  }
  return divided_sums(local.call, divisor);
}

void mean_rules(RuleSet& r) {
  const ReducedDims dims(r.call());
  dims.keep_shards(r);
  dims.reduce_shards(r, Placement::partial(Reduction::avg), &RuleSet::if_even);
  dims.reduce_shards(r, Placement::partial(Reduction::sum));
  r.linear({"self"});
}

Tensors product(const Call& call) {
  const DType dtype = accumulated_dtype(call);
  const auto multiply = []<class T>(const T* row, int64_t length) {
    std::conditional_t<std::is_integral_v<T>, uint64_t, double> total = 1;
    for (int64_t i = 0; i < length; ++i) total *= static_cast<decltype(total)>(row[i]);
    return total;
  };
  return {reduce_rows(call.tensor("self").to(dtype), ReducedDims(call), multiply).to(dtype)};
}

void product_rules(RuleSet& r) {
  shard_rules(r, Reduction::product);
  r.passes(Reduction::product, {"self"});
}

/// `any` is the maximum of truth values, and `all` their minimum.
Reducer quantifier(Reduction pick) {
  const auto dims_of = [](const Call& call) { return ReducedDims(call, ReducedDims::EmptyList::nothing); };
  const auto dtype_of = [](const Call& call) {
    return call.tensor("self").dtype() == DType::uint8 ? DType::uint8 : DType::boolean;
  };
  const auto kernel = [=](const Call& call) {
    const auto answer = [pick](const auto* row, int64_t length) {
      const auto zeros = std::count(row, row + length, 0);
      return pick == Reduction::max ? zeros < length : zeros == 0;
    };
    return Tensors{reduce_rows(call.tensor("self"), dims_of(call), answer).to(dtype_of(call))};
  };
  const auto rules = [=](RuleSet& r) {
    const ReducedDims dims = dims_of(r.call());
    dims.keep_shards(r);
    dims.reduce_shards(r, Placement::partial(pick));
    // Without negative values, being non-zero rises with the value.
    const DType own = r.call().tensor("self").dtype();
    if (own == dtype_of(r.call())) r.passes(pick, {"self"});
    if (own == DType::boolean) r.passes(pick == Reduction::max ? Reduction::sum : Reduction::product, {"self"});
  };
  return {.shapes = [=](const Call& call) { return dims_of(call).meta(dtype_of(call)); },
          .kernel = kernel,
          .rules = rules,
          .accumulates = false};
}

}  // namespace

void register_sums(Registry& registry) {
  using enum DimForm;
  define_reduction(
      registry,
      {{"sum(Tensor self, *, ScalarType? dtype=None) -> Tensor", none},
       {"sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor", list}},
      {.shapes = accumulated_meta,
       .kernel = CheckedKernel{[](const Call& call) { return sum_of(call.tensors()[0], call); }},
       .rules = sum_rules,
       .keywords = sample_dtype_keyword,
       .options = [](OpBuilder& op) { op.takes_complex().computes_in_target_dtype(); }});
  define_reduction(
      registry,
      {{"nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor", list}},
      {.shapes = accumulated_meta,
       .kernel = [](const Call& call) { return sum_of(without_nan(call.tensor("self")), call); },
       .rules = nansum_rules,
       .keywords = sample_dtype_keyword});
  define_reduction(
      registry,
      {{"mean(Tensor self, *, ScalarType? dtype=None) -> Tensor", none},
       {"mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor", list}},
      {mean_meta, mean, mean_rules, &Sampler::floating, sample_dtype_keyword, local_mean});
  define_reduction(
      registry,
      {{"prod(Tensor self, *, ScalarType? dtype=None) -> Tensor", none},
       {"prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor", one}},
      {.shapes = accumulated_meta,
       .kernel = product,
       .rules = product_rules,
       .keywords = sample_dtype_keyword,
       .options = [](OpBuilder& op) { op.computes_in_target_dtype(); }});
  define_reduction(registry,
                   {{"any(Tensor self) -> Tensor", none},
                    {"any.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", one},
                    {"any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", list}},
                   quantifier(Reduction::max));
  define_reduction(registry,
                   {{"all(Tensor self) -> Tensor", none},
                    {"all.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", one},
                    {"all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", list}},
                   quantifier(Reduction::min));
}

}  // namespace shardsim::ops::math
