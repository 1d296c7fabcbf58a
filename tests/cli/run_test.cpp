#include "sim/scenario/text.hpp"
#include "tests/cli/command_fixture.hpp"

namespace shardsim {
namespace {

std::vector<Node> json_rows(const std::string& text) {
  std::vector<Node> rows;
  for (const std::string_view line : split_lines(text)) rows.push_back(parse_json(line));
  return rows;
}

std::string field(const Node& row, const char* key) { return row.require(key, "a row").text(key); }

/// Alone, and under mpirun with more processes than some meshes have ranks.
class Run : public CommandFixture, public testing::WithParamInterface<int> {
 protected:
  Output run(const std::string& arguments) const { return shardsim("run " + arguments, GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(Processes, Run, testing::Values(1, 4), testing::PrintToStringParamName());

TEST_P(Run, APassingSuitePrintsALineEachAndASummary) {
  folder.write("suite/a.yaml", kGather);
  const Output output = run("suite");
  EXPECT_EQ(output.status, 0);
  EXPECT_TRUE(output.out.starts_with("pass  gather  (16 B in 1 collective)\n\n1 scenario: 1 passed (")) << output.out;
  EXPECT_EQ(output.error, "");
}

TEST_P(Run, AWrongRuleFailsAtItsLineAndTheReportRepeatsIt) {
  folder.write("my suite.yaml", kGather + ("---\n" + wrong_relu("it's $wrong")));
  const Output output = run("'my suite.yaml' --seed 5");
  EXPECT_EQ(output.status, 1);
  EXPECT_EQ(occurrences(output.out, "my suite.yaml:12: wrong-result at line 2"), 1) << output.out;
  for (const char* part : {"z = relu(y)", "P(sum) -> P(sum)", "got", "want"}) EXPECT_TRUE(holds(output.out, part));

  const size_t report = output.out.find("FAIL");
  const size_t command = output.out.find(" repeat ") + 8;
  const Output repeated = shell(output.out.substr(command, output.out.find('\n', command) - command));
  EXPECT_EQ(repeated.status, 1);
  EXPECT_TRUE(repeated.out.starts_with(output.out.substr(report, command - report))) << repeated.out;
}

TEST_P(Run, ABadRecordIsReportedOnceAndStopsNoOther) {
  folder.write("a.yaml",
               "mesh: 2\nprogram: |\n  x = arange(3)\n  y = rellu(x)\n---\n" + wrong_relu("relu") + "---\n" + kGather);
  const Output output = run("a.yaml --json");
  EXPECT_EQ(output.status, 2);
  EXPECT_EQ(occurrences(output.error, "a.yaml:4: error: "), 1) << output.error;
  const std::vector<Node> rows = json_rows(output.out);
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_EQ(field(rows[0], "status"), "invalid");
  EXPECT_EQ(field(rows[1], "status"), "fail");
  EXPECT_EQ(field(*rows[1].find("failure"), "line"), "2");
  EXPECT_EQ(field(rows[2], "status"), "pass");
  EXPECT_EQ(field(rows[2], "traffic"), "16");
}

TEST_P(Run, BadUsageIsReportedOnce) {
  folder.write("a.yaml", kGather);
  const std::pair<const char*, const char*> cases[] = {{"a.yml", "did you mean 'a.yaml'?"},
                                                       {"a.yaml --sead 1", "did you mean '--seed'?"},
                                                       {"a.yaml --junit a.yaml/report.xml", "cannot write"}};
  for (const auto& [arguments, message] : cases) {
    const Output output = run(arguments);
    EXPECT_EQ(output.status, 2);
    EXPECT_EQ(output.out, "");
    EXPECT_EQ(occurrences(output.error, message), 1) << output.error;
  }
}

TEST_P(Run, NoLibraryIsLoadedFromTheWorkingFolder) {
  folder.write("libstdc++.so.6", "not a library");
  folder.write("gather.yaml", kGather);
  const Output output = run("gather.yaml");
  EXPECT_EQ(output.status, 0) << output.error;
}

TEST_P(Run, CheckAndExplainPrintEachRowOnceAndInOrder) {
  const std::string rule_file = "mesh: 2\ntensors: {a: {shape: [4]}}\ncall: relu(a)\nrules: ";
  folder.write("suite/a.yaml", rule_file + "P(sum) -> P(sum)");
  folder.write("suite/b.yaml", kGather);
  folder.write("suite/c.yaml", rule_file + "S(0) -> S(0)");
  const Output checked = shardsim("check suite --json --emit suite/replay.yaml", GetParam());
  EXPECT_EQ(checked.status, 1);
  const std::vector<Node> rows = json_rows(checked.out);
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(field(rows[0], "name") + field(rows[0], "status") + field(rows[1], "status"), "afailpass");
  EXPECT_EQ(json_rows(shardsim("explain suite --json", GetParam()).out).size(), 2U);
}

using Command = CommandFixture;

TEST_F(Command, ARunThatFindsNothingFails) {
  folder.write("empty/notes.txt", "");
  folder.write("a.yaml", kGather);
  for (const char* arguments : {"run empty", "run a.yaml --filter other"}) {
    const Output output = shardsim(arguments);
    EXPECT_EQ(output.status, 2);
    EXPECT_TRUE(holds(output.out, "no scenario found"));
  }
}

TEST_F(Command, EveryCommandHasHelpWithExamples) {
  for (const std::string name : {"run", "check", "discover", "explain", "ops", "fuzz"}) {
    const Output output = shardsim(name + " --help");
    EXPECT_EQ(output.status, 0);
    EXPECT_TRUE(holds(output.out, "Examples:\n  shardsim " + name));
  }
  EXPECT_TRUE(shardsim("--version").out.starts_with("shardsim "));
  EXPECT_EQ(shardsim("").status, 2);
  EXPECT_TRUE(holds(shardsim("rnu").error, "did you mean 'run'?"));
}

TEST_F(Command, ABadValueNamesItsFlag) {
  for (const std::string flag :
       {"--seed -1", "--mesh 2x0", "--timeout 0", "--memory-limit 3parsecs", "--planner best", "--threads 0"}) {
    const Output output = shardsim("run a.yaml " + flag);
    EXPECT_EQ(output.status, 2);
    EXPECT_TRUE(holds(output.error, flag.substr(0, flag.find(' ')) + ": "));
  }
}

TEST_F(Command, FlagsReachTheRun) {
  folder.write("a.yaml", kGather);
  EXPECT_EQ(field(json_rows(shardsim("run a.yaml --json --mesh 4").out).at(0), "traffic"), "48");
  EXPECT_EQ(field(json_rows(shardsim("run a.yaml --json --drift").out).at(0), "drift"), "0.0");
  folder.write("b.yaml", "mesh: 2\ntensors: {x: {shape: [512, 512], placements: [P(sum)]}}\nprogram: relu(x)");
  EXPECT_EQ(shardsim("run b.yaml --memory-limit 1GiB").status, 0);
  EXPECT_EQ(shardsim("run b.yaml --memory-limit 64k").status, 2);
  EXPECT_EQ(shardsim("run b.yaml --strict").status, 1);
}

TEST_F(Command, ABaselineFailsOnlyOnNewFindingsAndSaysWhichAreGone) {
  folder.write("a.yaml", wrong_relu("relu"));
  EXPECT_EQ(shardsim("run . --write-baseline known.json").status, 1);
  folder.write("a.yaml", "# Moved down.\n" + wrong_relu("relu"));
  EXPECT_EQ(shardsim("run . --baseline known.json --junit report.xml").status, 0);
  EXPECT_TRUE(holds(folder.read("report.xml"), R"(failures="0" errors="0" skipped="1")"));

  folder.write("a.yaml", "name: relu\nmesh: 2\nprogram: arange(2)\n---\n" + wrong_relu("another"));
  const Output output = shardsim("run . --baseline known.json");
  EXPECT_EQ(output.status, 1);
  EXPECT_TRUE(
      holds(output.out, "new: another: wrong-result at z = relu(y)\ngone: relu: wrong-result at z = relu(y)\n"));
}

TEST_F(Command, CheckWritesJunitAndObeysABaseline) {
  const std::string start = "mesh: 2\ntensors: {a: {shape: [4]}}\ncall: relu(a)\nrules:\n  - P(sum) -> P(sum)\n";
  folder.write("relu.yaml", start);
  EXPECT_EQ(shardsim("check relu.yaml --write-baseline known.json --junit report.xml").status, 1);
  EXPECT_TRUE(holds(folder.read("report.xml"), R"(tests="1" failures="1")"));
  EXPECT_EQ(shardsim("check relu.yaml --baseline known.json").status, 0);
  folder.write("relu.yaml", start + "  - P(avg) -> P(avg)\n");
  const Output output = shardsim("check relu.yaml --baseline known.json");
  EXPECT_EQ(output.status, 1);
  EXPECT_EQ(occurrences(output.out, "new: relu: "), 1) << output.out;
}

TEST_F(Command, NoReportReplacesAnInput) {
  const std::string rules = "mesh: 2\ntensors: {a: {shape: [4]}}\ncall: relu(a)\nrules: P(sum) -> P(sum)\n";
  folder.write("suite/a.yaml", kGather);
  folder.write("suite/r.yaml", rules);
  ASSERT_EQ(shell("ln -s suite/a.yaml link && \"$SHARDSIM\" run suite --write-baseline suite/known.json").status, 0);
  for (const char* arguments :
       {"run suite/a.yaml --junit suite/a.yaml", "run suite --html link", "run suite --write-baseline new/../link",
        "run suite --junit suite/r.yaml", "run link --baseline suite/known.json --html suite/known.json",
        "check suite/r.yaml --emit suite/r.yaml", "check suite --emit suite/r.yaml"}) {
    const Output output = shardsim(arguments);
    EXPECT_EQ(output.status, 2) << arguments;
    EXPECT_EQ(output.out, "");
    EXPECT_TRUE(holds(output.error, "is an input"));
  }
  EXPECT_EQ(folder.read("suite/a.yaml") + folder.read("suite/r.yaml"), kGather + rules);
  EXPECT_TRUE(holds(shardsim("run suite --junit out --html ./out").error, "two reports"));

  // What an earlier run wrote among the inputs may be written again.
  EXPECT_EQ(shardsim("run suite --baseline suite/known.json --write-baseline suite/known.json").status, 0);
  for (int round = 0; round < 2; ++round) EXPECT_EQ(shardsim("check suite --emit suite/replay.yaml").status, 1);
}

TEST_F(Command, AReportThatCannotBeWrittenStopsNoOther) {
  folder.write("a.yaml", kGather);
  const Output output = shardsim("run a.yaml --junit /dev/full --html a.html --write-baseline known.json");
  EXPECT_EQ(output.status, 2);
  EXPECT_TRUE(holds(output.out, "1 passed"));
  EXPECT_TRUE(holds(output.error, "/dev/full: cannot write"));
  EXPECT_TRUE(holds(folder.read("a.html"), "gather"));
  EXPECT_TRUE(holds(folder.read("known.json"), "findings"));
}

TEST_F(Command, WorkThatIsNotSpreadIgnoresAnInheritedLauncher) {
  folder.write("a.yaml", kGather);
  for (const std::string environment : {"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=2 SLURM_JOBID=1 SLURM_STEP_ID=0",
                                        "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=2"}) {
    for (const char* arguments : {"--version", "ops relu", "explain a.yaml"}) {
      const Output output = shell(environment + " \"$SHARDSIM\" " + arguments);
      EXPECT_EQ(output.status, 0) << output.error;
      EXPECT_EQ(output.out, shardsim(arguments).out);
    }
  }
}

TEST_F(Command, ALauncherThatMpiDoesNotUnderstandIsAnError) {
  folder.write("a.yaml", kGather);
  for (const std::string variable : {"PMI_SIZE=4", "PMIX_RANK=1"}) {
    const Output output = shell(variable + " \"$SHARDSIM\" run a.yaml");
    EXPECT_EQ(output.status, 2);
    EXPECT_EQ(output.out, "");
    EXPECT_TRUE(holds(output.error, "(" + variable + "), but MPI joins 1"));
  }
}

TEST_F(Command, ControlCharactersNeverReachTheTerminal) {
  folder.write("a.json", R"json({"name": "a\u009b31m", "mesh": 2, "program": "y = ones([2])"})json");
  for (const char* arguments : {"run a.json", "run a.json --json", "explain a.json"})
    EXPECT_TRUE(holds(shardsim(arguments).out, "a\\u009b31m")) << arguments;
  EXPECT_TRUE(holds(shardsim("run '\033[2J'").error, "\\x1b[2J: no such file"));
}

TEST_F(Command, ColourNeedsATerminalAndObeysNoColor) {
  if (!has_program("script")) GTEST_SKIP() << "util-linux's script, which provides the terminal, is not installed";
  folder.write("a.yaml", kGather);
  const std::string on_terminal = R"( TERM=xterm script -qec '"$SHARDSIM" run a.yaml' /dev/null)";
  EXPECT_TRUE(holds(shell("NO_COLOR=" + on_terminal).out, "\033[32mpass"));
  EXPECT_TRUE(holds(shell("NO_COLOR=1" + on_terminal).out, "pass  gather  (16 B"));
}

TEST_F(Command, InputPastALimitIsRefusedAlsoUnderUlimit) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the address sanitizer needs unlimited address space";
#endif
  folder.write("ranks.yaml", "mesh: [4096, 4096]\nprogram: arange(2)");
  folder.write("input.yaml", "mesh: 2\ntensors: {x: {shape: [1000000, 1000000]}}\nprogram: neg(x)");
  folder.write("result.yaml", "mesh: 2\nprogram: zeros([1000000, 1000000])");
  folder.write("ulimit.yaml", "mesh: 2\ntensors: {x: {shape: [20000, 20000]}}\nprogram: neg(x)");
  folder.write("deep.json", std::string(1000000, '['));
  folder.write("dims.yaml",
               fmt::format("mesh: 2\nprogram: ones([{}])", joined(std::vector<std::string>(65, "1"), ", ")));
  std::string doubling =
      "mesh: 2\nprogram: my.f40(ones([2]))\nops:\n- {schema: 'my::f0(Tensor a) -> Tensor', body: return neg(a)}\n";
  for (int level = 0; level < 40; ++level) {
    doubling += fmt::format("- {{schema: 'my::f{1}(Tensor a) -> Tensor', body: return my.f{0}(my.f{0}(a))}}\n", level,
                            level + 1);
  }
  folder.write("doubling.yaml", doubling);
  for (const std::string file :
       {"dims.yaml", "doubling.yaml", "ranks.yaml", "input.yaml", "result.yaml", "ulimit.yaml", "deep.json"}) {
    const Output output = shell("ulimit -v 1000000 && timeout 60 \"$SHARDSIM\" run " + file);
    EXPECT_EQ(output.status, 2) << file;
    EXPECT_TRUE(holds(output.error.substr(output.error.find(' ') + 1), "limit"));
  }
  // Its tensors would fit, but not beside the kernel's working copies. Only the reckoning from shapes names a size.
  folder.write(
      "sort.yaml",
      "mesh: 4\ntensors: {x: {shape: [8192, 8192], dtype: bfloat16, placements: [S(0)]}}\nprogram: sort(x, 0)");
  EXPECT_TRUE(holds(shell("ulimit -v 2097152 && timeout 60 \"$SHARDSIM\" run sort.yaml").error, "limit of 2.0 GiB"));
}

}  // namespace
}  // namespace shardsim
