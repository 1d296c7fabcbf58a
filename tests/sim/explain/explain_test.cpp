#include "sim/explain/explain.hpp"

#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/explain/drawing.hpp"
#include "sim/explain/summary.hpp"
#include "sim/scenario/node.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

using Outcome = Explanation::Outcome;

Explanation explain_text(const std::string& yaml, const ExplainOptions& options = {}) {
  return explain(parse_scenario(yaml, builtin_ops()), builtin_ops(), options);
}

const std::string kMlp = R"(
name: mlp
mesh: {dp: 2, tp: 2}
tensors:
  x:  {shape: [8, 16],  placements: [S(0), R]}
  w1: {shape: [16, 64], placements: [R, S(1)]}
  w2: {shape: [64, 16], placements: [R, S(0)]}
program: |
  h = relu(mm(x, w1))
  y = mm(h, w2)
  z = redistribute(y, [S(0), R])
)";

const std::string kConflict = R"(
mesh: 4
tensors:
  a: {shape: [400, 8], placements: [S(0)]}
  b: {shape: [8, 8], placements: [S(1)]}
program: y = mm(a, b)
)";

TEST(Explain, FollowsEachLine) {
  const Explanation found = explain_text(kMlp);
  ASSERT_EQ(found.lines.size(), 3U);
  EXPECT_EQ(found.lines[0].calls.size(), 2U);
  EXPECT_EQ(found.lines[1].calls[0].reason, "the inputs can stay as they lie");
  EXPECT_EQ(to_string(found.lines[1].results[0].second), "float32[8, 16] [S(0), P(sum)]");
  EXPECT_EQ(found.lines[2].moves.size(), 1U);
  EXPECT_EQ(found.cost.traffic, 1024);
}

TEST(Explain, CountsTheFullestRanksMemory) {
  const int64_t inputs = (4 * 16 + 16 * 32 + 32 * 16) * 4;
  const int64_t hidden = 4 * 32 * 4;
  const int64_t output = 4 * 16 * 4;
  const Explanation found = explain_text(kMlp);
  EXPECT_EQ(found.peak_memory, inputs + 2 * hidden);
  EXPECT_EQ(found.lines[2].peak_memory, inputs + 2 * output);
}

TEST(Explain, ListsCandidatesAndSaysWhy) {
  const CallExplanation call = explain_text(kConflict).lines[0].calls[0];
  ASSERT_GE(call.candidates.size(), 3U);
  EXPECT_EQ(call.candidates[0].cost.traffic, 3 * 8 * 8 * 4);
  EXPECT_GT(call.candidates[1].cost.traffic, call.candidates[0].cost.traffic);
  EXPECT_EQ(call.reason, "it has the least traffic");
}

TEST(Explain, SaysWhenAnOpRunsReplicated) {
  Registry registry(&builtin_ops());
  registry.define("my::opaque(Tensor a) -> Tensor").shapes([](const Call& call) { return call.tensors(); });
  const Scenario scenario =
      parse_scenario("{mesh: 2, tensors: {x: {shape: [4], placements: [S(0)]}}, program: my.opaque(x)}", registry);
  EXPECT_NE(to_text(explain(scenario, registry)).find("runs replicated"), std::string::npos);
}

TEST(Explain, CountsWriteBacksAndRefreshes) {
  const Explanation found = explain_text(R"(
mesh: 2
tensors: {x: {shape: [8], placements: [S(0)]}}
program: |
  v = slice(x, 0, 1, 6)
  mul_(x, 2)
  y = neg(v)
)");
  EXPECT_GT(found.lines[0].cost.traffic, 0);
  EXPECT_EQ(found.lines[1].cost.traffic, 0);
  EXPECT_EQ(found.lines[2].cost.traffic, found.lines[0].cost.traffic);
}

TEST(Explain, TotalsTheTrafficThatARunReports) {
  const Scenario scenario = parse_scenario(R"(
mesh: [2, 3]
tensors:
  x: {shape: [7, 5], placements: [S(0), P(sum)]}
  w: {shape: [5, 4], placements: [S(1), S(0)]}
program: |
  v = slice(x, 0, 1, 6)
  relu_(v)
  y = softmax(linear(x, t(w)), 0)
  add_(x, 1)
  z = argmax(mm(v, w), 0)
)",
                                           builtin_ops());
  for (const Planner planner : {Planner::direct, Planner::stepwise}) {
    const ScenarioResult ran = ScenarioRunner(builtin_ops(), {.planner = planner}).run(scenario);
    const Explanation found = explain(scenario, builtin_ops(), {.planner = planner});
    EXPECT_EQ(ran.status, Status::pass);
    EXPECT_GT(ran.traffic, 0);
    EXPECT_EQ(found.cost.traffic, ran.traffic);
    EXPECT_EQ(found.cost.collectives, ran.collectives);
  }
}

TEST(Explain, HandlesHugeShapesOnManyRanksAndEstimatesTime) {
  const Explanation found = explain_text(R"(
mesh: {dp: {size: 2048, latency: 1e-5, bandwidth: 25e9}, tp: {size: 8, latency: 2e-6, bandwidth: 300e9}}
tensors:
  x: {shape: [16777216, 16384], dtype: bfloat16, placements: [S(0), R]}
  w: {shape: [16384, 53248], dtype: bfloat16, placements: [S(0), S(1)]}
program: y = mm(x, redistribute(w, [R, S(1)]))
)");
  EXPECT_EQ(found.cost.traffic, int64_t{2047} * 16384 * 53248 * 2);
  EXPECT_GT(found.cost.seconds, 0);
  EXPECT_EQ(to_string(found.lines[0].results[0].second.placements), "[S(0), S(1)]");
}

TEST(Explain, RejectsTrafficThatItCannotCount) {
  const Explanation found = explain_text(R"(
mesh: [1024, 1024]
tensors: {x: {shape: [100000000, 100000000], placements: [S(0), S(1)]}}
program: y = redistribute(x, [R, R])
)");
  EXPECT_EQ(found.outcome, Outcome::invalid);
  EXPECT_NE(found.message.find("2^56"), std::string::npos);
}

TEST(Explain, NotesWhatDependsOnValues) {
  const Explanation found = explain_text(R"(
mesh: 2
tensors: {x: {shape: [8], placements: [S(0)]}}
program: |
  s = _local_scalar_dense(sum(x))
  y = div(x, s)
  z = nonzero(y)
  w = neg(z)
)");
  EXPECT_EQ(found.lines[0].notes.size(), 1U);
  EXPECT_EQ(found.outcome, Outcome::incomplete);
  EXPECT_EQ(found.lines.size(), 3U);
}

TEST(Explain, StopsAtARefusal) {
  const Explanation found = explain_text(kConflict, {.strict = true});
  EXPECT_EQ(found.outcome, Outcome::refused);
  EXPECT_NE(found.message.find("strict"), std::string::npos);
}

TEST(Explain, CountsABuiltInOpAsOneKernelAndAnOwnOpCallByCall) {
  const std::string tensors = R"(
mesh: 64
tensors:
  q: {shape: [64, 32, 8192, 128], dtype: bf16, placements: [S(0)]}
  k: {shape: [64, 8, 8192, 128], dtype: bf16, placements: [S(0)]}
  v: {shape: [64, 8, 8192, 128], dtype: bf16, placements: [S(0)]}
)";
  constexpr int64_t kMiB = 1 << 20;
  EXPECT_EQ(
      explain_text(tensors + "program: a = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)")
          .peak_memory,
      160 * kMiB);
  EXPECT_EQ(explain_text(tensors +
                         "ops: [{schema: 'my::f(Tensor a) -> Tensor', body: return neg(neg(a))}]\nprogram: a = my.f(q)")
                .peak_memory,
            (96 + 2 * 64) * kMiB);
}

TEST(Explain, PricesAPendingResultThatIsRead) {
  const auto traffic_of = [](const std::string& program) {
    return explain_text(R"(
mesh: {dp: 8, tp: 8}
tensors:
  x: {shape: [8, 8192, 4096], dtype: bf16, placements: [S(0), R]}
  w: {shape: [14336, 4096], dtype: bf16, placements: [S(1), S(0)]}
program: )" + program)
        .cost.traffic;
  };
  const int64_t by_hand = traffic_of("y = silu(linear(x, redistribute(w, [R, S(0)])))");
  EXPECT_EQ(traffic_of("y = silu(linear(x, w))"), by_hand);
  EXPECT_EQ(traffic_of("['h = linear(x, w)', 'y = silu(h)']"), by_hand);
  EXPECT_LT(traffic_of("y = linear(x, w)"), by_hand);
}

TEST(Explain, LeadsALongProgramWithASummary) {
  std::string yaml = "mesh: {dp: 2, tp: 2}\ntensors: {x: {shape: [8, 8], placements: [S(0), P(sum)]}}\nprogram: |\n";
  for (int layer = 0; layer < 20; ++layer) {
    yaml += "  y = redistribute(x, [S(0), R])  # model.py:7 in layers." + std::to_string(layer) + "\n";
  }
  const Explanation found = explain_text(yaml + "  z = redistribute(y, [R, R])\n");
  const TrafficSummary summary = summarize(found);
  ASSERT_EQ(summary.by_source.size(), 2U);
  EXPECT_EQ(summary.by_source[0].label, "model.py:7");
  EXPECT_EQ(summary.by_source[0].cost.collectives, 20);
  EXPECT_EQ(summary.by_source[1].label, "line 21: z = redistribute(y, [R, R])");
  EXPECT_EQ(summary.by_collective.at(0).label, "all-reduce(sum) over tp");
  EXPECT_EQ(summary.by_axis.at(0).cost.traffic + summary.by_axis.at(1).cost.traffic, found.cost.traffic);
  EXPECT_EQ(to_text(found).find(to_summary_text(found)), 0U);
}

TEST(Explain, UsesTheRuleOfATensorOverloadForANumber) {
  const auto source_of_call = [](const std::string& op, const std::string& rule, const std::string& program) {
    return explain_text("{mesh: 2, tensors: {x: {shape: [4]}}, rules: {" + op + ": ['" + rule + "']}, program: '" +
                        program + "'}")
        .lines.at(0)
        .calls.at(0)
        .source;
  };
  constexpr StrategySource kGiven = StrategySource::given_rules;
  EXPECT_EQ(source_of_call("aten.add.Tensor", "S(0) -> S(0)", "add(x, 1.0)"), kGiven);
  EXPECT_EQ(source_of_call("aten.mul.Tensor", "S(0) -> S(0)", "mul_(x, 2)"), kGiven);
  EXPECT_EQ(source_of_call("aten.sub.Tensor", "S(0) -> S(0)", "sub(x, 2, alpha=3, out=x)"), kGiven);
  EXPECT_EQ(source_of_call("aten.div.Tensor_mode", "S(0) -> S(0)", "div(x, 2, rounding_mode=\"floor\")"), kGiven);
  EXPECT_EQ(source_of_call("aten.add.Scalar", "S(0) -> S(0)", "add(x, 1.0)"), kGiven);
  EXPECT_NE(source_of_call("aten.add.Tensor", "S(0), S(0) -> S(0)", "add(x, 1.0)"), kGiven);
  EXPECT_NE(source_of_call("aten.add.Tensor", "S(0) -> S(0)", "aten.add.Scalar(x, 1.0)"), kGiven);
}

TEST(Explain, WritesJson) {
  const Node row = parse_json(to_json(explain_text(kMlp)));
  EXPECT_EQ(row.find("status")->text("status"), "explained");
  EXPECT_EQ(row.find("traffic")->integer("traffic"), 1024);
  const Node& move = row.find("lines")->items("lines")[2].find("moves")->items("moves").at(0);
  EXPECT_EQ(move.find("collective")->text("collective"), "all-reduce(sum) over tp");
}

TEST(Drawing, ShowsWhoHoldsEachBlock) {
  const Tensor matrix = Tensor::meta({5, 6}, DType::float32);
  const std::vector<std::string> want = {"      0:6",   "    +-----+", "0:3 | 0,1 |",
                                         "    +-----+", "3:5 | 2,3 |", "    +-----+"};
  EXPECT_EQ(draw_layout({matrix, Mesh::of({2, 2}), parse_placements("S(0), R")}), want);
  EXPECT_EQ(draw_layout({Tensor::meta({8}, DType::float32), Mesh::of({2}), parse_placements("_S(0, 2)")}).at(2),
            "| 0   | 1   | 0   | 1   |");
  EXPECT_TRUE(draw_layout({matrix, Mesh::of({2}), parse_placements("R")}).empty());
  EXPECT_TRUE(draw_layout({matrix, Mesh::of({64}), parse_placements("S(0)")}).empty());
}

}  // namespace
}  // namespace shardsim
