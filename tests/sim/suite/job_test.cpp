// Whole jobs, started as a user would, in which one of their own processes meets a mishap.

#include <gtest/gtest.h>

#include "sim/scenario/text.hpp"
#include "tests/cli/command_fixture.hpp"

namespace shardsim {
namespace {

class Job : public CommandFixture {
 protected:
  static std::string record(const std::string& name, int ranks, const std::string& last_line = "z = neg(y)") {
    return fmt::format(
        R"json({{"name": "{}", "mesh": {}, "tensors": {{"x": {{"shape": [8], "placements": ["S(0)"]}}}}, )json"
        R"json("program": ["y = redistribute(x, [R])", "{}"]}})json"
        "\n",
        name, ranks, last_line);
  }

  /// The second of three scenarios, on eight ranks, meets the mishap at its line 2.
  void write_suite(const std::string& mishap, int process) {
    folder.write("suite.jsonl", record("before", 4) +
                                    record("during", 8, fmt::format("z = test.mishap(y, '{}', {})", mishap, process)) +
                                    record("after", 4));
  }

  static std::string command(const std::string& launcher, const std::string& flags) {
    return fmt::format("{} \"$SHARDSIM\" run suite.jsonl --plugin {} {}", launcher, shell_command({MISHAP_PLUGIN}),
                       flags);
  }

  static std::string mpirun(int processes) { return fmt::format("timeout 120 {} -np {}", SHARDSIM_MPIRUN, processes); }

  /// Runs `job`, and `action` once the mishap has begun, with the ids of its process and of that one's parent.
  Output during_mishap(const std::string& job, const std::string& action) const {
    return shell(fmt::format(
        "{} & job=$!\nwhile kill -0 $job && ! [ -e ids ]; do sleep 0.1; done\nread process parent <ids\n{}\nwait $job",
        job, action));
  }

  /// `name status`, and `kind line ranks` for a failure.
  static std::vector<std::string> rows(const Output& output) {
    std::vector<std::string> rows;
    for (const std::string_view line : split_lines(output.out)) {
      if (line.empty()) continue;
      const Node row = parse_json(line);
      std::string text = to_json(*row.find("name")) + to_json(*row.find("status"));
      if (const Node* failure = row.find("failure"); failure != nullptr && !failure->is_null()) {
        for (const char* key : {"kind", "line", "ranks"}) text += to_json(*failure->find(key)) + '"';
      }
      std::erase(text, ' ');
      std::string words;
      for (const char c : text) {
        if (c != '"' || (!words.empty() && words.back() != ' ')) words += c == '"' ? ' ' : c;
      }
      rows.push_back(words.substr(0, words.size() - 1));
    }
    return rows;
  }

  void expect_blamed(const Output& output, const std::string& kind, int process) const {
    const std::string failure = fmt::format("during fail {} 2 [{},{}]", kind, 2 * process, 2 * process + 1);
    EXPECT_EQ(rows(output), (std::vector<std::string>{"before pass", failure})) << output.error;
    EXPECT_NE(output.status, 0);
    EXPECT_NE(output.status, kTimedOut);
    EXPECT_EQ(occurrences(output.error, fmt::format("shardsim: process {} ", process)), 1) << output.error;
    EXPECT_TRUE(holds(output.error, "#1 all-gather"));
    // A process that has ended has no command line, even before it is reaped.
    EXPECT_EQ(shell("sleep 1; read process parent <ids; cat /proc/$process/cmdline").out, "");
  }

  static constexpr int kTimedOut = 124;
  const std::vector<std::string> all_pass_{"before pass", "during pass", "after pass"};
};

struct Mishap {
  const char* what;
  int process;
  const char* kind;
};

class JobMishap : public Job, public testing::WithParamInterface<Mishap> {};

TEST_P(JobMishap, IsNamedOnceAndEarlierResultsAreKept) {
  const auto [what, process, kind] = GetParam();
  write_suite(what, process);
  expect_blamed(shell(command(mpirun(4), "--json --timeout 2 --junit report.xml")), kind, process);
  EXPECT_EQ(occurrences(folder.read("report.xml"), "<testcase"), 2);
}

// Processes 0 and 3 host the monitor.
INSTANTIATE_TEST_SUITE_P(, JobMishap,
                         testing::Values(Mishap{"stop", 2, "hang"}, Mishap{"stop", 0, "hang"},
                                         Mishap{"die", 1, "crash"}, Mishap{"die", 0, "crash"},
                                         Mishap{"die", 3, "crash"}, Mishap{"block", 1, "hang"},
                                         Mishap{"block", 0, "hang"}),
                         [](const auto& info) { return fmt::format("{}_{}", info.param.what, info.param.process); });

TEST_F(Job, ASlowProcessIsNoHang) {
  write_suite("compute", 1);
  const Output output = shell(command(mpirun(4), "--json --timeout 1.5"));
  EXPECT_EQ(rows(output), all_pass_) << output.error;
  EXPECT_EQ(output.status, 0);
}

TEST_F(Job, SuspendingAJobRaisesNoAlarm) {
  write_suite("stop", 0);
  const Output output = during_mishap(command("", "--json --timeout 1"), "sleep 3; kill -CONT $process");
  EXPECT_EQ(rows(output), all_pass_) << output.error;
}

TEST_F(Job, AProcessThatIsAloneReportsItsOwnHang) {
  write_suite("block", 0);
  const Output output = shell(command("timeout 120", "--timeout 1 --threads 1"));
  EXPECT_EQ(output.status, 1);
  EXPECT_TRUE(holds(output.out, "process 0 (ranks 0-7) got stuck"));
  EXPECT_TRUE(holds(output.out, "z = test.mishap"));
}

TEST_F(Job, CtrlCSaysWhereEveryoneIs) {
  write_suite("block", 0);
  const Output alone = during_mishap(command("", "--json --threads 1"), "kill -INT $process");
  EXPECT_EQ(alone.status, 130);
  shell("rm ids");
  const Output spread = during_mishap(command(mpirun(4), "--json"), "kill -INT $parent");
  EXPECT_NE(spread.status, 0);
  EXPECT_TRUE(holds(spread.error, "waiting at line 2 of 'during'"));
  for (const Output& output : {alone, spread}) {
    EXPECT_EQ(occurrences(output.error, "shardsim: interrupted"), 1) << output.error;
    EXPECT_TRUE(holds(output.error, "working at line 2 of 'during'"));
    EXPECT_TRUE(holds(output.out, "before"));
  }
}

TEST_F(Job, SpareProcessesGoOnAndTheirResultsAreKept) {
  folder.write("suite.jsonl", record("first", 2, "z = test.mishap(y, 'stop', 0)") + record("second", 2));
  const Output output = shell(command(mpirun(4), "--json --timeout 2"));
  ASSERT_EQ(rows(output).size(), 2U) << output.error;
  EXPECT_TRUE(rows(output)[0].starts_with("first fail hang") && rows(output)[0].ends_with(" [0]")) << output.out;
  EXPECT_EQ(rows(output)[1], "second pass");
}

TEST_F(Job, OnOneHostTheMonitorListensOnLoopback) {
  if (!has_program("ss")) GTEST_SKIP() << "ss is not installed";
  write_suite("block", 0);
  const Output output =
      during_mishap(command(mpirun(2), "--json"), "ss -Hltnp | grep pid=$process, >ports; kill $process");
  EXPECT_EQ(occurrences(folder.read("ports"), "127.0.0.1:"), 1) << folder.read("ports");
  EXPECT_TRUE(holds(output.error, "process 0 (ranks 0-3) received SIGTERM"));
}

TEST_F(Job, RunsOnWhereTheMonitorCannotConnect) {
  write_suite("nothing", 0);
  const Output output = shell(command("SHARDSIM_MONITOR_ADDRESS=nonsense " + mpirun(5), "--json"));
  EXPECT_EQ(rows(output), all_pass_);
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(occurrences(output.error, "running without the monitor: cannot listen on nonsense"), 1) << output.error;
}

TEST_F(Job, SpansTwoHosts) {
  const std::string launcher = shell_command({SHARDSIM_SOURCE_DIR "/tests/sim/suite/two_hosts.sh"}) + " " + mpirun(4);
  write_suite("nothing", 0);
  const Output clean = shell(command(launcher + " --hostfile hosts", "--json"));
  if (clean.status == 77) GTEST_SKIP() << "network namespaces cannot be made here: " << clean.error;
  EXPECT_EQ(rows(clean), all_pass_) << clean.error;
  EXPECT_FALSE(holds(clean.error, "without the monitor"));

  write_suite("stop", 2);
  expect_blamed(shell(command(launcher + " --hostfile hosts", "--json --timeout 2")), "hang", 2);
}

TEST_F(Job, PrintsAndDrawsTheSameOnAnyNumberOfProcesses) {
  std::string suite;
  for (int index = 0; index < 12; ++index) {
    suite += index == 4 ? "{broken\n" : record(fmt::format("case {}", index), 1 + index % 5);
  }
  folder.write("suite/a.jsonl", suite);
  folder.write("suite/b.yaml", wrong_relu("case wrong"));
  const std::string without_times = " | sed -E 's/[0-9.]+ ?m?s\\b//g'";
  const auto run = [&](int processes) {
    const std::string printed = shardsim("run suite --html page.html" + without_times, processes).out;
    return std::pair(printed, shell("cat page.html" + without_times).out);
  };
  const auto alone = run(1);
  EXPECT_EQ(occurrences(alone.first, "pass  case"), 11);
  for (const int processes : {3, 7}) EXPECT_EQ(run(processes), alone) << processes;
}

TEST_F(Job, ARefusalInsideACollectiveReachesEveryProcess) {
  folder.write("norm.yaml", R"yaml(
name: norm
mesh: [2, 2]
tensors: {x: {shape: [4], values: [1, 2, 3, -4], placements: [S(0), S(0)]}}
program: y = redistribute(x, [_NormP(2), R])
)yaml");
  for (const int processes : {1, 4}) {
    EXPECT_EQ(rows(shardsim("run norm.yaml --json", processes)), std::vector<std::string>{"norm fail refused 1 []"});
  }
}

#ifdef __x86_64__
TEST_F(Job, HostsWithDifferentCpusHoldTheSameBits) {
  folder.write("mm.yaml", "{mesh: 2, tensors: {a: {shape: [200, 200]}}, program: 'b = mm(a, a)'}");
  const std::string run = " \"$SHARDSIM\" run mm.yaml";
  const Output output = shell(mpirun(1) + run + " : -np 1 env OPENBLAS_CORETYPE=Nehalem" + run);
  EXPECT_EQ(output.status, 0) << output.out;
  EXPECT_FALSE(holds(output.error, "round differently"));
}
#endif

TEST_F(Job, ProcessesWithDifferentFilesAreTold) {
  folder.write("a.jsonl", record("a", 2));
  folder.write("b.jsonl", record("b", 2));
  for (const auto& [other, message] : {std::pair{"b.jsonl", "different input"}, {"missing.jsonl", "on process 1"}}) {
    for (const char* verb : {"run", "check", "discover"}) {
      const Output output =
          shell(mpirun(1) + fmt::format(R"( "$SHARDSIM" {0} a.jsonl : -np 1 "$SHARDSIM" {0} {1})", verb, other));
      EXPECT_EQ(output.status, 2) << verb;
      EXPECT_EQ(occurrences(output.error, message), 1) << verb << ": " << output.error;
    }
  }
}

}  // namespace
}  // namespace shardsim
