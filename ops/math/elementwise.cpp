#include "ops/math/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "ops/math/elementwise_kernel.hpp"
#include "propagator/checked_kernel.hpp"

namespace shardsim::ops::math {
namespace {

DType sample_dtype(Sampler& s, Types types) {
  switch (types) {
    case Types::floats:
      return s.floating();
    case Types::bits:
      return s.chance() ? DType::boolean : s.integral();
    case Types::numbers:
      return s.numeric();
    default:
      return s.any_dtype();
  }
}

Value sample_argument(Sampler& s, const Elementwise& op, const Parameter& argument, const Shape& shape, DType dtype) {
  if (argument.optional && s.chance(0.3)) return {};
  switch (argument.type) {
    case Parameter::Type::tensor:
      if (argument.name == "mask" || argument.name == "condition") return s.tensor(shape, DType::boolean);
      if (argument.name == "value") return s.tensor({}, dtype);
      if (op.takes_numbers && argument.name == "other" && s.chance(0.15)) return s.number(dtype);
      return s.tensor(shape, s.chance(0.85) ? dtype : sample_dtype(s, op.types));
    case Parameter::Type::string:
      return s.pick(op.modes);
    case Parameter::Type::integer:
      return s.integer(-1, 2);
    case Parameter::Type::real:
      return s.number().to_double();
    default:
      return s.number(dtype);
  }
}

SampledArguments sample_call(Sampler& s, const Elementwise& op, const Schema& schema) {
  const Shape shape = s.shape(0, 3);
  const DType dtype = sample_dtype(s, op.types);
  SampledArguments sampled;
  for (const Parameter& argument : schema.arguments) {
    const bool whole = s.tensors().empty() && s.chance(0.8);
    Value value = sample_argument(s, op, argument, whole ? shape : s.broadcastable(shape), dtype);
    if (argument.keyword_only) {
      sampled.keywords.emplace_back(argument.name, std::move(value));
    } else {
      sampled.positional.push_back(std::move(value));
    }
  }
  return sampled;
}

/// Positive if dim `a` lies outside dim `b` in memory, negative if inside, zero if no input tells.
/// The first input that steps along both decides.
int compare_dims(const Shape& shape, const Tensors& inputs, size_t a, size_t b) {
  for (const Tensor& input : inputs) {
    const size_t missing = shape.size() - input.shape().size();
    const auto stride = [&](size_t dim) {
      return dim < missing || input.shape()[dim - missing] != shape[dim] ? 0 : input.strides()[dim - missing];
    };
    if (stride(a) == 0 || stride(b) == 0) continue;
    if (stride(a) != stride(b)) return stride(a) > stride(b) ? 1 : -1;
    if (shape[a] > shape[b]) return 1;
  }
  return 0;
}

}  // namespace

OpBuilder define_kernel(Registry& registry, std::string_view signature, const Elementwise& op) {
  const std::string schema = fmt::format("aten::{} -> Tensor", signature);
  const auto shared = std::make_shared<const Elementwise>(op);
  OpBuilder builder = registry.define(schema);
  builder.shapes([shared](const Call& call) { return list_of_one(elementwise_meta(*shared, call)); })
      .kernel(CheckedKernel{[shared](const Call& call) { return list_of_one(elementwise_result(*shared, call)); }})
      .samples([shared, schema](Sampler& s) { return sample_call(s, *shared, parse_schema(schema)); })
      .no_accumulation();
  if (op.takes_numbers) builder.numbers_as_tensors();
  if (op.formula.complex128 != nullptr) builder.takes_complex();
  return builder;
}

OpBuilder define(Registry& registry, std::string_view signature, const Elementwise& op) {
  return define_kernel(registry, signature, op).rules([pending = op.pending](RuleSet& r) {
    r.elementwise();
    if (pending != nullptr) pending(r);
  });
}

void define_pair(Registry& registry, std::string_view name, Elementwise op, std::string_view overload) {
  op.promoted = 2;
  define(registry, binary(fmt::format("{}{}", name, overload)), op);
  op.takes_numbers = false;
  define(registry, fmt::format("{}.Scalar(Tensor self, Scalar other)", name), op);
}

std::string unary(std::string_view name) { return fmt::format("{}(Tensor self)", name); }
std::string binary(std::string_view name) { return fmt::format("{}(Tensor self, Tensor other)", name); }

void check_types(Types types, DType dtype) {
  if (types == Types::numbers && dtype == DType::boolean) refuse("needs integers or floats, got bool");
  if (types == Types::floats && !is_floating(dtype)) refuse("needs a floating dtype, got {}", to_string(dtype));
  if (types == Types::bits && is_floating(dtype)) refuse("needs integers or bool, got {}", to_string(dtype));
}

void check_fits(const Call& call, Arg arg, DType dtype) {
  if (!call.value(arg).is_number() || dtype == DType::boolean) return;
  const Scalar& number = call.scalar(arg);
  if (dtype == DType::int64 && !number.is_floating()) return;
  const double value = number.to_double();
  if (is_floating(real_dtype(dtype)) && !std::isfinite(value)) return;
  const double lowest = dtype == DType::uint8 && !number.is_floating() ? -highest_value(dtype) : lowest_value(dtype);
  if (value >= lowest && value <= highest_value(dtype)) return;
  refuse("{} = {} does not fit in {}", call.op().schema.arguments[static_cast<size_t>(call.position(arg))].name,
         to_string(number), to_string(dtype));
}

Shape strides_following(const Shape& shape, const Tensors& inputs) {
  if (std::all_of(inputs.begin(), inputs.end(), [](const Tensor& input) { return input.is_contiguous(); })) {
    return contiguous_strides(shape);
  }
  // An insertion sort, innermost dim first: the comparison is no total order, as some pairs stay undecided.
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), size_t{0});
  for (size_t next = 1; next < order.size(); ++next) {
    size_t moving = next;
    for (size_t earlier = next; earlier-- > 0;) {
      const int comparison = compare_dims(shape, inputs, order[earlier], order[moving]);
      if (comparison < 0) break;
      if (comparison == 0) continue;
      std::swap(order[earlier], order[moving]);
      moving = earlier;
    }
  }
  // Refuses a shape whose strides would overflow.
  element_count(shape);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const size_t dim : order) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

void rises(RuleSet& r) { r.passes(Reduction::max, {0}).passes(Reduction::min, {0}); }
void rises_in_each(RuleSet& r) {
  for (int i = 0; i < static_cast<int>(r.call().arguments().size()); ++i) {
    if (r.call().is_tensor(i)) r.passes(Reduction::max, {i}).passes(Reduction::min, {i});
  }
}
void rises_from_a_bound(RuleSet& r) { r.passes(Reduction::min, {0}); }
void falls(RuleSet& r) {
  const Placement max = Placement::partial(Reduction::max);
  const Placement min = Placement::partial(Reduction::min);
  r.add({{0, max}}, {min}).add({{0, min}}, {max});
}
void linear_in_first(RuleSet& r) { r.linear({0}); }

}  // namespace shardsim::ops::math
