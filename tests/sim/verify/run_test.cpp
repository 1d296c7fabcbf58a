#include "tests/sim/verify/support.hpp"

#include <map>

namespace shardsim {
namespace {

/// Three ranks, on as many processes as the parameter says.
class Hosted : public testing::TestWithParam<int> {
 protected:
  static ScenarioResult run(const std::string& program, const std::string& rest = "", const RunOptions& options = {}) {
    return run_text(R"yaml(
mesh: 3
tensors:
  r: {shape: [4, 3], range: [1, 2]}
  wide: {shape: [100, 100]}
  s: {shape: [4, 2], placements: S(0), values: [1, 2, 3, 4, 5, 6, 7, 8]}
  p: {shape: [3, 2], placements: P(sum), values: [1, -2, 3, -4, 5, -6]}
  q: {shape: [3, 2], placements: P(sum)}
  i: {shape: [3], dtype: int64, placements: S(0), values: [0, 9, 0]}
program: [)yaml" + program +
                        "]\n" + rest,
                    options, GetParam());
  }
};

TEST_P(Hosted, AWrongRuleFailsAtItsLineAndShowsTheElement) {
  const ScenarioResult result =
      run("'a = neg(p)', 'b = relu(a)', 'c = neg(b)'", "rules: {aten.relu.default: ['P(sum) -> P(sum)']}");
  ASSERT_EQ(outcome(result), "wrong-result at 2 on ranks 0-2");
  EXPECT_EQ(result.failing_text, "b = relu(a)");
  std::map<std::string, std::string> details(result.failure->details.begin(), result.failure->details.end());
  EXPECT_EQ(details["rule"], "P(sum) -> P(sum) (as given)");
  EXPECT_TRUE(details.contains("element") && details.contains("got") && details.contains("want"));
}

TEST_P(Hosted, WrongLocalShapesAndFailingLocalCallsAreWrongResults) {
  EXPECT_EQ(outcome(run("'y = redistribute(neg(s), [R])'", "rules: {aten.neg.default: ['S(0) -> S(1)']}"), false),
            "wrong-result at 1");
  EXPECT_EQ(outcome(run("'y = mm(t(s), r)'", "rules: {aten.mm.default: ['S(1), R -> R']}"), false),
            "wrong-result at 1");
  EXPECT_EQ(outcome(run("'y = neg(p)'", "rules: {aten.neg.default: ['P(sum) -> R']}"), false), "replica-mismatch at 1");
}

TEST_P(Hosted, ACallThatCannotRunIsRefused) {
  EXPECT_EQ(outcome(run("'y = mm(s, s)'")), "refused at 1 on ranks 0-2");
  EXPECT_EQ(outcome(run("'y = redistribute(embedding(r, i), [R])'")), "refused at 1 on rank 1");
}

TEST_P(Hosted, DivergenceNamesTheMinority) {
  EXPECT_EQ(outcome(run("'if rank != 1: y = redistribute(p, [R])', 'z = redistribute(q, [R])'")),
            "divergence at 1 on rank 1");
  EXPECT_EQ(outcome(run("'y = neg(s)', 'if rank == 0: y = redistribute(p, [R])', 'else: y = redistribute(q, [R])'")),
            "divergence at 2 on rank 0");
  EXPECT_EQ(outcome(run("'if rank < 2: y = neg(r)', 'else: y = neg(s)'")), "divergence at 1 on rank 2");
}

TEST_P(Hosted, BranchesAreJudgedByTheirResults) {
  EXPECT_TRUE(
      passes(run("'v = t(s)', 'if rank == 0: y = mul_(v, 2)', 'else: y = add_(v, v)', 'z = redistribute(neg(y), [R])'",
                 "expect: {tensors: {s: {values: [2, 4, 6, 8, 10, 12, 14, 16]}}}")));
  EXPECT_TRUE(passes(run("'if rank == 0: y = t(neg(s))', 'else: y = t(mul(s, -1))', 'add_(y, 1)', 'z = sum(y)'",
                         "expect: {tensors: {z: {values: [-28]}}}")));
  EXPECT_EQ(outcome(run("'if rank == 0: add_(t(s), 1)'")), "wrong-result at 1 on rank 0");
  EXPECT_EQ(outcome(run("'if rank == 2: add_(wide, 1)'")), "replica-mismatch at 1 on rank 2");
}

TEST_P(Hosted, FaultsAreFoundWhereTheyStrike) {
  const auto strike = [](const std::string& kind, int line) {
    return outcome(run("'y = neg(wide)', 'mul_(s, 2)', 'z = redistribute(p, [R])'",
                       fmt::format("faults: [{{kind: {}, rank: 1, line: {}}}]", kind, line)));
  };
  EXPECT_EQ(strike("crash", 3), "crash at 3 on rank 1");
  EXPECT_EQ(strike("stall", 1), "hang at 1 on rank 1");
  EXPECT_EQ(strike("corrupt", 1), "replica-mismatch at 1 on rank 1");
  EXPECT_EQ(strike("corrupt", 2), "wrong-result at 2 on rank 1");
}

TEST_P(Hosted, RunningAheadChangesNoVerdict) {
  const auto among_many_lines = [](const std::string& line, const std::string& rest = "") {
    std::string quiet;
    for (int count = 0; count < 40; ++count) quiet += "'y = neg(s)', ";
    return outcome(run(quiet + line + ", " + quiet + "'z = redistribute(p, [R])'", rest));
  };
  EXPECT_EQ(among_many_lines("'y = neg(r)'"), "pass");
  EXPECT_EQ(among_many_lines("'y = neg(r)'",
                             "faults: [{kind: corrupt, rank: 0, line: 41}, {kind: crash, rank: 2, line: 44}]"),
            "replica-mismatch at 41 on rank 0");
  EXPECT_EQ(
      among_many_lines("'y = neg(r)'", "faults: [{kind: stall, rank: 2, line: 41}, {kind: crash, rank: 1, line: 44}]"),
      "hang at 41 on rank 2");
  EXPECT_EQ(among_many_lines("'if rank == 1: y = redistribute(p, [R])'"), "divergence at 41 on rank 1");
}

TEST_P(Hosted, WritesPassThroughViewsThatMovedData) {
  const ScenarioResult result =
      run("'a = slice(s, 0, 1, 3)', 'b = select(s, 0, 2)', 'mul_(a, 10)', 'c = clone(b)', 'add_(s, 1)', "
          "'fill_(select(expand(p, [2, 3, 2]), 0, 1), 7)'",
          "expect: {tensors: {s: {values: [2, 3, 31, 41, 51, 61, 8, 9], placements: S(0)}, c: {values: [50, 60]}, a: "
          "{values: [31, 41, 51, 61]}, p: {values: [7, 7, 7, 7, 7, 7], placements: P(sum)}}}");
  EXPECT_TRUE(passes(result));
  EXPECT_GT(result.traffic, 0);
}

TEST_P(Hosted, EachKindOfExpectationCanFail) {
  const auto expecting = [](const std::string& expect) {
    return outcome(run("'y = redistribute(s, [R])', 'n = _local_scalar_dense(sum(y))'", "expect: " + expect), false);
  };
  EXPECT_EQ(expecting("{max_traffic: 64, tensors: {n: {values: [36]}, s: {locals: [[1, 2, 3, 4], [5, 6, 7, 8], []]}}}"),
            "pass");
  EXPECT_EQ(expecting("{max_traffic: 63}"), "expectation at 2");
  EXPECT_EQ(expecting("{tensors: {n: {values: [36.01]}}}"), "expectation at 2");
  for (const std::string wrong :
       {"shape: [8]", "dtype: int64", "placements: S(0)", "values: [1, 2, 3, 4, 5, 6, 7, 8.01]"}) {
    EXPECT_EQ(expecting("{tensors: {y: {" + wrong + "}}}"), "expectation at 1") << wrong;
  }
  EXPECT_EQ(expecting("{tensors: {s: {locals: [[1, 2], [3, 4], [5, 6, 7, 8]]}}}"), "expectation at 0");
  EXPECT_EQ(expecting("{failure: {kind: hang}}"), "expectation at 0");
}

TEST_P(Hosted, StrictModeRefusesWhatIsNotSpelledOut) {
  EXPECT_EQ(outcome(run("'y = relu(redistribute(p, [R]))', 'z = relu(p)'", "", {.strict = true}), false),
            "refused at 2");
  EXPECT_EQ(outcome(run("'n = _local_scalar_dense(sum(s))'", "", {.strict = true}), false), "refused at 1");
}

TEST_P(Hosted, ResultsAreTheSameUnderEverySchedule) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    EXPECT_EQ(run("'y = relu(mm(s, t(p)))'", "", {.schedule = seed}).traffic, run("'y = relu(mm(s, t(p)))'").traffic);
    EXPECT_EQ(outcome(run("'if rank != 1: y = relu(p)'", "", {.schedule = seed})), "divergence at 1 on rank 1");
  }
}

TEST_P(Hosted, MemoryPastTheLimitIsRefusedFromShapes) {
  const ScenarioResult result =
      run("'a = ones([6000, 6000])', 'b = mm(ones([900000, 1]), ones([1, 900000]))'", "", {.trace = true});
  EXPECT_EQ(outcome(result), "invalid");
  EXPECT_NE(result.error.find("memory limit of 16.0 GiB"), std::string::npos);
  EXPECT_EQ(result.lines.size(), 1) << "it ran past the inputs";
}

INSTANTIATE_TEST_SUITE_P(Processes, Hosted, testing::Values(1, 2, 3));

TEST(Inputs, ReplicasThatDifferFailAtLineZero) {
  EXPECT_EQ(outcome(run_text("{mesh: 3, tensors: {x: {shape: [1], locals: [[1], [2], [1]]}}, program: y = neg(x)}")),
            "replica-mismatch at 0 on rank 1");
}

TEST(SubMeshes, TensorsOfDifferentMeshesDoNotMix) {
  const std::string head =
      "{mesh: {dp: 2, tp: 2}, tensors: {x: {shape: [4], mesh: [tp], placements: S(0)}, y: {shape: [4]}}, program: ";
  EXPECT_EQ(run_text(head + "'z = redistribute(add(x, ones([4])), [R])'}").traffic, 2 * 16);
  EXPECT_EQ(outcome(run_text(head + "'z = add(x, y)'}"), false), "refused at 1");
}

TEST(Views, ALongChainNeedsNoDeepStack) {
  std::string text =
      "mesh: 2\ntensors: {x: {shape: [2], placements: S(0), values: [1, 2]}}\nexpect: {tensors: {x: {values: [2, "
      "4]}}}\nprogram: |\n  y = alias(x)\n";
  for (int i = 0; i < 20000; ++i) text += "  y = alias(y)\n";
  EXPECT_TRUE(passes(run_text(text + "  mul_(y, 2)\n")));
}

TEST(Views, ALongChainIsWrittenAndReadAsAShortOneIs) {
  // `slice` moves data, and `expand` shows it twice.
  const auto run = [](int links, const std::string& placement, int processes) {
    std::string text = fmt::format(
        "mesh: 3\ntensors: {{x: {{shape: [4, 2], placements: '{}', values: [1, 2, 3, 4, 5, 6, 7, 8]}}}}\n"
        "expect: {{tensors: {{x: {{values: [2, 3, 31, 0, 51, 0, 8, 9]}}, z: {{values: [0, 0]}}, "
        "m: {{values: [2, 31, 51, 8, 3, 0, 0, 9]}}}}}}\nprogram: |\n  y = alias(x)\n",
        placement);
    const auto lengthen = [&] {
      for (int i = 0; i < links; ++i) text += "  y = t(t(y))\n";
    };
    lengthen();
    text += "  m = t(y)\n  y = slice(t(m), 0, 1, 3)\n";
    lengthen();
    text += "  mul_(y, 10)\n  add_(x, 1)\n  z = select(select(expand(y, [2, 2, 2]), 0, 1), 1, 1)\n  mul_(z, 0)\n";
    return run_text(text, {}, processes);
  };
  for (const std::string placement : {"S(0)", "S(1)", "P(sum)"}) {
    for (const int processes : {1, 3}) {
      const ScenarioResult result = run(10, placement, processes);
      EXPECT_TRUE(passes(result)) << placement;
      EXPECT_EQ(result.traffic, run(0, placement, processes).traffic) << placement;
    }
  }
}

TEST(Complex, IsJudgedPartByPart) {
  const auto run = [](const std::string& rest) {
    return outcome(
        run_text("{mesh: 3, tensors: {x: {shape: [2], dtype: complex64, placements: P(sum), values: [1, 2, 3, 4]}}, "
                 "program: ['y = t(x)', 'z = redistribute(y, [S(0)])'], " +
                 rest + "}"),
        false);
  };
  EXPECT_EQ(run("expect: {tensors: {z: {values: [1, 2, 3, 4]}}}"), "pass");
  EXPECT_EQ(run("expect: {tensors: {z: {values: [1, 2, 3, 5]}}}"), "expectation at 2");
  EXPECT_EQ(run("rules: {aten.t.default: ['P(sum) -> P(avg)']}"), "wrong-result at 1");
  EXPECT_EQ(run("faults: [{kind: corrupt, rank: 0, line: 2}]"), "wrong-result at 2");
}

}  // namespace
}  // namespace shardsim
