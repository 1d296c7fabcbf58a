#include "sim/plan/plan.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ops/builtin.hpp"
#include "propagator/plain_tracer.hpp"
#include "sim/checker/random_program.hpp"
#include "sim/plan/plan_outcome.hpp"
#include "sim/runtime/split.hpp"
#include "sim/scenario/interpreter.hpp"
#include "sim/scenario/writer.hpp"
#include "sim/verify/rank_program.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

using PlanStatus = ProgramPlan::Status;

Scenario read(const std::string& yaml) { return parse_scenario(yaml, builtin_ops()); }

ProgramPlan plan_text(const std::string& yaml, const PlanOptions& options = {}) {
  return plan_program(read(yaml), builtin_ops(), options);
}

/// It must survive being written, pass, and cost what the plan says.
void expect_holds(const ProgramPlan& plan) {
  const std::string yaml = to_yaml(plan.scenario);
  SCOPED_TRACE(yaml);
  const Scenario planned = read(yaml);
  const ScenarioResult ran = ScenarioRunner(builtin_ops(), {}).run(planned);
  EXPECT_EQ(ran.status, Status::pass) << (ran.failure ? ran.failure->message : ran.error);
  const Explanation explained = explain(planned, builtin_ops());
  EXPECT_EQ(explained.cost.traffic, plan.figures.cost.traffic);
  EXPECT_EQ(explained.peak_memory, plan.figures.peak_memory);
  EXPECT_LE(plan.lower_bound, plan.minimised(plan.figures));
}

/// What `explain` says of `pattern` under every way to fill in its `@` and `$` with placements; `$` is never pending.
std::vector<PlanFigures> enumerate(const std::string& pattern) {
  const size_t open = pattern.find_first_of("@$");
  if (open == std::string::npos) {
    const Explanation explained = explain(read(pattern), builtin_ops());
    return {{explained.cost, explained.peak_memory}};
  }
  std::vector<PlanFigures> all;
  for (const std::string placement : {"R", "S(0)", "S(1)", "P(sum)"}) {
    if (placement[0] == 'P' && pattern[open] == '$') continue;
    for (const PlanFigures& one : enumerate(std::string(pattern).replace(open, 1, placement))) all.push_back(one);
  }
  return all;
}

int64_t least_traffic(const std::vector<PlanFigures>& all, int64_t fit = INT64_MAX) {
  int64_t least = INT64_MAX;
  for (const PlanFigures& one : all) least = one.peak_memory <= fit ? std::min(least, one.cost.traffic) : least;
  return least;
}

TEST(Plan, IsTheOptimumOfAllWaysToPlaceTheOperands) {
  Random random(7);
  int improved = 0;
  for (int trial = 0; trial < 6; ++trial) {
    const auto size = [&] { return 3 * random.integer(1, 9) - trial % 2; };
    const auto placement = [&] { return std::vector{"S(0)", "S(1)", "P(sum)"}[random.integer(0, 2)]; };
    const int64_t m = size();
    const int64_t k = size();
    const std::string head = fmt::format(
        "mesh: 3\ntensors:\n  x: {{shape: [{}, {}], placements: [{}]}}\n  w: {{shape: [{}, {}], placements: [{}]}}\n",
        m, k, placement(), k, k, placement());
    const ProgramPlan plan = plan_text(head + "program: |\n  h = mm(x, w)\n  y = redistribute(mm(relu(h), w), [R])\n");
    const std::vector<PlanFigures> all = enumerate(head + R"(program: |
  v = redistribute(w, [@])
  h = mm(redistribute(x, [@]), v)
  y = redistribute(mm(relu(redistribute(h, [$])), redistribute(v, [@])), [R])
)");
    EXPECT_EQ(plan.figures.cost.traffic, least_traffic(all)) << to_yaml(plan.scenario);
    EXPECT_EQ(plan.lower_bound, static_cast<double>(plan.figures.cost.traffic));
    improved += plan.figures.cost.traffic < plan.line_by_line.cost.traffic ? 1 : 0;
    expect_holds(plan);
  }
  EXPECT_GT(improved, 0);
}

TEST(Plan, IsTheOptimumUnderEveryMemoryLimit) {
  const auto scenario = [](const std::string& x, const std::string& w, const std::string& program) {
    return fmt::format(
        "mesh: 4\ntensors:\n  x: {{shape: [32, 8], placements: [{}]}}\n  w: {{shape: [8, 16], placements: "
        "[{}]}}\nprogram: |\n{}",
        x, w, program);
  };
  const std::vector<PlanFigures> all = enumerate(scenario(
      "$", "$", "  a = redistribute(x, [$])\n  b = redistribute(w, [$])\n  h = mm(a, b)\n  y = softmax(h, 0)\n"));
  const std::vector<PlanFigures> plain = enumerate(scenario("$", "$", "  h = mm(x, w)\n  y = softmax(h, 0)\n"));
  int64_t smallest = INT64_MAX;
  for (const PlanFigures& one : plain) {
    const ProgramPlan plan = plan_text(scenario("R", "R", "  h = mm(x, w)\n  y = softmax(h, 0)\n"),
                                       {.fit = one.peak_memory, .free_inputs = {"x", "w"}});
    ASSERT_EQ(plan.status, PlanStatus::planned);
    EXPECT_LE(plan.figures.peak_memory, one.peak_memory);
    EXPECT_EQ(plan.figures.cost.traffic,
              std::min(least_traffic(all, one.peak_memory), least_traffic(plain, one.peak_memory)));
    EXPECT_EQ(plan.lower_bound, static_cast<double>(plan.figures.cost.traffic));
    expect_holds(plan);
    smallest = std::min(smallest, one.peak_memory);
  }
  const ProgramPlan none =
      plan_text(scenario("R", "R", "  h = mm(x, w)\n  y = softmax(h, 0)\n"), {.fit = 100, .free_inputs = {"x", "w"}});
  EXPECT_EQ(none.status, PlanStatus::infeasible);
  EXPECT_EQ(none.figures.peak_memory, smallest);
  EXPECT_NE(none.message.find(std::to_string(smallest)), std::string::npos);
}

/// The value of every name at the end, unsharded. Random ops draw alike on every line.
std::vector<Tensor> final_values(const Scenario& scenario, const std::vector<std::string>& names) {
  PlainTracer tracer(builtin_ops(), PlainTracer::Mode::values);
  Interpreter interpreter(tracer);
  for (const TensorInput& input : scenario.tensors) {
    const Tensor& meta = input.spec.meta;
    interpreter.bind(input.name, tracer.add(generate_piece(meta, input.domain, mix(0, hash_text(input.name)),
                                                           layout_of(meta.shape(), Mesh(), {Placement()}, 0))));
  }
  for (const Line& line : scenario.program) interpreter.execute(line.statement);
  std::vector<Tensor> values;
  for (const std::string& name : names) {
    std::vector<TensorRef> tensors;
    collect_tensors(*interpreter.find(name), tensors);
    for (const TensorRef tensor : tensors) values.push_back(tracer.value(tensor).contiguous());
  }
  return values;
}

TEST(Plan, KeepsWhatRandomProgramsComputeWritesAndViewsIncluded) {
  const ProgramGenerator generator(builtin_ops(), {});
  const char* asked = std::getenv("SHARDSIM_PLAN_PROGRAMS");
  const uint64_t count = asked != nullptr ? std::stoull(asked) : 60;
  uint64_t changed = 0;
  for (uint64_t key = 0; key < count; ++key) {
    const Scenario original = generator.draw(key);
    SCOPED_TRACE(fmt::format("program {}:\n{}", key, to_yaml(original)));
    if (ScenarioRunner(builtin_ops(), {}).run(original).status != Status::pass) continue;
    PlanOptions options;
    std::vector<std::string> names;
    for (const TensorInput& input : original.tensors) {
      names.push_back(input.name);
      if (key % 3 == 1 && input.locals.empty()) options.free_inputs.push_back(input.name);
    }
    for (const Line& line : original.program)
      names.insert(names.end(), line.statement.targets.begin(), line.statement.targets.end());
    const Explanation usual = explain(original, builtin_ops());
    if (key % 2 == 1) options.fit = usual.peak_memory - static_cast<int64_t>(key % 4 == 1);

    const ProgramPlan plan = plan_program(original, builtin_ops(), options);
    ASSERT_EQ(plan.status == PlanStatus::refused, usual.outcome != Explanation::Outcome::explained) << plan.message;
    if (plan.status == PlanStatus::refused) continue;
    if (key % 4 != 1) {
      EXPECT_EQ(plan.status, PlanStatus::planned);
      EXPECT_LE(plan.figures.cost.traffic, usual.cost.traffic);
    }
    expect_holds(plan);
    const std::vector<Tensor> want = final_values(original, names);
    const std::vector<Tensor> got = final_values(plan.scenario, names);
    EXPECT_TRUE(std::equal(want.begin(), want.end(), got.begin(), got.end(), [](const Tensor& a, const Tensor& b) {
      return identical(a, b);
    })) << to_yaml(plan.scenario);
    changed += plan.added_lines > 0 ? 1 : 0;
  }
  EXPECT_GT(changed, count / 10);
}

TEST(Plan, SharesACopyOnlyUntilTheNextWrite) {
  const ProgramPlan plan = plan_text(R"(
mesh: 2
tensors: {x: {shape: [4], placements: [S(0)], values: [1, 2, 3, 4]}}
program: |
  v = slice(x, 0, 0, 4)
  a, i = sort(x, 0, True)
  b = cumprod(x, 0)
  mul_(v, 10)
  c, j = sort(x, 0, True)
  d = cumprod(x, 0)
expect: {tensors: {a: {values: [4, 3, 2, 1]}, d: {values: [10, 200, 6000, 240000]}, v: {values: [10, 20, 30, 40]}}}
)");
  EXPECT_EQ(plan.figures.cost.traffic, plan.line_by_line.cost.traffic / 2);
  expect_holds(plan);
}

TEST(Plan, EndsInThePlacementsThatAreExpected) {
  const ProgramPlan plan = plan_text(R"(
mesh: 2
tensors: {x: {shape: [4, 4]}, w: {shape: [4, 4], placements: [S(0)]}}
program: y = mm(x, w)
expect: {tensors: {y: {placements: [S(1)]}, x: {placements: [S(0)]}}}
)",
                                     {.free_inputs = {"x"}});
  EXPECT_EQ(to_string(plan.scenario.tensors[0].spec.placements), "[S(0)]");
  expect_holds(plan);
  EXPECT_EQ(
      plan_text("{mesh: 2, tensors: {x: {shape: [4]}}, program: neg(x), expect: {tensors: {x: {placements: [S(0)]}}}}")
          .status,
      PlanStatus::refused);
}

TEST(Plan, KeepsTheLineOfARandomOpWhoseValuesAreExpected) {
  const std::string program = R"(
mesh: 2
tensors: {x: {shape: [4], placements: [S(0)]}}
program: |
  a = add(flip(x, [0]), cumsum(x, 0))
  # Its draws depend on its line.
  r = rand_like(x)
  b = add(flip(r, [0]), cumsum(r, 0))
)";
  const auto line_of_draw = [](const ProgramPlan& plan) {
    EXPECT_LT(plan.figures.cost.traffic, plan.line_by_line.cost.traffic);
    const Program& lines = plan.scenario.program;
    return std::find_if(lines.begin(), lines.end(), [](const Line& line) { return line.text.starts_with("r = rand"); })
        ->number;
  };
  EXPECT_GT(line_of_draw(plan_text(program)), 3);
  EXPECT_EQ(line_of_draw(plan_text(program + "expect: {tensors: {r: {values: [0, 0, 0, 0]}}}")), 3);
}

/// Forward, backward and update of a stack of layers.
std::string training_step(int layers, const std::string& weights, const std::string& used_as = "w{}") {
  std::string tensors =
      fmt::format("  h0: {{shape: [65536, 1024], placements: [{}]}}\n", weights == "any" ? "R, R" : "S(0), S(0)");
  std::string forward;
  std::string backward;
  for (int layer = 0; layer < layers; ++layer) {
    const std::string weight = fmt::format(fmt::runtime(used_as), layer);
    tensors += fmt::format("  w{}: {{shape: [1024, 1024], placements: {}}}\n", layer, weights);
    forward += fmt::format("  a{0} = mm(h{0}, {2})\n  h{1} = relu(a{0})\n", layer, layer + 1, weight);
    backward =
        fmt::format(
            "  d = threshold_backward(g, a{0}, 0)\n  g = mm(d, t({1}))\n  sub_(w{0}, mm(t(h{0}), d), alpha=0.1)\n",
            layer, weight) +
        backward;
  }
  return fmt::format("name: stack\nmesh: {{dp: 4, tp: 2}}\ntensors:\n{}program: |\n{}  g = neg(h{})\n{}", tensors,
                     forward, layers, backward);
}

Outcome plan_outcome(const std::string& yaml, const PlanRequest& request) {
  return plan_record(split_records("step.yaml", yaml).at(0), builtin_ops(), request);
}

TEST(Plan, BeatsShardingByHandAtItsOwnMemoryAndFoldsTheLayers) {
  constexpr int kLayers = 64;
  const Explanation by_hand =
      explain(read(training_step(kLayers, "'S(0), S(0)'", "redistribute(w{}, [R, R])")), builtin_ops());
  std::string step = training_step(kLayers, "any");
  step.replace(step.find("[R, R]"), 6, "any");
  const Outcome outcome = plan_outcome(step, {{.fit = by_hand.peak_memory}});
  const Node row = parse_json(outcome.json);
  ASSERT_EQ(row.find("status")->text(""), "planned") << outcome.json;
  const int64_t traffic = row.find("traffic")->integer("");
  EXPECT_LE(traffic, by_hand.cost.traffic);
  EXPECT_LE(row.find("peak_memory")->integer(""), by_hand.peak_memory);
  EXPECT_GE(row.find("lower_bound")->integer(""), traffic * 98 / 100);
  EXPECT_NE(outcome.text.find("w{"), std::string::npos) << outcome.text;
}

/// The traffic of a plan whose limit lies `share` of the way from the first smaller plan to the replicated one, which
/// moves nothing, as a share of that smaller plan's.
double traffic_between_two_plans(int batch, double share) {
  std::string step = training_step(64, "any");
  step.replace(step.find("[R, R]"), 6, "any").replace(step.find("65536"), 5, std::to_string(batch));
  const auto figure = [](const Node& row, const char* key) { return static_cast<double>(row.find(key)->integer("")); };
  const Node unlimited = parse_json(plan_outcome(step, {}).json);
  const Node& smaller = unlimited.find("trade_offs")->items("").at(0);
  const double limit = std::lerp(figure(smaller, "peak_memory"), figure(unlimited, "peak_memory"), share);
  const Node row = parse_json(plan_outcome(step, {{.fit = static_cast<int64_t>(limit)}}).json);
  EXPECT_LE(figure(row, "peak_memory"), limit);
  EXPECT_LE(figure(row, "lower_bound"), figure(row, "traffic"));
  return figure(row, "traffic") / figure(smaller, "traffic");
}

TEST(Plan, SpendsMemoryOnSomeLayersWhereItIsNotEnoughForAll) {
  EXPECT_LE(traffic_between_two_plans(1024, 0.5), 0.6);
  // With larger activations, the seam between two kinds of layer costs more.
  EXPECT_LE(traffic_between_two_plans(2048, 0.25), 0.85);
}

TEST(Plan, ProvesWhatTheSeamBetweenTwoKindsOfLayerCosts) {
  std::string step = training_step(128, "any");
  step.replace(step.find("[R, R]"), 6, "any").replace(step.find("65536"), 5, "8192");
  const Node row = parse_json(plan_outcome(step, {{.fit = int64_t{2500} << 20}}).json);
  const int64_t traffic = row.find("traffic")->integer("");
  // Splicing alone gives 4,840 MiB, and prices alone prove 4,680.
  EXPECT_LE(traffic, int64_t{4800} << 20);
  EXPECT_GE(row.find("lower_bound")->integer(""), traffic * 99 / 100);
  EXPECT_LT(row.find("lower_bound")->integer(""), traffic);
}

TEST(Plan, PricesWorkAndShowsWhatLessMemoryCosts) {
  std::string step = training_step(2, "any");
  step.replace(step.find("[R, R]"), 6, "any");
  const Node idle = parse_json(plan_outcome(step, {}).json);
  EXPECT_EQ(idle.find("traffic")->integer(""), 0);
  const Node& smaller = idle.find("trade_offs")->items("").at(0);
  EXPECT_LT(smaller.find("peak_memory")->integer(""), idle.find("peak_memory")->integer(""));

  const Node busy = parse_json(plan_outcome(step, {{.flops = 1e12}}).json);
  const double products = 6 * 2.0 * 65536 * 1024 * 1024 / 1e12;
  EXPECT_NEAR(busy.find("estimated_seconds")->number("").to_double(), products / 8, products / 800);
}

TEST(Plan, GivesTheBestSoFarWhenTimeRunsOut) {
  const ProgramPlan plan = plan_text(training_step(2, "'S(0), S(1)'"), {.time_limit = 1e-9});
  EXPECT_EQ(plan.status, PlanStatus::planned);
  EXPECT_TRUE(plan.ran_out_of_time);
  EXPECT_EQ(plan.figures.cost.traffic, plan.line_by_line.cost.traffic);
  EXPECT_EQ(plan.lower_bound, 0);

  const ProgramPlan none = plan_text(training_step(2, "'S(0), S(1)'"), {.fit = 100, .time_limit = 1e-9});
  EXPECT_EQ(none.status, PlanStatus::infeasible);
  EXPECT_NE(none.message.find("before the time limit"), std::string::npos) << none.message;
}

TEST(Plan, SaysWhatItCannotPlan) {
  const std::string head = "mesh: 2\ntensors: {x: {shape: [4], placements: [S(0)]}}\nprogram: |\n";
  EXPECT_EQ(plan_text(head + "  y = nonzero(x)\n").status, PlanStatus::refused);
  EXPECT_EQ(plan_text(head + "  y = mm(x, x)\n").status, PlanStatus::refused);
  EXPECT_NE(plan_text(head + "  if rank == 0: y = neg(x)\n").message.find("left as written"), std::string::npos);
  try {
    read("{mesh: 2, tensors: {x: {shape: [4], placements: any}}, program: neg(x)}");
    ADD_FAILURE() << "only plan takes any";
  } catch (const InvalidInput& error) {
    EXPECT_NE(std::string(error.what()).find("only 'shardsim plan'"), std::string::npos);
  }
}

}  // namespace
}  // namespace shardsim
