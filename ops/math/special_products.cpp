// The matrix products of 8-bit training and of mixtures of experts.
#include <algorithm>

#include "ops/math/elementwise.hpp"
#include "ops/math/gemm.hpp"
#include "ops/math/groups.hpp"

namespace shardsim::ops::math {
namespace {

void check_floats(const Call& call) {
  for (const Tensor& tensor : call.tensors()) check_types(Types::floats, tensor.dtype());
}

Tensors scaled_meta(const Call& call) {
  const Tensor left = call.tensor("self");
  const Tensor right = call.tensor("mat2");
  check_floats(call);
  if (left.ndim() != 2 || right.ndim() != 2 || left.size(1) != right.size(0)) {
    refuse("cannot multiply {} by {}", describe(left), describe(right));
  }
  const auto check_scale = [&](const char* name, const Shape& one_for_each) {
    const Tensor scale = call.tensor(name);
    if (scale.numel() == 1 || scale.shape() == one_for_each) return;
    refuse("{} is {}, but must have one element or the shape {}", name, describe(scale), to_string(one_for_each));
  };
  check_scale("scale_a", {left.size(0), 1});
  check_scale("scale_b", {1, right.size(1)});
  if (call.has("scale_result")) check_scale("scale_result", {});
  if (call.has("bias") && call.tensor("bias").shape() != Shape{right.size(1)}) {
    refuse("bias is {}, but must have the shape [{}]", describe(call.tensor("bias")), right.size(1));
  }
  const DType dtype = call.dtype_or("out_dtype", left.dtype());
  check_types(Types::floats, dtype);
  return {Tensor::meta({left.size(0), right.size(1)}, dtype)};
}

void fill_scaled(const Call& call, const Tensors& out) {
  const DType wide = compute_dtype(call.tensor("self").dtype());
  const Tensor product = matrix_product(call.tensor("self").to(wide), call.tensor("mat2").to(wide)).to(DType::float64);
  const auto listed = [&](const char* name, double absent) {
    return call.has(name) ? call.tensor(name).to_doubles() : std::vector{absent};
  };
  const auto entry = [](const std::vector<double>& values, int64_t i) { return values[values.size() == 1 ? 0 : i]; };
  const std::vector<double> row_scales = listed("scale_a", 1);
  const std::vector<double> column_scales = listed("scale_b", 1);
  const std::vector<double> bias = listed("bias", 0);
  // As in ATen, it scales only a result of 8 bits.
  const double divisor = is_float8(out[0].dtype()) ? listed("scale_result", 1)[0] : 1;
  const int64_t columns = product.size(1);
  for (int64_t i = 0; i < product.numel(); ++i) {
    double& element = product.data<double>()[i];
    element *= entry(row_scales, i / columns) * entry(column_scales, i % columns);
    element = (element + entry(bias, i % columns)) / divisor;
  }
  out[0].copy_from(product);
}

void scaled_rules(RuleSet& r) {
  const Placement rows = Placement::shard(0);
  const Placement columns = Placement::shard(1);
  const auto along = [&](const char* scale, const Placement& cut) {
    return r.call().tensor(scale).numel() == 1 ? Placement::replicate() : cut;
  };
  r.add({{"self", rows}, {"scale_a", along("scale_a", rows)}}, {rows});
  r.add({{"mat2", columns}, {"scale_b", along("scale_b", columns)}, {"bias", Placement::shard(0)}}, {columns});
  // Pieces of 8 bits would saturate and round where their sum does not.
  if (is_float8(r.outputs()[0].dtype())) return;
  r.add({{"self", columns}, {"mat2", rows}, {"bias", Placement::partial()}}, {Placement::partial()});
}

SampledArguments sample_scaled(Sampler& s) {
  const Shape sizes = {s.size(), s.size(), s.size()};
  const bool by_rows = s.chance();
  const auto dtype = s.pick<DType>({DType::float32, DType::float32, DType::bfloat16, DType::float8_e4m3fn});
  const Domain scales = Domain::between(0.25, 2);
  return {{s.tensor({sizes[0], sizes[1]}, s.chance() ? DType::float8_e4m3fn : DType::float8_e5m2),
           s.tensor({sizes[1], sizes[2]}, DType::float8_e4m3fn),
           s.tensor(by_rows ? Shape{sizes[0], 1} : Shape{}, DType::float32, scales),
           s.tensor(by_rows ? Shape{1, sizes[2]} : Shape{}, DType::float32, scales),
           s.chance() ? s.tensor({sizes[2]}, DType::float32) : Value(), Value(), dtype}};
}

/// A 3-d factor has one matrix for each group. Otherwise `offs` says where each group ends along the dim marked `.`.
const char* grouped_equation(const Call& call) {
  const bool right_is_batch = call.tensor("mat2").ndim() == 3;
  if (call.tensor("self").ndim() == 3) return right_is_batch ? "gmk,gkn->gmn" : ".mk,k.,.->m.";
  return right_is_batch ? ".k,.kn,.->.n" : "m.,.n,.->.mn";
}

Tensors grouped_meta(const Call& call) {
  const Tensor left = call.tensor("self");
  const Tensor right = call.tensor("mat2");
  const auto is_factor = [](const Tensor& factor) { return factor.ndim() == 2 || factor.ndim() == 3; };
  if (!is_factor(left) || !is_factor(right) || left.size(-1) != right.size(-2) || left.dtype() != right.dtype()) {
    refuse("cannot multiply {} by {}", describe(left), describe(right));
  }
  check_types(Types::floats, left.dtype());
  if (call.has("bias")) refuse("bias must be None, as in ATen");
  if (call.dtype_or("out_dtype", left.dtype()) != left.dtype()) refuse("out_dtype must be that of self");
  const Tensor ends = call.tensor("offs");
  if (ends.defined() == (left.ndim() == 3 && right.ndim() == 3)) refuse("offs must be given just if a factor is 2-d");
  if (ends.defined() && (ends.ndim() != 1 || !is_integer(ends.dtype()))) {
    refuse("offs is {}, but must be a vector of integers", describe(ends));
  }
  const int64_t groups = (ends.defined() ? ends : left).size(0);
  for (const Tensor& factor : {left, right}) {
    if (factor.ndim() == 3 && factor.size(0) != groups) refuse("{} does not hold {} groups", describe(factor), groups);
  }
  Shape shape = {left.size(-2), right.size(-1)};
  if (left.ndim() == right.ndim()) shape.insert(shape.begin(), groups);
  return {Tensor::meta(shape, left.dtype())};
}

/// What lies past the last group is zero.
void fill_grouped(const Call& call, const Tensors& out) {
  const Tensor left = call.tensor("self");
  const Tensor right = call.tensor("mat2");
  if (!call.has("offs")) return out[0].copy_from(matrix_product(left, right));
  out[0].fill(0);
  const std::vector<int64_t> ends = call.tensor("offs").to_integers();
  const int64_t size = right.ndim() == 3 ? left.size(0) : left.ndim() == 3 ? right.size(1) : right.size(0);
  for (int64_t group = 0; group < std::ssize(ends); ++group) {
    const int64_t start = group == 0 ? 0 : ends[group - 1];
    if (ends[group] < start || ends[group] > size) {
      refuse("offs holds {} after {}, but must rise from 0 to at most {}", ends[group], start, size);
    }
    const auto part = [&](const Tensor& tensor, int dim) { return tensor.narrow(dim, start, ends[group] - start); };
    if (right.ndim() == 3) {
      part(out[0], 0).copy_from(matrix_product(part(left, 0), right.select(0, group)));
    } else if (left.ndim() == 3) {
      part(out[0], 1).copy_from(matrix_product(left.select(0, group), part(right, 1)));
    } else {
      out[0].select(0, group).copy_from(matrix_product(part(left, 1), part(right, 0)));
    }
  }
}

SampledArguments sample_grouped(Sampler& s) {
  const int64_t groups = s.integer(1, 3);
  Shape left = {s.size(), s.size()};
  Shape right = {left[1], s.size()};
  const bool left_is_batch = s.chance();
  const bool right_is_batch = s.chance();
  const int64_t size = right_is_batch ? left[0] : left_is_batch ? right[1] : right[0];
  Shape ends(static_cast<size_t>(groups), size);
  for (size_t group = 0; group + 1 < ends.size(); ++group) ends[group] = s.integer(0, size);
  std::sort(ends.begin(), ends.end());
  if (left_is_batch) left.insert(left.begin(), groups);
  if (right_is_batch) right.insert(right.begin(), groups);
  const DType dtype = s.floating();
  Values arguments = {s.tensor(left, dtype), s.tensor(right, dtype)};
  if (!left_is_batch || !right_is_batch) {
    arguments.push_back(
        s.tensor({groups}, DType::int32, Domain::exactly(Tensor::of_integers({groups}, ends, DType::int32))));
  }
  return {arguments};
}

}  // namespace

void register_special_products(Registry& registry) {
  registry
      .define(
          "aten::_scaled_mm(Tensor self, Tensor mat2, Tensor scale_a, Tensor scale_b, Tensor? bias=None, "
          "Tensor? scale_result=None, ScalarType? out_dtype=None, bool use_fast_accum=False) -> Tensor")
      .shapes(scaled_meta)
      .fill(fill_scaled)
      .rules(scaled_rules)
      .takes_float8()
      .samples(sample_scaled);
  registry
      .define(
          "aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, "
          "ScalarType? out_dtype=None) -> Tensor")
      .shapes(grouped_meta)
      .fill(fill_grouped)
      .rules([](RuleSet& r) { r.pattern(grouped_equation(r.call())).linear({"self"}).linear({"mat2"}); })
      .samples(sample_grouped);
}

}  // namespace shardsim::ops::math
