#include "sim/checker/random_hand_program.hpp"
#include "sim/explain/explain.hpp"
#include "sim/scenario/text.hpp"
#include "sim/scenario/writer.hpp"
#include "tests/sim/verify/support.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

std::string block(std::string_view key, const std::string& lines) {
  std::string text = lines.empty() ? "" : fmt::format("{}: |\n", key);
  for (const std::string_view line : split_lines(lines)) text += fmt::format("  {}\n", line);
  return text;
}

/// The program starts on line 6 of the file.
std::string scenario(const std::string& program, const std::string& reference = "", const std::string& more = "") {
  return "mesh: {dp: 2, tp: 2}\ntensors:\n  x: {shape: [4, 4], placements: [S(0), S(1)]}\n"
         "  w: {shape: [4, 3], placements: [R, S(0)]}\n" +
         block("program", program) + block("reference", reference) + more;
}

std::string message(const ScenarioResult& result) { return result.failure ? result.failure->message : result.error; }

/// Runs it alone, on three processes and in a random order, which must all give the same.
ScenarioResult run_everywhere(const std::string& text) {
  const ScenarioResult alone = run_text(text);
  for (const ScenarioResult& other : {run_text(text, {}, 3), run_text(text, {.schedule = 5})}) {
    EXPECT_EQ(outcome(other), outcome(alone)) << text;
    EXPECT_EQ(other.traffic, alone.traffic) << text;
    EXPECT_EQ(other.layouts, alone.layouts) << text;
    if (alone.status != Status::invalid) {
      EXPECT_EQ(message(other), message(alone)) << text;
    }
  }
  return alone;
}

testing::AssertionResult ends(const std::string& text, const std::string& wanted, const std::string& words = "") {
  const ScenarioResult result = run_everywhere(text);
  if (outcome(result) != wanted) return testing::AssertionFailure() << outcome(result) << ": " << message(result);
  return holds(message(result), words);
}

const std::string kPart = "part = mm(to_local(x), to_local(w))\n";
const std::string kProduct = "y = mm(x, w)";

TEST(ByHand, VerifiesARowParallelLayerAndCountsItsTraffic) {
  const ScenarioResult result =
      run_everywhere(scenario(kPart + R"(y = from_local(all_reduce(part, "sum", "tp"), [S(0), R]))", kProduct));
  EXPECT_TRUE(passes(result));
  EXPECT_EQ(result.traffic, 2 * 2 * 24);
  EXPECT_EQ(result.collectives, 1);
}

TEST(ByHand, FindsTheLayoutOfALocalTensor) {
  const ScenarioResult result = run_everywhere(scenario(kPart + "y = part", kProduct));
  ASSERT_EQ(result.layouts.size(), 1U);
  EXPECT_EQ(to_string(result.layouts[0].second), "[S(0), P(sum)]");
  EXPECT_TRUE(ends(scenario(kPart + "y = part", kProduct, "expect: {tensors: {y: {placements: [S(0), R]}}}"),
                   "expectation at 2", "does not lie as"));
}

TEST(ByHand, NamesTheCauseOfAWrongResult) {
  const auto message_of = [](const std::string& last) {
    return message(run_everywhere(scenario(kPart + last, kProduct)));
  };
  EXPECT_TRUE(holds(message_of("y = from_local(part, [S(0), R])"), "y becomes right when summed over tp"));
  EXPECT_TRUE(holds(message_of(R"(y = from_local(all_reduce(part, "sum", "tp"), [S(0), P(sum)]))"), "exactly 2 times"));
  EXPECT_TRUE(holds(message_of(R"(y = shift(all_reduce(part, "sum", "tp"), 1, "dp"))"), "wrong order"));
}

TEST(ByHand, IsNotFooledBySmallValues) {
  const std::string small = "y = mul(mm(x, w), 1e-7)";
  EXPECT_TRUE(ends(scenario(kPart + "y = mul(part, 1e-7)", small), "pass"));
  EXPECT_TRUE(
      holds(message(run_text(scenario(kPart + "y = from_local(mul(part, 3e-7), [S(0), P(sum)])", small))), "3 times"));
  EXPECT_EQ(run_text(scenario(kPart + "y = mul(sin(part), 1e-7)", small)).unchecked.size(), 1U);
}

TEST(ByHand, SaysWhatItCouldNotCompare) {
  const ScenarioResult result =
      run_text(scenario(kPart + "y = part\nr = rand([2])\nif rank < 0: z = part", kProduct + "\nr = rand([2])\nz = y"));
  EXPECT_TRUE(passes(result));
  EXPECT_EQ(result.unchecked.size(), 2U);
  EXPECT_EQ(run_text(scenario(kPart)).unchecked.size(), 1U);
  EXPECT_TRUE(ends(scenario("if rank < 0: y = x", kProduct), "invalid", "nothing can be compared"));
  EXPECT_TRUE(ends(scenario("y = x", "y = mm(w, w)"), "invalid", "reference line 1"));
}

TEST(ByHand, ChecksTheClaimOfFromLocal) {
  EXPECT_TRUE(ends(scenario("y = from_local(full([2], rank // 3), [R, R])"), "replica-mismatch at 1 on rank 3"));
  EXPECT_TRUE(ends(scenario("y = from_local(ones([2]), [S(0), R], shape=[3])"), "wrong-result at 1 on ranks 2-3"));
  EXPECT_TRUE(ends(scenario("y = from_local(ones([1 + rank // 3]), [S(0), S(0)])"), "divergence at 1 on rank 3"));
}

TEST(ByHand, ComputesWithNumbersAsPythonDoes) {
  const std::pair<std::string, const char*> cases[] = {
      {"-7 // 2 * 10 + -7 % 3", "-38"}, {"7 % -3 - -rank * 0", "-2"},    {"1 / 4 + -7.5 // 2", "-3.75"},
      {"0 <= rank < 4 != 5", "1"},      {"3 < 2 < 1 / 0", "0"},          {"0 and 1 / 0 or 7", "7"},
      {"not (1 + 2) * 3 == 9", "0"},    {"min(3, 2) + [1, 5][-1]", "7"}, {"size(x, 0) * size(to_local(x), -1)", "8"}};
  for (const auto& [expression, value] : cases) {
    const std::string expect = fmt::format("expect: {{tensors: {{n: {{values: [{}]}}}}}}", value);
    EXPECT_TRUE(passes(run_text(scenario("n = " + expression, "", expect)))) << expression;
  }
  EXPECT_TRUE(ends(scenario("n = 2 * 3", "", "expect: {tensors: {n: {values: [5]}}}"), "expectation at 1 on rank 0"));
}

TEST(ByHand, RunsBlocksAndLoopsOnEachRank) {
  const std::string program = R"(n = 0
for i in range(rank, 0, -1):
    if i == 1: n = n + 1
    elif i == 2:
        # a comment

        for j in range(2): n = n + 10
    else: n = n + 100
if _local_scalar_dense(full([], n)) > 0: t = full([1], n))";
  const auto expecting = [&](const char* locals) {
    return scenario(program, "", fmt::format("expect: {{tensors: {{t: {{locals: {}}}}}}}", locals));
  };
  EXPECT_TRUE(ends(expecting("[null, [1], [21], [121]]"), "pass"));
  EXPECT_TRUE(ends(expecting("[null, null, [21], [121]]"), "expectation at 9 on rank 1"));
  const Scenario read = parse_scenario(expecting("[null, [1], [21], [121]]"), builtin_ops());
  EXPECT_TRUE(ends(to_yaml(read), "pass"));
}

TEST(ByHand, ShowsADeadlockAsACycle) {
  const ScenarioResult result = run_everywhere(scenario(R"(t = all_reduce(to_local(x), "sum", "dp")
if coordinate("tp") == 0:
    send(t, 1, "tp")
else:
    send(t, 0, "tp"))"));
  EXPECT_EQ(outcome(result), "divergence at 3 on ranks 0-1");
  EXPECT_EQ(message(result), "deadlock: rank 0 waits for rank 1, which waits for rank 0");
  EXPECT_TRUE(holds(result.failure->details[1].second, "at line 5"));
  EXPECT_EQ(result.failure->timeline[1].calls.size(), 2U);
}

TEST(ByHand, LetsOneStageUseDistributedTensorsAlone) {
  const std::string program = R"(if coordinate("dp") == 0:
    send(ones([1]), 1, "dp")
    y = to_local(redistribute(mm(x, w), [S(0), R]))
else:
    z = neg(x)
    recv([1], torch.float32, 0, "dp"))";
  const ScenarioResult result = run_everywhere(scenario(program, kProduct + "\nz = neg(x)"));
  EXPECT_TRUE(passes(result));
  EXPECT_EQ(result.traffic, 2 * 4 + 2 * 24);
  EXPECT_TRUE(ends(scenario("if rank + 0 == 1: y = redistribute(x, [S(0), R])"), "divergence at 1 on ranks 0-1"));
}

TEST(ByHand, LetsRanksExchangeOnlyTensorsThatWereComputedAlike) {
  const auto branching = [](const char* other) {
    return scenario(fmt::format("if rank + 0 < 3: y = neg(x)\nelse: y = {}\nz = redistribute(y, [R, R])", other));
  };
  EXPECT_TRUE(ends(branching("neg(x)"), "pass"));
  EXPECT_TRUE(ends(branching("abs(x)"), "divergence at 3 on rank 3", "a tensor from line 2"));
}

TEST(ByHand, JudgesOpsOnDistributedTensors) {
  EXPECT_EQ(outcome(run_everywhere(scenario(kPart + "y = relu(from_local(part, [S(0), P(sum)]))", "",
                                            "rules: {aten.relu.default: [\"P(sum) -> P(sum)\", \"S(0) -> S(0)\"]}")),
                    false),
            "wrong-result at 2");
}

TEST(ByHand, KeepsWritesViewsAndFactories) {
  const std::string program = R"(before = to_local(x)
v = t(x)
for i in range(2): mul_(x, 3)
y = to_local(v)
total = zeros([4, 4])
add_(total, x)
mine = to_local(x)
fill_(view(mine, [-1]), 1))";
  const std::string reference = "before = x\ny = t(mul(x, 9))\ntotal = mul(x, 9)\nmine = ones([4, 4])";
  EXPECT_TRUE(ends(scenario(program, reference), "pass"));
}

TEST(ByHand, KeepsLocalTensorsApartThroughDecompositionsInALoop) {
  const std::string loop =
      "\nfor i in range(4):\n  kept = clone(y)\n  add_(y, silu(linear(kept, ones([4, 4]))), alpha=0.25)";
  EXPECT_TRUE(ends(scenario("y = all_gather(to_local(x), 1, 'tp')" + loop, "y = clone(x)" + loop), "pass"));
}

TEST(ByHand, RefusesACallThatCannotRunAtItsLine) {
  const std::tuple<std::string, const char*, const char*> cases[] = {
      {"y = add(x, to_local(x))", "ranks 0-3", "both local and distributed"},
      {"y = mul(x, rank // 3)", "rank 3", "rank 3 passes 1 where rank 0 passes 0"},
      {"y = add(x, full([], rank // 3))", "rank 3", "different tensors from factories"},
      {"y = all_reduce(x, 'sum')", "ranks 0-3", "to_local"},
      {"y = all_reduce(ones([1]), 'mean')", "ranks 0-3", "\"avg\""},
      {"barrier('pt')", "ranks 0-3", "no axis 'pt'"},
      {"barrier([[0, 1, 1], [2, 3]])", "ranks 0-3", "rank 1 twice"},
      {"barrier([[0, 1, 2]])", "rank 3", "none of its groups"},
      {"barrier([[0, 4]])", "ranks 0-3", "no rank 4"},
      {"y = broadcast(ones([1]), 2, 'tp')", "ranks 0-3", "root 2 is outside"},
      {"y = reduce_scatter(ones([3]), 'sum', 0, 'tp')", "ranks 0-3", "does not divide"},
      {"n = 1 // (rank - 2)", "rank 2", "division by zero"},
      {"for i in range(0, 1, 0): barrier()", "ranks 0-3", "cannot be 0"}};
  for (const auto& [line, ranks, words] : cases)
    EXPECT_TRUE(ends(scenario("if 1:\n  " + line + "\nbarrier()"), fmt::format("refused at 2 on {}", ranks), words))
        << line;
}

TEST(ByHand, StopsAtItsLimits) {
  const std::pair<std::string, const char*> cases[] = {
      {"for i in range(1000000):\n  for j in range(1000000): n = 0", "line 2: a loop of 1000000 turns"},
      {"n = 2\nfor i in range(9): n = n * n", "line 2: 4294967296 * 4294967296 is past the limit of 64 bits"},
      {"n = [1]\nfor i in range(99): n = [n, n]", "line 2: a list is past"},
      {"t = zeros([1000000, 1000000 + rank])", "memory limit"}};
  for (const auto& [program, words] : cases) EXPECT_TRUE(ends(scenario(program), "invalid", words));
}

TEST(ByHand, RejectsBadTextAtItsLine) {
  const std::pair<std::string, const char*> cases[] = {
      {"if 1:\nbarrier()", "line 2: expected a statement on the same line, or an indented block"},
      {"  barrier()", "indentation"},
      {"else: barrier()", "must follow an 'if'"},
      {"y = x + w", "write operators as calls"},
      {"y = neg(x)[0]", "use select or slice"},
      {"y = x[:, 0]", "use select or slice"},
      {"n += 1", "'a = a + b'"},
      {"while n: barrier()", "no 'while'"},
      {"for i in [1]: barrier()", "range(stop)"},
      {"y = allreduce(x)", "did you mean 'all_reduce'"},
      {"y = shift(to_local(x))", "shift(t, offset, group) lacks its 'offset'"},
      {"y = from_local(to_local(x), [R])", "one for each axis"},
      {"y = neg(z)", "unknown name 'z'"}};
  for (const auto& bad : cases)
    EXPECT_TRUE(
        rejected_at(7, bad.second, [&] { parse_scenario(scenario("n = 1 + 1\n" + bad.first), builtin_ops()); }));
  EXPECT_TRUE(rejected_at(8, "cannot use 'rank'",
                          [] { parse_scenario(scenario("y = x", "y = mul(x, rank)"), builtin_ops()); }));
  EXPECT_TRUE(rejected_at(7, "no name in common", [] { parse_scenario(scenario("y = x", "z = x"), builtin_ops()); }));
}

TEST(ByHand, LeavesItsWordsFreeAsNames) {
  const std::string names =
      "shift = neg(x)\nsend, = split(shift, 4)\nfor = neg(send)\nnot = neg(for)\nrank = neg(not)\n";
  EXPECT_FALSE(parse_scenario(scenario(names), builtin_ops()).by_hand);
  EXPECT_TRUE(ends(scenario(names + "y = shift(to_local(rank), 0)", "y = x"), "pass"));
}

TEST(ByHand, SimulatesFaults) {
  const std::string program = kPart + "y = all_reduce(part, 'sum', 'tp')";
  EXPECT_TRUE(ends(scenario(program, kProduct, "faults: {kind: crash, rank: 2, line: 2}"), "crash at 2 on rank 2"));
  EXPECT_EQ(outcome(run_text(scenario(program, kProduct, "faults: {kind: corrupt, rank: 2, line: 1}")), false),
            "wrong-result at 2");
}

TEST(ByHand, IsExplainedOnMetadata) {
  const auto explained = [](const std::string& program) {
    return explain(parse_scenario(scenario(program), builtin_ops()), builtin_ops());
  };
  const std::string program =
      kPart + "for i in range(3): part = all_reduce(part, 'sum', 'tp')\ny = redistribute(x, [R, R])";
  const Explanation explanation = explained(program);
  EXPECT_EQ(explanation.cost.traffic, run_text(scenario(program)).traffic);
  EXPECT_TRUE(holds(to_text(explanation), "all_reduce over tp: float32[2, 3], 288 B in 3 collectives"));
  EXPECT_TRUE(holds(explained("send(ones([1]), 1 - rank % 2, 'tp')").message, "deadlock"));
  EXPECT_EQ(explained("n = _local_scalar_dense(sum(to_local(x)))").outcome, Explanation::Outcome::incomplete);
}

TEST(ByHand, PassesRandomPrograms) {
  for (uint64_t key = 0; key < 30; ++key) {
    const std::string text = draw_hand_scenario(key, 8);
    EXPECT_TRUE(passes(run_text(text, {}, 1 + static_cast<int>(key % 2)))) << text;
  }
}

}  // namespace
}  // namespace shardsim
