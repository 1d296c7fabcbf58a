#include "sim/checker/samples.hpp"

#include <algorithm>

#include "propagator/arguments.hpp"
#include "propagator/variants.hpp"
#include "sim/checker/trial.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

using Type = Parameter::Type;

/// Guesses arguments from their types and names, for an op that has no samples.
class Guesser {
 public:
  explicit Guesser(Sampler& sampler) : sampler_(sampler), shape_(sampler.shape(1, 3)) {
    // Square operands suit products and element-wise ops alike; independent sizes find the rest by chance.
    if (sampler.chance(0.3)) shape_.assign(shape_.size(), sampler.integer(2, 5));
    independent_ = sampler.chance(0.4);
  }

  Values arguments(const Schema& schema) {
    Values values;
    for (const Parameter& parameter : schema.arguments) {
      const bool has_default = parameter.default_value.has_value();
      const bool guessable = parameter.type <= Type::boolean;
      if (has_default && (!guessable || sampler_.chance())) {
        values.push_back(*parameter.default_value);
      } else if (parameter.optional && (!guessable || sampler_.chance(0.3))) {
        values.emplace_back();
      } else {
        values.push_back(converted(parameter, parameter.list ? list(parameter) : item(parameter)));
      }
    }
    return values;
  }

 private:
  static bool mentions(const Parameter& parameter, std::string_view word) {
    return parameter.name.find(word) != std::string::npos;
  }

  Value item(const Parameter& parameter) {
    switch (parameter.type) {
      case Type::tensor:
        return tensor(parameter);
      case Type::integer:
        return mentions(parameter, "dim") ? sampler_.dim(shape_.size()) : sampler_.integer(0, 3);
      case Type::boolean:
        return sampler_.chance();
      case Type::dtype:
        return DType::float32;
      case Type::string:
        return "";
      default:
        return sampler_.number();
    }
  }

  Value list(const Parameter& parameter) {
    if (parameter.type == Type::integer && parameter.fixed_length <= 1) {
      return mentions(parameter, "dim") ? sampler_.dims(shape_.size()) : shape_;
    }
    Values items(parameter.fixed_length > 0 ? static_cast<size_t>(parameter.fixed_length) : 2);
    for (Value& one : items) one = item(parameter);
    return Value::list(std::move(items));
  }

  Value tensor(const Parameter& parameter) {
    Shape shape = shape_;
    if (independent_ && !sampler_.tensors().empty()) {
      shape.resize(static_cast<size_t>(sampler_.integer(1, std::ssize(shape_))));
      for (int64_t& size : shape) size = sampler_.chance(0.75) ? sampler_.pick(shape_) : sampler_.size();
    }
    if (mentions(parameter, "index") || mentions(parameter, "indices")) return sampler_.indices(shape, shape_[0]);
    const bool selects = mentions(parameter, "mask") || mentions(parameter, "cond");
    return sampler_.tensor(shape, selects ? DType::boolean : DType::float32);
  }

  Sampler& sampler_;
  Shape shape_;
  bool independent_ = false;
};

/// `arguments` name the sampler's tensors.
Example example_of(const Op& op, Values arguments, const Sampler& sampler) {
  Example example;
  Tensors tensors;
  for (const TensorRef ref : assign_slots(arguments)) {
    const SampledTensor& sampled = sampler.tensors().at(static_cast<size_t>(ref.id));
    tensors.push_back(sampled.meta);
    example.domains.push_back(sampled.domain);
  }
  example.call = Call(op, std::move(arguments), std::move(tensors));
  return completed(std::move(example));
}

Values base_arguments(const Op& op, Sampler& sampler) {
  if (!op.samples) return Guesser(sampler).arguments(op.schema);
  const SampledArguments drawn = op.samples(sampler);
  return bind_arguments(op, drawn.positional, drawn.keywords);
}

Values with_out_tensors(const Registry& registry, const Op& op, Values arguments, Sampler& sampler) {
  Values outs;
  for (const Tensor& output : output_metas(registry, example_of(*op.base, arguments, sampler))) {
    if (outs.size() == op.base->schema.results.size() && !op.schema.arguments.back().list) break;
    if (!output.defined()) refuse("a result is None");
    outs.push_back(sampler.tensor(sampler.chance(0.1) ? Shape{0} : output.shape(), output.dtype()));
  }
  if (op.schema.arguments.back().list) outs = {Value::list(outs)};
  arguments.insert(arguments.end(), outs.begin(), outs.end());
  return arguments;
}

Values foreach_arguments(const Op& op, const Values& of_base, Sampler& sampler) {
  const auto another = [&sampler](TensorRef ref) {
    const SampledTensor like = sampler.tensors()[static_cast<size_t>(ref.id)];
    return sampler.tensor(like.meta.shape(), like.meta.dtype(), like.domain);
  };
  const auto length = static_cast<size_t>(sampler.integer(1, 3));
  Values arguments;
  for (size_t position = 0; position < op.schema.arguments.size(); ++position) {
    const Value& value = of_base[static_cast<size_t>(base_position(op, position))];
    Values items;
    while (is_spread(op, position) && items.size() < length) items.push_back(map_tensors(value, another));
    arguments.push_back(items.empty() ? Value(value) : Value::list(std::move(items)));
  }
  return arguments;
}

Values draw_arguments(const Registry& registry, const Op& op, Sampler& sampler) {
  if (op.base == nullptr) return base_arguments(op, sampler);
  Values arguments = base_arguments(*op.base, sampler);
  if (op.origin == Origin::out) arguments = with_out_tensors(registry, op, std::move(arguments), sampler);
  if (op.origin == Origin::foreach) arguments = foreach_arguments(op, arguments, sampler);
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (!fit_distance(op.schema.arguments.at(position), arguments[position], op.numbers_as_tensors)) {
      refuse("the base's sample does not fit");
    }
  }
  return arguments;
}

Placement draw_placement(Random& random, const Tensor& tensor, double pending_chance) {
  if (random.chance(pending_chance)) {
    if (random.chance(0.05)) return Placement::norm_partial(random.pick<double>({1, 2, 3}));
    return Placement::partial(random.pick<Reduction>({Reduction::sum, Reduction::sum, Reduction::sum, Reduction::avg,
                                                      Reduction::max, Reduction::min, Reduction::product}));
  }
  if (tensor.ndim() == 0 || random.chance(0.25)) return Placement::replicate();
  const auto dim = static_cast<int>(random.integer(0, tensor.ndim() - 1));
  return Placement::shard(dim, random.chance(0.15) ? random.integer(2, 3) : 1);
}

}  // namespace

std::optional<Example> draw_example(const Registry& registry, const Op& op, uint64_t key) {
  Sampler sampler(key);
  try {
    Example example = example_of(op, draw_arguments(registry, op, sampler), sampler);
    output_metas(registry, example);
    return example;
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

std::vector<Example> draw_examples(const Registry& registry, const Op& op, uint64_t key, int count) {
  constexpr int kDrawsForEachExample = 40;
  std::vector<Example> examples;
  const int64_t most_draws = int64_t{count} * kDrawsForEachExample;
  const uint64_t op_key = mix(key, hash_text(op.name));
  for (int64_t first = 0; std::ssize(examples) < count && first < most_draws;) {
    std::vector<std::optional<Example>> drawn(
        static_cast<size_t>(std::min(count - std::ssize(examples), most_draws - first)));
    parallel_for(std::ssize(drawn), [&](int64_t index) {
      drawn[static_cast<size_t>(index)] = draw_example(registry, op, mix(op_key, static_cast<uint64_t>(first + index)));
    });
    first += std::ssize(drawn);
    for (std::optional<Example>& example : drawn) {
      if (example) examples.push_back(std::move(*example));
    }
  }
  return examples;
}

Mesh draw_mesh(Random& random) {
  static const std::vector<Mesh> meshes = {Mesh::of({2}),    Mesh::of({3}),    Mesh::of({4}),
                                           Mesh::of({2, 2}), Mesh::of({2, 2}), Mesh::of({2, 3}),
                                           Mesh::of({3, 2}), Mesh::of({1, 3}), Mesh::of({2, 2, 2})};
  return random.pick(meshes);
}

Placements draw_placements(Random& random, const Tensor& tensor, const Domain& domain, const Mesh& mesh) {
  const double pending_chance = domain.range || domain.values.defined() ? 0.1 : 0.3;
  Placements placements;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    placements.push_back(draw_placement(random, tensor, pending_chance));
    Placement& last = placements.back();
    // Splitting a norm rounds, which given values and half types do not bear.
    const bool suits = !last.is_partial(Reduction::norm) || (!domain.values.defined() && !is_half(tensor.dtype()));
    if (last.is_partial() &&
        !(suits && can_be_pending(tensor.dtype(), last.reduction) && reductions_commute(placements))) {
      last = Placement::replicate();
    }
  }
  return placements;
}

}  // namespace shardsim
