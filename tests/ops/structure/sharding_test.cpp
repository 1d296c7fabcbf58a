#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ops/families.hpp"
#include "propagator/propagator.hpp"
#include "propagator/tracer.hpp"
#include "sim/runtime/split.hpp"
#include "sim/verify/assemble.hpp"
#include "tests/ops/structure/support.hpp"

namespace shardsim::testing {
namespace {

/// The choice for a call on one axis of two ranks, as a rule.
std::string chosen(const Call& call, const char* placements) {
  Query query{call.as_meta(), Mesh::of({2}), {}};
  for (const Placement& placement : parse_placements(placements)) query.placements.push_back({placement});
  const Decision decision = Propagator(builtin_ops()).propagate_uncached(query);
  Rule rule;
  for (const Placements& input : decision.inputs) rule.inputs.push_back(input[0]);
  for (const TensorSpec& output : decision.outputs) rule.outputs.push_back(output.placements[0]);
  return to_string(rule);
}

/// Runs a strategy on every rank. Says how its results differ from the unsharded ones, if they do.
std::string fault_of(const Call& call, const Mesh& mesh, const Strategy& strategy) {
  const Tensors wanted = evaluate(builtin_ops(), call);
  const Call global = call.as_meta();
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < wanted.size(); ++i) specs.push_back({wanted[i].as_meta(), mesh, strategy.outputs[i]});
  std::vector<Tensors> pieces(specs.size());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    Tensors inputs;
    for (size_t slot = 0; slot < call.tensors().size(); ++slot) {
      const TensorSpec spec{global.tensors()[slot], mesh, strategy.inputs[slot]};
      const Tensor part = take_piece(call.tensors()[slot], layout_of(spec.meta.shape(), mesh, spec.placements, rank));
      inputs.push_back(pending_contribution(part, spec, slot, rank));
    }
    const Tensors results =
        evaluate_local(builtin_ops(), {call.with_tensors(inputs), global, mesh, strategy.inputs, specs, rank}, false);
    for (size_t i = 0; i < specs.size(); ++i) pieces[i].push_back(results.at(i));
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    if (const std::optional<Failure> failure = check_pieces(specs[i], pieces[i])) return failure->message;
    const Tensor got = assemble(specs[i], pieces[i]).value;
    const std::vector<double> got_values = got.to_doubles();
    const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-6 * (1 + std::abs(b)); };
    if (!std::equal(got_values.begin(), got_values.end(), wanted[i].to_doubles().begin(), close)) {
      return "got " + format_values(got) + ", want " + format_values(wanted[i]);
    }
  }
  return "";
}

/// One of the op's own samples, with values. Floats are float64, so that rounding hides no fault.
Call sampled_call(const Op& op, uint64_t seed) {
  Sampler sampler(seed);
  const SampledArguments arguments = op.samples(sampler);
  Tensors tensors;
  for (const SampledTensor& sampled : sampler.tensors()) {
    const Layout whole = layout_of(sampled.meta.shape(), Mesh(), replicated(Mesh()), 0);
    const Tensor values = generate_piece(sampled.meta, sampled.domain, sampler.bits(), whole);
    tensors.push_back(is_floating(values.dtype()) ? values.to(DType::float64) : values);
  }
  Keywords keywords = arguments.keywords;
  for (auto& [name, value] : keywords) {
    if (name == "dtype" && is_floating(value.dtype())) value = DType::float64;
  }
  return bind_call(op.name, arguments.positional, keywords, tensors);
}

/// Different rules on different axes, strided shards among them: where a local step is likeliest to err.
std::optional<Strategy> random_strategy(const Call& call, const Mesh& mesh, Random& random) {
  Query query{call.as_meta(), mesh, {}};
  for (const Tensor& tensor : call.tensors()) {
    query.placements.push_back(replicated(mesh));
    if (tensor.ndim() > 0) query.placements.back()[0] = Placement::shard(0, 2);
  }
  const Rules rules = Propagator(builtin_ops()).one_axis_rules(query);
  if (rules.empty()) return std::nullopt;
  Rules picked;
  for (int axis = 0; axis < mesh.ndim(); ++axis) picked.push_back(random.pick(rules));
  return combine_rules(query, infer_outputs(builtin_ops(), call), picked);
}

bool is_runnable(const Call& call) {
  try {
    infer_outputs(builtin_ops(), call);
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

TEST(Sharding, MixedRulesGiveTheUnshardedResult) {
  Registry family;
  ops::register_structure(family);
  Random random(3);
  int checked = 0;
  for (const Op* op : family.ops()) {
    ASSERT_TRUE(op->samples) << op->name;
    for (int trial = 0; op->rules && trial < 60; ++trial) {
      const Call call = sampled_call(*op, random.bits());
      const Mesh mesh = Mesh::of(random.pick<std::vector<int>>({{3}, {2, 2}, {3, 2}, {2, 2, 2}}));
      const std::optional<Strategy> strategy = is_runnable(call) ? random_strategy(call, mesh, random) : std::nullopt;
      if (!strategy) continue;
      std::string inputs;
      for (const Placements& placements : strategy->inputs) inputs += to_string(placements);
      EXPECT_EQ(fault_of(call, mesh, *strategy), "")
          << to_string(call) << " with " << inputs << " on " << to_string(mesh);
      ++checked;
    }
  }
  EXPECT_GT(checked, 1500);
}

TEST(Sharding, ThatCheckCatchesAWrongRule) {
  const Placements rows = {Placement::shard(0)};
  EXPECT_NE(fault_of(make_call("flip", {counting({4, 2}), Shape{0}}), Mesh::of({2}), {{rows}, {rows}}), "");
}

TEST(Sharding, RowWiseLookUpsCheckIndicesAgainstTheWholeTable) {
  const Strategy by_row = {{{Placement::shard(0)}, {Placement::replicate()}}, {{Placement::mask_partial()}}};
  const Call inside = make_call("embedding", {counting({3, 2}), longs({2, 0})});
  EXPECT_EQ(chosen(inside, "S(0), R"), "S(0), R -> MaskP");
  EXPECT_EQ(fault_of(inside, Mesh::of({4}), by_row), "");

  const Call outside = make_call("embedding", {counting({3, 2}), longs({3})});
  const Mesh mesh = Mesh::of({3});
  const std::vector<TensorSpec> outputs = {{Tensor::meta({1, 2}, DType::float32), mesh, by_row.outputs[0]}};
  const Call piece = outside.with_tensors({counting({1, 2}), longs({3})});
  EXPECT_THROW(evaluate_local(builtin_ops(), {piece, outside.as_meta(), mesh, by_row.inputs, outputs, 0}, false),
               Refusal);
}

TEST(Sharding, FrequenciesAreCountedOverAllIndices) {
  const auto backward = [](bool scaled) {
    return make_call("embedding_dense_backward", {counting({4, 8}), longs({1, 1, 0, 1}), 2, -1, scaled});
  };
  EXPECT_EQ(chosen(backward(false), "S(0), S(0)"), "S(0), S(0) -> P(sum)");
  EXPECT_EQ(chosen(backward(true), "S(0), S(0)"), "S(0), R -> P(sum)");
}

TEST(Sharding, PendingValuesSurviveOnlyCastsThatCommute) {
  const auto cast = [](DType from, DType to) { return make_call("_to_copy", {counting({}, from)}, {{"dtype", to}}); };
  EXPECT_EQ(chosen(cast(DType::int64, DType::float32), "P(sum)"), "P(sum) -> P(sum)");
  EXPECT_EQ(chosen(cast(DType::float32, DType::int64), "P(sum)"), "R -> R");
  EXPECT_EQ(chosen(cast(DType::int8, DType::int64), "P(sum)"), "R -> R");
  EXPECT_EQ(chosen(cast(DType::float32, DType::int64), "P(min)"), "P(min) -> P(min)");
}

TEST(Sharding, InfinitePaddingStillLosesAfterTruncation) {
  const Call call = make_call("_to_copy", {Tensor::of({1}, {HUGE_VAL})}, {{"dtype", DType::int64}});
  const Mesh mesh = Mesh::of({2});
  const std::vector<Placements> pending = {{Placement::partial(Reduction::min)}};
  const std::vector<TensorSpec> outputs = {{Tensor::meta({1}, DType::int64), mesh, pending[0]}};
  EXPECT_GT(evaluate_local(builtin_ops(), {call, call.as_meta(), mesh, pending, outputs, 0}, false)[0].at(0).to_int(),
            int64_t{1} << 62);
}

TEST(Sharding, WhatIsNotReadDoesNotMove) {
  const Tensor x = counting({4, 6});
  EXPECT_EQ(chosen(make_call("ones_like", {x}), "P(sum)"), "P(sum) -> R");
  EXPECT_EQ(chosen(make_call("ones_like", {x}), "_S(1, 3)"), "_S(1, 3) -> _S(1, 3)");
  EXPECT_EQ(chosen(make_call("new_zeros", {x, Shape{3}}), "S(1)"), "S(1) -> R");
  EXPECT_EQ(chosen(make_call("is_same_size", {x, x}), "S(1), P(max)"), "S(1), P(max) -> R");
  EXPECT_EQ(chosen(make_call("fill_", {x, 3}), "P(sum)"), "P(sum) -> R");
  EXPECT_EQ(chosen(make_call("zero_", {x}), "P(sum)"), "P(sum) -> P(sum)");
}

TEST(Sharding, ShardsStayWhereTheyCan) {
  const Tensor x = counting({4, 6});
  EXPECT_EQ(chosen(make_call("slice", {x, 0, -9, 9}), "S(0)"), "S(0) -> S(0)");
  EXPECT_EQ(chosen(make_call("slice", {x, 0, 1}), "S(0)"), "S(1) -> S(1)");
  EXPECT_EQ(chosen(make_call("tril", {x}), "S(0)"), "S(0) -> S(0)");
  EXPECT_EQ(chosen(make_call("repeat", {x, Shape{3, 1}}), "S(0)"), "S(0) -> _S(0, 3)");
  EXPECT_EQ(chosen(make_call("index_add", {x, 0, longs({3}), counting({1, 6})}), "S(0), R, R"), "S(0), R, R -> S(0)");
  EXPECT_EQ(chosen(make_call("index_put", {x, Tensors{x.to(DType::boolean)}, counting({})}), "S(1), S(1), R"),
            "S(1), S(1), R -> S(1)");
  EXPECT_EQ(chosen(make_call("expand", {counting({1}), Shape{4}}), "S(0)"), "R -> R");
}

}  // namespace
}  // namespace shardsim::testing
