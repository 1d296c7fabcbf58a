// Swaps one placement in built-in rules, and runs each mutant as a given rule: in any dtype, at any magnitude and size,
// on 2 to 4,096 ranks. The rule checker says which mutants are sound, from a small copy of the call in float32.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "propagator/evaluate.hpp"
#include "sim/checker/check.hpp"
#include "tests/sim/verify/support.hpp"

namespace shardsim {
namespace {

/// A call whose tensors, named by their dims, may have any sizes.
struct Family {
  const char* op;
  std::vector<std::string> tensors;
  Values rest = {};
};

const std::vector<Family>& families() {
  static const std::vector<Family> kFamilies = {
      {"aten.neg.default", {"mn"}},
      {"aten.relu.default", {"mn"}},
      {"aten.tanh.default", {"mn"}},
      {"aten.abs.default", {"mn"}},
      {"aten.mul.Scalar", {"mn"}, {0.3}},
      {"aten.add.Scalar", {"mn"}, {0.5}},
      {"aten.add.Tensor", {"mn", "n"}},
      {"aten.mul.Tensor", {"mn", "mn"}},
      {"aten.maximum.default", {"mn", "mn"}},
      {"aten.gt.Tensor", {"mn", "mn"}},
      {"aten.mm.default", {"mk", "kn"}},
      {"aten.addmm.default", {"n", "mk", "kn"}},
      {"aten.dot.default", {"k", "k"}},
      {"aten.t.default", {"mn"}},
      {"aten.sum.dim_IntList", {"mn"}, {Shape{0}}},
      {"aten.mean.dim", {"mn"}, {Shape{1}}},
      {"aten.max.default", {"mn"}},
      {"aten.amin.default", {"mn"}, {Shape{0}}},
      {"aten.argmax.default", {"mn"}, {1}},
      {"aten.cumsum.default", {"mn"}, {1}},
      {"aten.flip.default", {"mn"}, {Shape{0}}},
      {"aten.linalg_vector_norm.default", {"mn"}},
      {"aten._softmax.default", {"mn"}, {1, false}},
  };
  return kFamilies;
}

struct Mutant {
  const Family* family;
  Rule rule;
  int ranks;
  DType dtype;
  Domain domain;
  /// The size of each dim, on each rank if the rule cuts it.
  std::map<char, int64_t> sizes;

  bool cuts(char dim) const {
    for (size_t slot = 0; slot < rule.inputs.size(); ++slot) {
      if (rule.inputs[slot].is_shard() && family->tensors[slot][rule.inputs[slot].dim] == dim) return true;
    }
    return false;
  }

  Call call(int on_ranks, int64_t largest, DType of) const {
    Values arguments;
    Tensors tensors;
    for (const std::string& dims : family->tensors) {
      Shape shape;
      for (const char dim : dims) shape.push_back(std::min(sizes.at(dim), largest) * (cuts(dim) ? on_ranks : 1));
      arguments.emplace_back(TensorRef{static_cast<int>(tensors.size())});
      tensors.push_back(Tensor::meta(shape, of));
    }
    arguments.insert(arguments.end(), family->rest.begin(), family->rest.end());
    Binding binding = builtin_ops().bind(family->op, arguments);
    return {*binding.op, std::move(binding.arguments), tensors};
  }
  Call real_call() const { return call(ranks, INT64_MAX, dtype); }
};

/// Elements over all ranks.
int64_t work_of(const Mutant& mutant) {
  const Call call = mutant.real_call();
  int64_t work = 0;
  const auto add = [&](const Tensors& tensors, const Placements& placements) {
    for (size_t i = 0; i < tensors.size(); ++i)
      work += tensors[i].numel() * (placements[i].is_shard() ? 1 : mutant.ranks);
  };
  add(call.tensors(), mutant.rule.inputs);
  add(infer_outputs(builtin_ops(), call), mutant.rule.outputs);
  return work;
}

std::optional<Mutant> draw_mutant(Propagator& propagator, Random& random, int64_t most_work) {
  const double size = random.pick<double>({1e-3, 1, 1, 100});
  Mutant mutant{&families()[random.integer(0, std::ssize(families()) - 1)],
                {},
                random.pick<int>({2, 3, 4, 8, 64, 256, 1024, 4096}),
                random.pick<DType>({DType::bfloat16, DType::float16, DType::float32, DType::float64}),
                random.chance() ? Domain::between(-size, size) : Domain::between(size, 2 * size)};
  for (const char dim : {'m', 'n', 'k'}) mutant.sizes[dim] = random.pick<int64_t>({2, 3, 3, 40, 2048});

  const Call call = mutant.call(1, 2, mutant.dtype);
  const Mesh mesh = Mesh::of({2});
  const Rules rules = propagator.one_axis_rules({call, mesh, std::vector(call.tensors().size(), replicated(mesh))});
  mutant.rule = random.pick(rules);
  mutant.rule.any_shard_kind = false;
  // One in eight stays as it is, so that false alarms show.
  const bool in_result = random.chance();
  const auto slot = static_cast<size_t>(in_result ? 0 : random.integer(0, std::ssize(call.tensors()) - 1));
  const Tensor tensor = in_result ? infer_outputs(builtin_ops(), call)[0] : call.tensors()[slot];
  const Placement other =
      parse_placements(random.pick<const char*>({"R", "S(0)", "S(1)", "P(sum)", "P(avg)", "P(max)", "P(min)"}))[0];
  if ((other.is_shard() && other.dim >= tensor.ndim()) || !can_be_pending(tensor.dtype(), other.reduction))
    return std::nullopt;
  if (!random.chance(0.125)) (in_result ? mutant.rule.outputs : mutant.rule.inputs)[slot] = other;
  const auto needs_no_more = [](const Placement& p) { return !p.is_replicate() && !p.is_partial(Reduction::norm); };
  if (std::none_of(mutant.rule.inputs.begin(), mutant.rule.inputs.end(), needs_no_more)) return std::nullopt;
  return work_of(mutant) <= most_work ? std::optional(mutant) : std::nullopt;
}

Verdict label(const Mutant& mutant, uint64_t seed) {
  const int ranks = std::min(mutant.ranks, 4);
  const Call call = mutant.call(ranks, 3, DType::float32);
  const CheckOptions options{.seed = seed, .meshes = {Mesh::of({ranks})}, .trials = 60, .shrink = false};
  return check_rules(builtin_ops(), {{call, std::vector(call.tensors().size(), mutant.domain)}}, {mutant.rule},
                     options)[0]
      .verdict;
}

ScenarioResult run(const Mutant& mutant, uint64_t seed) {
  const Call call = mutant.real_call();
  auto registry = std::make_shared<Registry>(&builtin_ops());
  registry->give_rules(call.op().name, {mutant.rule});
  Scenario scenario{
      .mesh = Mesh::of({mutant.ranks}), .own_registry = registry, .rules = {{call.op().name, {mutant.rule}}}};
  std::vector<std::string> names;
  for (const Tensor& tensor : call.tensors()) {
    const size_t slot = names.size();
    names.push_back(fmt::format("x{}", slot));
    scenario.tensors.push_back({names[slot], {tensor, scenario.mesh, {mutant.rule.inputs[slot]}}, mutant.domain});
  }
  scenario.program = parse_program({to_string(call, names)});
  return ScenarioRunner(builtin_ops(), {.seed = seed}).run(scenario);
}

TEST(RunMutation, EveryUnsoundMutantIsCaughtOrUncheckedAndNoSoundOneIsBlamed) {
  const char* asked = std::getenv("SHARDSIM_MUTANTS");
  const int mutants = asked != nullptr ? std::atoi(asked) : 60;
  Propagator propagator(builtin_ops());
  Random random(1);
  std::map<std::string, int> counts;
  for (int made = 0; made < mutants;) {
    const std::optional<Mutant> mutant = draw_mutant(propagator, random, asked != nullptr ? 1 << 18 : 1 << 15);
    if (!mutant) continue;
    const auto seed = static_cast<uint64_t>(made++);
    const Verdict verdict = label(*mutant, seed);
    const ScenarioResult result = run(*mutant, seed);
    ASSERT_NE(result.status, Status::invalid) << result.error;
    const std::string found = !result.failure ? result.unchecked.empty() ? "passed" : "unchecked"
                              : result.failure->cause == FailureCause::overflow ? "overflowed"
                                                                                : "caught";
    ++counts[fmt::format("{}, {}", to_string(verdict), found)];
    if (verdict == Verdict::untested) continue;
    EXPECT_NE(found, verdict == Verdict::refuted ? "passed" : "caught")
        << fmt::format("{} for {} in [{}, {}) on {} ranks, seed {}: {}", to_string(mutant->rule),
                       to_string(mutant->real_call()), mutant->domain.range->low, mutant->domain.range->high,
                       mutant->ranks, seed, result.failure ? result.failure->message : "");
  }
  for (const auto& [kind, count] : counts) std::printf("%6d  %s\n", count, kind.c_str());
  EXPECT_GT(counts["refuted, caught"], mutants / 2);
  EXPECT_GT(counts["holds, passed"], mutants / 20);
}

}  // namespace
}  // namespace shardsim
