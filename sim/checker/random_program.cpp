#include "sim/checker/random_program.hpp"

#include <algorithm>
#include <cmath>

#include "propagator/arguments.hpp"
#include "propagator/evaluate.hpp"
#include "propagator/plain_tracer.hpp"
#include "sim/checker/inputs.hpp"
#include "sim/checker/samples.hpp"
#include "sim/verify/rank_program.hpp"

namespace shardsim {
namespace {

constexpr int kMostLines = 10;
constexpr int kChainedAttempts = 12;
constexpr int kFreshAttempts = 6;
constexpr int64_t kMostElements = 2000;
/// Far from overflow in any piece of any dtype.
constexpr double kLargestValue = 1000;

bool is_tame(const Tensor& tensor) {
  if (!tensor.defined()) return true;
  if (tensor.numel() > kMostElements) return false;
  const std::vector<double> elements = tensor.to_doubles();
  return std::all_of(elements.begin(), elements.end(), [](double value) { return std::abs(value) <= kLargestValue; });
}

/// Builds one program, and runs it unsharded on the way so that every line is valid.
class ProgramBuilder {
 public:
  ProgramBuilder(const Registry& registry, Random& random, uint64_t seed)
      : registry_(registry), random_(random), seed_(seed), tracer_(registry, PlainTracer::Mode::values) {
    scenario_.mesh = draw_mesh(random);
  }

  bool has_room(size_t length) const { return lines_.size() < length && !ended_; }

  void add_call(const Op& op) {
    for (int attempt = variables_.empty() ? kChainedAttempts : 0; attempt < kChainedAttempts + kFreshAttempts;
         ++attempt) {
      const std::optional<Example> example = draw_example(registry_, op, random_.bits());
      if (example && try_call(*example, attempt < kChainedAttempts)) return;
    }
  }

  void add_redistribution() {
    if (variables_.empty()) return;
    const Variable source = recent_variable();
    const Placements placements = placements_for(tracer_.meta(source.ref), {});
    const std::string name = bind(tracer_.redistribute(source.ref, placements));
    lines_.push_back(fmt::format("{} = redistribute({}, {})", name, source.name, to_string(placements)));
  }

  Scenario finish() {
    // A view is brought up to date only when it is read.
    for (size_t reads = 0; reads < 2 && !variables_.empty(); ++reads) {
      lines_.push_back(fmt::format("aten.clone.default({})", random_.pick(variables_).name));
    }
    scenario_.program = parse_program(lines_);
    return std::move(scenario_);
  }

 private:
  struct Variable {
    std::string name;
    TensorRef ref;
  };

  const Variable& recent_variable() {
    const int64_t last = std::ssize(variables_) - 1;
    return variables_[static_cast<size_t>(random_.chance() ? last : random_.integer(0, last))];
  }

  /// Never a norm, which a value with negative elements cannot be.
  Placements placements_for(const Tensor& tensor, const Domain& domain) {
    Placements placements = draw_placements(random_, tensor, domain, scenario_.mesh);
    for (Placement& placement : placements) {
      if (placement.is_partial(Reduction::norm)) placement = Placement::replicate();
    }
    return placements;
  }

  std::string bind(TensorRef ref) {
    variables_.push_back({fmt::format("y{}", ++results_), ref});
    return variables_.back().name;
  }

  /// Gives one operand, and those that were like it, the shape and dtype of an existing tensor.
  Example fitted_to(Example example, size_t slot, const Tensor& existing) const {
    Tensors metas = example.call.tensors();
    const Tensor old = metas[slot];
    for (size_t other = 0; other < metas.size(); ++other) {
      const Domain& domain = example.domains[other];
      if (domain.values.defined()) continue;
      metas[other] =
          Tensor::meta(metas[other].shape() == old.shape() ? existing.shape() : metas[other].shape(),
                       metas[other].dtype() == old.dtype() && !domain.range ? existing.dtype() : metas[other].dtype());
    }
    example.call = example.call.with_tensors(std::move(metas));
    return example;
  }

  bool can_stand_for(const Variable& variable, const Tensor& meta, const Domain& domain) {
    const Tensor value = tracer_.value(variable.ref);
    // Computed indices might come out otherwise when sharded, where rounding decides them.
    if (domain.values.defined() || (domain.range && !is_floating(meta.dtype()))) return false;
    return value.shape() == meta.shape() && value.dtype() == meta.dtype() && in_domain(value, domain);
  }

  bool try_call(Example example, bool chained) {
    const size_t slots = example.domains.size();
    std::vector<std::optional<Variable>> operands(slots);
    if (chained && slots > 0) {
      const auto slot =
          static_cast<size_t>(random_.chance(0.7) ? 0 : random_.integer(0, static_cast<int64_t>(slots) - 1));
      operands[slot] = recent_variable();
      example = fitted_to(std::move(example), slot, tracer_.meta(operands[slot]->ref));
      if (!can_stand_for(*operands[slot], example.call.tensors()[slot], example.domains[slot])) return false;
    }
    Tensors values = draw_values(example, {}, random_.bits());
    for (size_t slot = 0; slot < slots; ++slot) {
      for (size_t tries = 0; !operands[slot] && tries < variables_.size() / 2; ++tries) {
        const Variable other = random_.pick(variables_);
        if (can_stand_for(other, values[slot], example.domains[slot])) operands[slot] = other;
      }
      if (operands[slot]) values[slot] = tracer_.value(operands[slot]->ref);
    }
    if (!runs_tamely(example.call.with_tensors(values)) || writes_alias_twice(example.call, operands)) return false;
    for (size_t slot = 0; slot < slots; ++slot) {
      if (!operands[slot]) operands[slot] = add_input(values[slot], example.domains[slot]);
    }
    // Rounding may give such a result another size when sharded, so no line may build on it.
    ended_ = example.call.op().data_dependent_shape;
    try {
      add_line(example.call, operands);
    } catch (const Refusal&) {
      // Only the real call shows that a written view overlaps itself, and it may have made other writes by then.
      ended_ = true;
    }
    return true;
  }

  bool runs_tamely(const Call& call) const {
    try {
      if (!call.op().data_dependent_shape) {
        for (const Tensor& output : infer_outputs(registry_, call)) {
          if (output.defined() && output.numel() > kMostElements) return false;
        }
      }
      const Tensors outputs = evaluate(registry_, call);
      // `evaluate` checks only the writes of variants.
      for (const BaseCall& base : call.op().base == nullptr ? lower(call) : std::vector<BaseCall>()) {
        for (const BaseCall::Write& write : base.writes) {
          check_write(base, write, outputs.at(static_cast<size_t>(write.output)),
                      call.tensors()[static_cast<size_t>(write.slot)]);
        }
      }
      return std::all_of(outputs.begin(), outputs.end(), is_tame);
    } catch (const Refusal&) {
      return false;
    }
  }

  /// A call with several steps or writes was judged on its inputs as they were, which aliases would change.
  static bool writes_alias_twice(const Call& call, const std::vector<std::optional<Variable>>& operands) {
    size_t writes = 0;
    for (const BaseCall& base : lower(call)) writes += base.writes.size();
    return writes > 1 &&
           std::count_if(operands.begin(), operands.end(), [](const auto& one) { return one.has_value(); }) > 1;
  }

  Variable add_input(const Tensor& value, const Domain& domain) {
    const Placements placements = placements_for(value, domain);
    const Tensor dense = value.clone();
    const std::string name = fmt::format("x{}", scenario_.tensors.size());
    scenario_.tensors.push_back({name, {dense.as_meta(), scenario_.mesh, placements}, Domain::exactly(dense)});
    variables_.push_back({name, tracer_.add(dense)});
    return variables_.back();
  }

  void add_line(const Call& call, const std::vector<std::optional<Variable>>& operands) {
    Binding binding{&call.op(), {}};
    for (const Value& argument : call.arguments()) {
      binding.arguments.push_back(
          map_tensors(argument, [&](TensorRef slot) { return Value(operands[static_cast<size_t>(slot.id)]->ref); }));
    }
    std::vector<std::string> names;
    for (const auto& operand : operands) names.push_back(operand->name);
    tracer_.set_random_key(random_key_of(seed_, static_cast<int>(lines_.size()) + 1));
    const Value result = tracer_.invoke(std::move(binding));

    std::string targets;
    for (const Value& item : result.is_list() ? result.items() : Values{result}) {
      const auto is_same = [&](const Variable& variable) { return Value(variable.ref) == item; };
      const bool is_new = item.is_tensor() && std::none_of(variables_.begin(), variables_.end(), is_same);
      if (is_new || result.is_list()) targets += (is_new ? bind(item.tensor()) : "_") + (result.is_list() ? ", " : " ");
    }
    lines_.push_back((targets.empty() ? "" : targets + "= ") + to_string(call, names));
  }

  const Registry& registry_;
  Random& random_;
  uint64_t seed_;
  PlainTracer tracer_;
  Scenario scenario_;
  std::vector<Variable> variables_;
  std::vector<std::string> lines_;
  int results_ = 0;
  bool ended_ = false;
};

}  // namespace

ProgramGenerator::ProgramGenerator(const Registry& registry, std::vector<const Op*> favoured)
    : registry_(registry), favoured_(std::move(favoured)) {
  for (const Op* op : registry.ops()) {
    (op->base == nullptr ? bases_ : variants_).push_back(op);
    const std::vector<Parameter>& arguments = op->schema.arguments;
    if (arguments.empty() || arguments[0].list || arguments[0].alias.empty()) continue;
    (arguments[0].written ? in_place_ : views_).push_back(op);
  }
}

const Op& ProgramGenerator::draw_op(Random& random) const {
  if (!favoured_.empty() && random.chance()) return *random.pick(favoured_);
  const std::vector<const Op*>* groups[] = {&bases_, &bases_,    &bases_,    &views_,
                                            &views_, &in_place_, &in_place_, &variants_};
  const std::vector<const Op*>& group = *groups[random.integer(0, std::ssize(groups) - 1)];
  return *random.pick(group.empty() ? bases_ : group);
}

Scenario ProgramGenerator::draw(uint64_t key, uint64_t seed) const {
  Random random(key);
  ProgramBuilder builder(registry_, random, seed);
  const auto length = static_cast<size_t>(random.integer(2, kMostLines));
  for (int attempt = 0; builder.has_room(length) && attempt < 4 * kMostLines; ++attempt) {
    if (random.chance(0.1)) {
      builder.add_redistribution();
    } else {
      builder.add_call(draw_op(random));
    }
  }
  return builder.finish();
}

}  // namespace shardsim
