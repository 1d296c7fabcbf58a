// Random ops. An element's value is a function of the call's key and of its position in the whole
// tensor, so every sharding gives the unsharded values.

#include <cmath>
#include <numbers>

#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/memory_format.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::nn {
namespace {

/// Random bits for each element of one piece, in row-major order.
struct Draws {
  Shape shape;
  std::vector<uint64_t> bits;

  template <class Sample>
  Tensor map(DType dtype, Sample sample) const {
    std::vector<double> values;
    values.reserve(bits.size());
    for (const uint64_t drawn : bits) values.push_back(sample(drawn));
    return Tensor::of(shape, values, dtype);
  }
};

Draws draw(uint64_t key, const Shape& whole, const Layout& layout) {
  Draws draws = {local_shape(layout), {}};
  if (element_count(draws.shape) == 0) return draws;
  std::vector<uint64_t> positions = {0};
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    const std::vector<int64_t> indices = list_indices(layout[dim]);
    std::vector<uint64_t> longer;
    longer.reserve(positions.size() * indices.size());
    for (const uint64_t outer : positions) {
      for (const int64_t index : indices) longer.push_back(outer * whole[dim] + index);
    }
    positions = std::move(longer);
  }
  draws.bits = std::move(positions);
  for (uint64_t& position : draws.bits) position = mix(key, position);
  return draws;
}

/// Makes an op's outputs from the draws for its first one, whose dtype is given.
using Generate = Tensors (*)(const Call&, const Draws&, DType);

OpBuilder define_random(OpBuilder op, Tensors (*shapes)(const Call&), Generate generate) {
  return op.shapes(shapes)
      .kernel([=](const Call& call) {
        const Tensors results = shapes(call.as_meta());
        const Tensor& result = results[0];
        Layout everything;
        for (const int64_t size : result.shape()) everything.push_back(size > 0 ? IndexSet{{0, size}} : IndexSet{});
        Tensors drawn = generate(call, draw(call.random_key(), result.shape(), everything), result.dtype());
        drawn.back() = drawn.back().to(results.back().dtype());
        return drawn;
      })
      .local_step([=](const LocalCall& local) {
        const Tensor& result = local.outputs[0].meta;
        Tensors drawn =
            generate(local.call, draw(local.call.random_key(), result.shape(), local.output_layout()), result.dtype());
        drawn.back() = drawn.back().to(local.outputs.back().meta.dtype());
        return drawn;
      })
      .random()
      .no_accumulation();
}

double real_or(const Call& call, const char* argument, double fallback) {
  return call.has(argument) ? call.real(argument) : fallback;
}

Tensors uniform(const Call& call, const Draws& draws, DType dtype) {
  const double low = real_or(call, "from", 0);
  const double high = real_or(call, "to", 1);
  const double excluded = Scalar(high).cast(dtype).to_double();
  return {draws.map(dtype, [&](uint64_t bits) {
    // Rounding to the dtype must not reach the upper bound.
    const double value = Scalar(low + (high - low) * unit_interval(bits)).cast(dtype).to_double();
    return value < excluded ? value : low;
  })};
}

/// The Box-Muller transform.
Tensors normal(const Call& call, const Draws& draws, DType dtype) {
  const double mean = real_or(call, "mean", 0);
  const double deviation = real_or(call, "std", 1);
  return {draws.map(dtype, [&](uint64_t bits) {
    const double radius = std::sqrt(-2 * std::log(1 - unit_interval(bits)));
    return mean + deviation * radius * std::cos(2 * std::numbers::pi * unit_interval(mix(bits, 0)));
  })};
}

Tensor coin_flips(const Draws& draws, DType dtype, double probability) {
  return draws.map(dtype, [&](uint64_t bits) { return unit_interval(bits) < probability ? 1.0 : 0.0; });
}

bool drops(const Call& call) { return !call.has("train") || call.flag("train"); }

Tensors dropout(const Call& call, const Draws& draws, DType dtype) {
  const Tensor input = call.tensor("input");
  if (!drops(call)) return {input, Tensor::full(input.shape(), true, DType::boolean)};
  const double kept = 1 - call.real("p");
  const double scale = kept > 0 ? 1 / kept : 0;
  const Tensor mask = coin_flips(draws, DType::boolean, kept);
  std::vector<double> values = input.to_doubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] *= mask.data<uint8_t>()[i] * scale;
  return {Tensor::of(input.shape(), values, dtype), mask};
}

void require_probability(const Call& call) {
  const double p = call.real("p");
  if (std::isnan(p) || p < 0 || p > 1) refuse("p is {}, but must be from 0 to 1", p);
}

Tensors floating_result(const Tensor& meta) {
  if (!is_floating(meta.dtype())) refuse("draws floating point values, but the dtype is {}", to_string(meta.dtype()));
  return {meta};
}

Tensors sized_shapes(const Call& call) {
  return floating_result(Tensor::meta(call.integers("size"), call.dtype_or("dtype", DType::float32)));
}

Tensors like_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  return floating_result(
      structure::meta_like(self, call.dtype_or("dtype", self.dtype()), structure::requested_format(call)));
}

Tensors uniform_shapes(const Call& call) {
  Tensors result = floating_result(call.tensor("self"));
  const double low = call.real("from");
  const double high = call.real("to");
  const double largest = highest_value(result[0].dtype());
  const bool fits = low <= high && low >= -largest && high <= largest && high - low <= largest;
  if (!fits) refuse("from is {} and to is {}, but they must be a range of {}", low, high, to_string(result[0].dtype()));
  return result;
}

Tensors normal_shapes(const Call& call) {
  const double deviation = call.real("std");
  if (std::isnan(deviation) || deviation < 0) refuse("std is {}, but must be at least 0", deviation);
  return floating_result(call.tensor("self"));
}

Tensors bernoulli_shapes(const Call& call) {
  require_probability(call);
  return {call.tensor("self")};
}

Tensors dropout_shapes(const Call& call) {
  const Tensor input = call.tensor("input");
  // ATen checks nothing of an empty tensor, and gives its mask the same dtype.
  if (input.numel() == 0) return {input, structure::meta_like(input, input.dtype())};
  if (drops(call)) {
    require_probability(call);
    require_floating(call, "input");
  }
  return {structure::meta_like(input, input.dtype()), structure::meta_like(input, DType::boolean)};
}

/// For ops that take only their shape from `self`.
void follow_template(RuleSet& rules) {
  rules.elementwise();
  for (const Placement& pending : structure::pending_placements(rules, "self")) {
    rules.add({{"self", pending}}, {kReplicate});
  }
}

void dropout_rules(RuleSet& rules) {
  rules.elementwise();
  if (!is_floating(rules.outputs()[0].dtype())) return;
  for (const Placement& pending : kPendingLinear) rules.add({{"input", pending}}, {pending, kReplicate});
}

Value sample_floats(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  return s.tensor(shape, s.floating());
}

void register_factories(Registry& registry, const std::string& name, Generate generate, bool takes_generator) {
  const std::string overload = takes_generator ? ".generator" : "";
  const std::string options = std::string(takes_generator ? "*, Generator? generator, " : "*, ") +
                              "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None";
  const Keywords generator = takes_generator ? Keywords{{"generator", Value()}} : Keywords{};
  define_random(registry.define("aten::" + name + overload + "(SymInt[] size, " + options + ") -> Tensor"),
                sized_shapes, generate)
      .rules([](RuleSet&) {})
      .samples([generator](Sampler& s) {
        SampledArguments sampled{{s.shape(0, 3)}, generator};
        sampled.keywords.emplace_back("dtype", s.floating());
        return sampled;
      });
  define_random(registry.define("aten::" + name + "_like" + overload + "(Tensor self, " + options +
                                ", MemoryFormat? memory_format=None) -> Tensor"),
                like_shapes, generate)
      .rules(follow_template)
      .samples([generator](Sampler& s) {
        return SampledArguments{{sample_floats(s)}, generator};
      });
}

}  // namespace

void register_random(Registry& registry) {
  for (const bool takes_generator : {false, true}) {
    register_factories(registry, "rand", uniform, takes_generator);
    register_factories(registry, "randn", normal, takes_generator);
  }
  const auto in_place = [&](const std::string& name, const std::string& parameters) {
    return registry.define("aten::" + name + "(Tensor(a!) self, " + parameters +
                           ", *, Generator? generator=None) -> Tensor(a!)");
  };
  define_random(in_place("uniform_", "float from=0., float to=1."), uniform_shapes, uniform)
      .rules(follow_template)
      .samples([](Sampler& s) {
        return SampledArguments{{sample_floats(s), -2.0, s.real(-2, 4)}};
      });
  define_random(in_place("normal_", "float mean=0., float std=1."), normal_shapes, normal)
      .rules(follow_template)
      .samples([](Sampler& s) {
        return SampledArguments{{sample_floats(s), s.real(-2, 2), s.real(0, 2)}};
      });
  define_random(in_place("bernoulli_.float", "float p=0.5"), bernoulli_shapes,
                [](const Call& call, const Draws& draws, DType dtype) {
                  return Tensors{coin_flips(draws, dtype, call.real("p"))};
                })
      .rules(follow_template)
      .samples([](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        return SampledArguments{{s.tensor(shape, s.any_dtype()), s.real(0, 1)}};
      });
  define_random(registry.define("aten::native_dropout(Tensor input, float p, bool? train) -> (Tensor, Tensor)"),
                dropout_shapes, dropout)
      .rules(dropout_rules)
      .samples([](Sampler& s) {
        return SampledArguments{{sample_floats(s), s.pick<double>({0, 0.25, 0.5, 1}), s.chance(0.9)}};
      });
}

}  // namespace shardsim::ops::nn
