// Norms, variances and logsumexp.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/reduction.hpp"
#include "ops/math/rows.hpp"
#include "ops/math/vector_math.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensors norm_meta(const Call& call) {
  const DType own = call.tensor("self").dtype();
  const DType dtype = call.dtype_or("dtype", own);
  check_types(Types::floats, own);
  if (promote_types(own, dtype) != dtype) refuse("dtype {} cannot hold values of {}", to_string(dtype), to_string(own));
  const ReducedDims dims(call);
  if (call.real("ord") < 0 || call.real("ord") == kInfinity) dims.require_elements();
  return dims.meta(dtype);
}

/// An empty row gives the value that leaves a norm over ranks unchanged.
template <class T>
double row_norm(const T* row, int64_t length, double order) {
  if (order == 2) return std::sqrt(row_squares(row, length));
  if (order == 0) return static_cast<double>(length - std::count(row, row + length, 0));
  double total = order == -kInfinity ? kInfinity : 0;
  for (int64_t i = 0; i < length; ++i) {
    const double size = std::fabs(row[i]);
    if (std::isinf(order)) {
      total = order > 0 ? larger(total, size) : smaller(total, size);
    } else {
      total += order == 1 ? size : std::pow(size, order);
    }
  }
  return std::isinf(order) ? total : std::pow(total, 1 / order);
}

Tensors norm(const Call& call) {
  const double order = call.real("ord");
  const auto of_row = [order](const auto* row, int64_t length) { return row_norm(row, length, order); };
  return {reduce_float_rows(call.tensor("self"), ReducedDims(call), of_row).to(accumulated_dtype(call))};
}

void norm_rules(RuleSet& r) {
  const ReducedDims dims(r.call());
  const double order = r.call().real("ord");
  dims.keep_shards(r);
  if (std::isnan(order)) return;
  // Where a plain reduction serves, it comes first: more ops let it pass.
  if (order == 0 || order == 1) dims.reduce_shards(r, Placement::partial(Reduction::sum));
  if (std::isinf(order)) dims.reduce_shards(r, Placement::partial(order > 0 ? Reduction::max : Reduction::min));
  if (order == 0) return;
  const Placement pending = Placement::norm_partial(order);
  dims.reduce_shards(r, pending);
  r.add({{"self", pending}}, {pending});
}

void sample_order(Sampler& s, Keywords& keywords) {
  keywords.emplace_back("ord", s.pick<double>({2, 2, 1, 0, 3, 0.5, -1, -2, kInfinity, -kInfinity}));
}

void keep_shards(RuleSet& r) { ReducedDims(r.call()).keep_shards(r); }

/// Drops the reduced dims from a result that kept them, unless the call keeps them too.
Traced as_result(const Traced& kept, const Call& call, DType dtype) {
  return (call.flag("keepdim") ? kept : kept.call("squeeze.dims", {ReducedDims(call).list()})).to(dtype);
}

bool has_elements_to_share(const Call& call) { return call.tensor("self").numel() > 1; }

enum class Spread : bool { variance, deviation };
enum class WithMean : bool { no, yes };

double degrees_of_freedom(const Call& call, const ReducedDims& dims) {
  if (dims.length() == 0) return 0;
  double correction = call.has("correction") ? call.real("correction") : 1;
  if (call.has("unbiased") && !call.flag("unbiased")) correction = 0;
  return std::max(0.0, static_cast<double>(dims.length()) - correction);
}

Tensors spread_of(const Call& call, Spread spread, WithMean with_mean) {
  const ReducedDims dims(call);
  const Tensor input = call.tensor("self");
  const double freedom = degrees_of_freedom(call, dims);
  const auto mean = [](const auto* row, int64_t length) { return row_sum(row, length) / static_cast<double>(length); };
  const auto of_row = [&](const auto* row, int64_t length) {
    const double variance = row_squares(row, length, mean(row, length)) / freedom;
    return spread == Spread::deviation ? std::sqrt(variance) : variance;
  };
  Tensors results = {reduce_float_rows(input, dims, of_row).to(input.dtype())};
  if (with_mean == WithMean::yes) results.push_back(reduce_float_rows(input, dims, mean).to(input.dtype()));
  return results;
}

/// Ranks share their means and their sums of squares, and not their elements. In double, as the kernel computes.
std::vector<Traced> spread_in_two_passes(const TracedCall& call, Spread spread, WithMean with_mean) {
  if (!has_elements_to_share(call)) return {};
  const ReducedDims dims(call);
  const DType dtype = call.tensor("self").dtype();
  const Traced x = call.input("self").to(DType::float64);
  const Traced mean = x.call("mean.dim", {dims.list(), true});
  const Traced squares = (x - mean).call("pow.Tensor_Scalar", {2}).call("sum.dim_IntList", {dims.list(), true});
  const Traced variance = squares / degrees_of_freedom(call, dims);
  std::vector<Traced> results = {
      as_result(spread == Spread::deviation ? variance.call("sqrt") : variance, call, dtype)};
  if (with_mean == WithMean::yes) results.push_back(as_result(mean, call, dtype));
  return results;
}

void define_spread(Registry& registry, std::string_view name, Spread spread, WithMean with_mean) {
  const auto shapes = [with_mean](const Call& call) {
    const DType dtype = call.tensor("self").dtype();
    check_types(Types::floats, dtype);
    return Tensors(with_mean == WithMean::yes ? 2 : 1, ReducedDims(call).meta(dtype)[0]);
  };
  Reducer reducer = {
      .shapes = shapes,
      .kernel = [=](const Call& call) { return spread_of(call, spread, with_mean); },
      .rules = keep_shards,
      .dtypes = &Sampler::floating,
      .expansion = [=](const TracedCall& call) { return spread_in_two_passes(call, spread, with_mean); }};
  const auto define_overload = [&](const char* signature, DimForm form) {
    const std::string schema =
        fmt::format("{}{} -> {}", name, signature, with_mean == WithMean::yes ? "(Tensor, Tensor)" : "Tensor");
    define_reduction(registry, {{schema.c_str(), form}}, reducer);
  };
  reducer.keywords = [](Sampler& s, Keywords& keywords) { keywords.emplace_back("unbiased", s.chance()); };
  define_overload("(Tensor self, bool unbiased=True)", DimForm::none);
  define_overload(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)", DimForm::list);
  reducer.keywords = [](Sampler& s, Keywords& keywords) { keywords.emplace_back("correction", s.integer(0, 2)); };
  define_overload(".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)",
                  DimForm::list);
}

DType logsumexp_dtype(const Call& call) {
  const DType own = call.tensor("self").dtype();
  return is_floating(own) ? own : DType::float32;
}

Tensors logsumexp(const Call& call) {
  const auto of_row = []<class T>(const T* row, int64_t length) {
    const T top = row_max(row, length);
    const T shift = std::isinf(top) ? 0 : top;
    constexpr int64_t kBlock = 512;
    T powers[kBlock];
    double total = 0;
    for (int64_t done = 0; done < length; done += kBlock) {
      const int64_t count = std::min(kBlock, length - done);
      row_exp(powers, row + done, count, shift);
      total += row_sum(powers, count);
    }
    return std::log(total) + shift;
  };
  const DType dtype = logsumexp_dtype(call);
  return {reduce_float_rows(call.tensor("self").to(dtype), ReducedDims(call), of_row).to(dtype)};
}

/// Ranks share their maxima and their sums, and not their elements.
std::vector<Traced> logsumexp_in_two_passes(const TracedCall& call) {
  if (!has_elements_to_share(call)) return {};
  const Shape dims = ReducedDims(call).list();
  const DType dtype = logsumexp_dtype(call);
  const Traced x = call.input("self").to(compute_dtype(dtype));
  const Traced shift = x.call("amax", {dims, true}).call("nan_to_num", {0.0, 0.0, 0.0});
  const Traced total = (x - shift).call("exp").call("sum.dim_IntList", {dims, true});
  return {as_result(total.call("log") + shift, call, dtype)};
}

}  // namespace

void register_statistics(Registry& registry) {
  define_reduction(registry,
                   {{"linalg_vector_norm(Tensor self, Scalar ord=2, int[1]? dim=None, bool keepdim=False, *, "
                     "ScalarType? dtype=None) -> Tensor",
                     DimForm::list}},
                   {norm_meta, norm, norm_rules, &Sampler::floating, sample_order,
                    // A shard may be empty although the op refuses an empty tensor.
                    [](const LocalCall& local) { return norm(local.call); }});
  define_spread(registry, "var", Spread::variance, WithMean::no);
  define_spread(registry, "std", Spread::deviation, WithMean::no);
  define_spread(registry, "var_mean", Spread::variance, WithMean::yes);
  define_reduction(registry, {{"logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor", DimForm::list}},
                   {.shapes = [](const Call& call) { return ReducedDims(call).meta(logsumexp_dtype(call)); },
                    .kernel = logsumexp,
                    .rules = keep_shards,
                    .expansion = logsumexp_in_two_passes});
}

}  // namespace shardsim::ops::math
