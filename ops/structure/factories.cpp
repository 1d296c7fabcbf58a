// Ops that make a tensor from numbers, or from another tensor's metadata.

#include <cmath>

#include "ops/structure/memory_format.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::structure {
namespace {

/// Completes a schema that starts as `aten::zeros(SymInt[] size` with the keywords of all factories.
std::string factory_schema(const std::string& start, const char* more_keywords = "") {
  return start + ", *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None" +
         more_keywords + ") -> Tensor";
}

/// A factory has only the all-`R` rule, which is implied.
void always_replicated(RuleSet& /*rules*/) {}

DType default_dtype(const Scalar& value) { return value.is_floating() ? DType::float32 : value.dtype(); }

Keywords sample_dtype(Sampler& sampler) {
  return sampler.chance() ? Keywords{} : Keywords{{"dtype", sampler.numeric()}};
}

/// An op whose elements are all the same number: an argument, if it names one, or else `constant`.
struct Uniform {
  const char* schema_start;
  const char* value_argument;
  int constant;

  Scalar value(const Call& call) const { return value_argument ? call.scalar(value_argument) : Scalar(constant); }
};

/// `result` gives the output's metadata, and `leading` draws the arguments before the number.
OpBuilder define_uniform(Registry& registry, const std::string& schema, const Uniform& uniform,
                         Tensor (*result)(const Call&), Values (*leading)(Sampler&)) {
  return registry.define(schema)
      .shapes([=](const Call& call) {
        const Tensor meta = result(call);
        if (uniform.value_argument) check_fill_value(call, uniform.value_argument, meta);
        return Tensors{meta};
      })
      .fill([=](const Call& call, const Tensors& out) { out[0].fill(uniform.value(call)); })
      .no_accumulation()
      .takes_any_dtype()
      .samples([=](Sampler& sampler) {
        Values positional = leading(sampler);
        if (uniform.value_argument) positional.emplace_back(sampler.number());
        return SampledArguments{positional, sample_dtype(sampler)};
      });
}

Tensor sized_result(const Call& call) {
  const DType fallback = call.has("fill_value") ? default_dtype(call.scalar("fill_value")) : DType::float32;
  return Tensor::meta(call.integers("size"), call.dtype_or("dtype", fallback));
}

Tensor like_result(const Call& call) {
  const Tensor self = call.tensor("self");
  return meta_like(self, call.dtype_or("dtype", self.dtype()), requested_format(call));
}

Tensor new_result(const Call& call) {
  return Tensor::meta(call.integers("size"), call.dtype_or("dtype", call.tensor("self").dtype()));
}

Tensor formatted_result(const Call& call) {
  const Tensor dense = sized_result(call);
  const Constant format = requested_format(call);
  return format == Constant::preserve_format ? dense : meta_in_format(dense.shape(), dense.dtype(), format);
}

Tensor strided_result(const Call& call) {
  const Tensor dense = call.has("self") ? new_result(call) : sized_result(call);
  const Shape strides = call.integers("stride");
  if (std::ssize(strides) != dense.ndim()) {
    refuse("stride is {}, but size {} needs one for each dim", to_string(strides), to_string(dense.shape()));
  }
  int64_t reach = 0;
  for (int dim = 0; dim < dense.ndim(); ++dim) {
    if (strides[dim] < 0) refuse("stride is {}, but none may be negative", to_string(strides));
    reach = add_sizes(reach, multiply_sizes(strides[dim], std::max<int64_t>(dense.size(dim), 1)));
  }
  return Tensor::meta(dense.shape(), strides, dense.dtype());
}

/// `self` is never moved. Its shards are kept if the shape is the same; otherwise the result is `R`.
void template_rules(RuleSet& rules) {
  const bool same_shape = rules.call().tensor("self").shape() == rules.outputs().front().shape();
  for (const Placement& placement : all_placements(rules, "self")) {
    if (placement.is_replicate()) continue;
    rules.add({{"self", placement}}, {same_shape && placement.is_shard() ? placement : kReplicated});
  }
}

Values sample_template_and_size(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 3);
  return {sampler.tensor(shape, sampler.any_dtype()), sampler.chance() ? shape : sampler.shape(0, 3)};
}

Values sample_template_size_and_stride(Sampler& sampler) {
  Values values = sample_template_and_size(sampler);
  values.emplace_back(contiguous_strides(values.back().integers()));
  return values;
}

void register_uniform(Registry& registry) {
  for (const Uniform& uniform :
       {Uniform{"aten::zeros(SymInt[] size", nullptr, 0}, Uniform{"aten::ones(SymInt[] size", nullptr, 1},
        Uniform{"aten::full(SymInt[] size, Scalar fill_value", "fill_value", 0}}) {
    define_uniform(registry, factory_schema(uniform.schema_start), uniform, sized_result,
                   [](Sampler& s) { return Values{s.shape(0, 3)}; })
        .rules(always_replicated)
        .size_argument("size");
  }

  const Uniform empty{"aten::empty.memory_format(SymInt[] size", nullptr, 0};
  define_uniform(registry, factory_schema(empty.schema_start, ", MemoryFormat? memory_format=None"), empty,
                 formatted_result, [](Sampler& s) { return Values{s.shape(0, 3)}; })
      .rules(always_replicated)
      .size_argument("size");
  const Uniform empty_strided{"aten::empty_strided(SymInt[] size, SymInt[] stride", nullptr, 0};
  define_uniform(registry, factory_schema(empty_strided.schema_start), empty_strided, strided_result,
                 [](Sampler& s) {
                   const Shape shape = s.shape(0, 3);
                   return Values{shape, contiguous_strides(shape)};
                 })
      .rules(always_replicated)
      .size_argument("size");

  const Uniform scalar{"aten::scalar_tensor(Scalar s", "s", 0};
  define_uniform(
      registry, factory_schema(scalar.schema_start), scalar,
      [](const Call& call) { return Tensor::meta({}, call.dtype_or("dtype", DType::float32)); },
      [](Sampler&) { return Values{}; })
      .rules(always_replicated);

  for (const Uniform& uniform :
       {Uniform{"aten::empty_like(Tensor self", nullptr, 0}, Uniform{"aten::zeros_like(Tensor self", nullptr, 0},
        Uniform{"aten::ones_like(Tensor self", nullptr, 1},
        Uniform{"aten::full_like(Tensor self, Scalar fill_value", "fill_value", 0}}) {
    define_uniform(registry, factory_schema(uniform.schema_start, ", MemoryFormat? memory_format=None"), uniform,
                   like_result, [](Sampler& s) { return sample_one_tensor(s).positional; })
        .rules(template_rules);
  }

  for (const Uniform& uniform :
       {Uniform{"aten::new_empty(Tensor self, SymInt[] size", nullptr, 0},
        Uniform{"aten::new_zeros(Tensor self, SymInt[] size", nullptr, 0},
        Uniform{"aten::new_ones(Tensor self, SymInt[] size", nullptr, 1},
        Uniform{"aten::new_full(Tensor self, SymInt[] size, Scalar fill_value", "fill_value", 0}}) {
    define_uniform(registry, factory_schema(uniform.schema_start), uniform, new_result, sample_template_and_size)
        .rules(template_rules)
        .size_argument("size");
  }

  const Uniform strided{"aten::new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride", nullptr, 0};
  define_uniform(registry, factory_schema(strided.schema_start), strided, strided_result,
                 sample_template_size_and_stride)
      .rules(template_rules)
      .size_argument("size");
}

/// The arguments of any `arange` overload.
struct Progression {
  explicit Progression(const Call& call)
      : start(call.has("start") ? call.scalar("start") : Scalar(0)),
        end(call.scalar("end")),
        step(call.has("step") ? call.scalar("step") : Scalar(1)) {}

  bool integral() const { return !start.is_floating() && !end.is_floating() && !step.is_floating(); }
  std::string text() const { return to_string(start) + " to " + to_string(end) + " in steps of " + to_string(step); }

  int64_t length() const {
    // Doubles cannot tell large integers apart, so those are subtracted first.
    int64_t distance = 0;
    const bool exact = integral() && !__builtin_sub_overflow(end.to_int(), start.to_int(), &distance);
    const double steps =
        (exact ? static_cast<double>(distance) : end.to_double() - start.to_double()) / step.to_double();
    if (!std::isfinite(steps) || steps < 0) refuse("there is no way from {}", text());
    if (steps > 0x1p62) refuse("there are too many values from {}", text());
    if (!exact) return static_cast<int64_t>(std::ceil(steps));
    return distance / step.to_int() + (distance % step.to_int() != 0 ? 1 : 0);
  }

  Scalar start;
  Scalar end;
  Scalar step;
};

Tensors arange_shapes(const Call& call) {
  const Progression progression(call);
  const DType dtype = call.dtype_or("dtype", progression.integral() ? DType::int64 : DType::float32);
  if (dtype == DType::boolean) refuse("dtype is bool, but must be a number type");
  return {Tensor::meta({progression.length()}, dtype)};
}

/// Integers are unsigned here, so that they wrap.
template <class T>
void write_progression(const Tensor& values, T start, T step) {
  for (int64_t i = 0; i < values.numel(); ++i) values.data<T>()[i] = start + step * static_cast<T>(i);
}

void fill_arange(const Call& call, const Tensors& out) {
  const Progression progression(call);
  const bool floating = is_floating(out[0].dtype());
  const Tensor values = Tensor::empty(out[0].shape(), floating ? DType::float64 : DType::int64);
  if (floating) {
    write_progression(values, progression.start.to_double(), progression.step.to_double());
  } else {
    write_progression<uint64_t>(values, progression.start.to_int(), progression.step.to_int());
  }
  out[0].copy_from(values);
}

Tensors eye_shapes(const Call& call) {
  const Shape shape = {call.integer("n"), call.integer(call.has("m") ? "m" : "n")};
  return {Tensor::meta(shape, call.dtype_or("dtype", DType::float32))};
}

void fill_eye(const Call& /*call*/, const Tensors& out) {
  const Tensor& matrix = out[0];
  matrix.fill(0);
  matrix.as_strided({std::min(matrix.size(0), matrix.size(1))}, {matrix.size(1) + 1}).fill(1);
}

/// Defines overloads that take one number, two, and so on.
void define_by_numbers(Registry& registry, const std::vector<std::string>& schema_starts, const Kernel& shapes,
                       void (*fill)(const Call&, const Tensors&)) {
  for (size_t index = 0; index < schema_starts.size(); ++index) {
    registry.define(factory_schema(schema_starts[index]))
        .shapes(shapes)
        .fill(fill)
        .rules(always_replicated)
        .no_accumulation()
        .samples([=](Sampler& s) {
          Values numbers = {s.integer(0, 3), s.integer(3, 9), s.integer(1, 3)};
          numbers.resize(index + 1);
          return SampledArguments{numbers, sample_dtype(s)};
        });
  }
}

}  // namespace

void register_factories(Registry& registry) {
  register_uniform(registry);
  define_by_numbers(registry,
                    {"aten::arange(Scalar end", "aten::arange.start(Scalar start, Scalar end",
                     "aten::arange.start_step(Scalar start, Scalar end, Scalar step=1"},
                    arange_shapes, fill_arange);
  define_by_numbers(registry, {"aten::eye(SymInt n", "aten::eye.m(SymInt n, SymInt m"}, eye_shapes, fill_eye);
}

}  // namespace shardsim::ops::structure
