#include "sim/report/report.hpp"
#include "sim/report/files.hpp"
#include "sim/report/html_figures.hpp"
#include "sim/report/html_page.hpp"
#include "sim/report/ledger.hpp"
#include "sim/report/markup.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "sim/runtime/wire.hpp"
#include "tests/scratch_folder.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

Row passing(const std::string& name) { return {.name = name, .file = "suite/a.yaml"}; }

Row failing(const std::string& name, std::vector<std::string> findings) {
  return {.name = name,
          .file = "suite/a.yaml",
          .line = 3,
          .status = Row::Status::fail,
          .findings = std::move(findings),
          .message = "why"};
}

Ledger::Closing close_with(const std::vector<Row>& rows, const LedgerFiles& files = {}) {
  Ledger ledger("run", "scenario", files);
  for (const Row& row : rows) ledger.add(row);
  return ledger.close();
}

TEST(Ledger, PassesOnlyWhatWasChecked) {
  const Row untested{.name = "u", .status = Row::Status::untested};
  const Row invalid{.name = "i", .status = Row::Status::invalid};
  EXPECT_EQ(close_with({passing("a")}).exit_status, kExitPassed);
  EXPECT_EQ(close_with({passing("a"), failing("b", {})}).exit_status, kExitFailed);
  EXPECT_EQ(close_with({untested}).exit_status, kExitFailed);
  EXPECT_EQ(close_with({failing("b", {}), invalid}).exit_status, kExitBadInput);
  EXPECT_EQ(close_with({}).exit_status, kExitBadInput);
  EXPECT_EQ(close_with({passing("a"), untested}).summary, "2 scenarios: 1 passed, 1 untested\n");
}

TEST(Ledger, ABaselineExcusesOnlyWhatItLists) {
  const ScratchFolder folder;
  const LedgerFiles with{.baseline = folder.path("known.json")};
  close_with({failing("a", {"x", "y"}), failing("b\"\n", {"z"})}, {.write_baseline = with.baseline});

  Row moved = failing("a", {"y", "x"});
  moved.file = "/elsewhere/a.yaml";
  EXPECT_EQ(close_with({moved, failing("b\"\n", {"z"})}, with).exit_status, kExitPassed);
  moved.file = "suite/other.yaml";
  EXPECT_EQ(close_with({moved}, with).exit_status, kExitFailed);

  const Ledger::Closing changed = close_with({failing("a", {"x", "w"})}, with);
  EXPECT_EQ(changed.exit_status, kExitFailed);
  EXPECT_EQ(
      changed.summary,
      "new: a: w\ngone: a: y\nnot checked in this run: 1 finding of the baseline\n1 scenario: 0 passed, 1 failed\n");
}

TEST(Ledger, RejectsABadBaselineBeforeTheRun) {
  const ScratchFolder folder;
  for (const char* text :
       {"", "{}", R"({"shardsim_baseline": 2, "findings": []})", R"({"shardsim_baseline": 1, "findings": [1]})"}) {
    EXPECT_THROW(Ledger("run", "scenario", {.baseline = folder.write("known.json", text)}), InvalidInput) << text;
  }
  EXPECT_THROW(Ledger("run", "scenario", {.baseline = folder.path("missing.json")}), InvalidInput);
}

TEST(Ledger, JunitCountsNoSkipAsAPass) {
  const ScratchFolder folder;
  close_with({failing("old", {"x"})}, {.write_baseline = folder.path("known.json")});
  close_with({passing("<a> & \"b\""),
              failing("old", {"x"}),
              failing("new", {"x"}),
              {.name = "u", .status = Row::Status::untested},
              {.name = "i", .status = Row::Status::invalid}},
             {.junit = folder.path("out/report.xml"), .baseline = folder.path("known.json")});
  const std::string xml = folder.read("out/report.xml");
  EXPECT_TRUE(holds(xml, R"(tests="5" failures="1" errors="1" skipped="2")"));
  EXPECT_TRUE(holds(xml, R"(name="&lt;a&gt; &amp; &quot;b&quot;")"));
  EXPECT_TRUE(holds(xml, R"(<skipped message="in the baseline: why">)"));
  EXPECT_EQ(occurrences(xml, "<failure "), 1);

  close_with({}, {.junit = folder.path("empty.xml")});
  EXPECT_TRUE(holds(folder.read("empty.xml"), R"(errors="1")"));
}

TEST(Ledger, JunitNamesAreUnique) {
  const ScratchFolder folder;
  close_with({failing("a", {"x"}), passing("a (2)"), passing("a"), passing("a")}, {.junit = folder.path("report.xml")});
  for (const std::string name : {"a", "a (2)", "a (3)", "a (4)"})
    EXPECT_EQ(occurrences(folder.read("report.xml"), "<testcase name=\"" + name + '"'), 1) << name;
}

/// Reports on a scenario that passes but leaves a rule unchecked, and gives the exit status.
int report_unchecked(ReportOptions options, std::string& printed) {
  options.out = [&](std::string_view text) { printed += text; };
  options.error = [](std::string_view) {};
  Report report(std::move(options));
  report.add(ScenarioResult{.name = "n", .unchecked = {{"S(2) -> S(2)", "no <line> used it"}}});
  return report.finish();
}

TEST(Report, SaysEverywhereWhatWasNotChecked) {
  const ScratchFolder folder;
  std::string printed;
  EXPECT_EQ(report_unchecked({.files = {folder.path("a.xml")}, .html = folder.path("a.html")}, printed), kExitPassed);
  EXPECT_TRUE(holds(printed, "pass  n  (no traffic)\n      unchecked  S(2) -> S(2): no <line> used it\n"));
  EXPECT_TRUE(holds(printed, "1 passed; 1 part unchecked in 1 scenario"));
  EXPECT_TRUE(holds(folder.read("a.xml"), "<system-out>unchecked: S(2) -&gt; S(2): no &lt;line&gt; used it"));
  EXPECT_TRUE(holds(folder.read("a.html"), "Not wholly checked (1)"));
  EXPECT_TRUE(holds(folder.read("a.html"), "<td>S(2) -&gt; S(2)<td>no &lt;line&gt; used it"));
}

TEST(Report, FailsWhatWasNotCheckedOnRequestUnlessTheBaselineHasIt) {
  const ScratchFolder folder;
  const std::string baseline = folder.path("known.json");
  std::string printed;
  EXPECT_EQ(report_unchecked({.json = true, .files = {.write_baseline = baseline}, .fail_unchecked = true}, printed),
            kExitFailed);
  const Node row = parse_json(printed);
  EXPECT_EQ(row.require("status", "").text(""), "fail");
  EXPECT_EQ(to_json(row.require("unchecked", "")),
            R"json([{"subject": "S(2) -> S(2)", "reason": "no <line> used it"}])json");
  EXPECT_EQ(report_unchecked({.files = {.baseline = baseline}, .fail_unchecked = true}, printed), kExitPassed);
}

TEST(Report, TakesACommandThatItDoesNotKnow) {
  const ScratchFolder folder;
  std::string printed;
  Report report({.json = true,
                 .files = {folder.path("a.xml")},
                 .html = folder.path("a.html"),
                 .name = "fold",
                 .noun = "sheet",
                 .out = [&](std::string_view text) { printed += text; }});
  WireWriter sent;
  pack_outcome(sent, timed_outcome("a4", {"sheets.yaml", 3}, [](Outcome& outcome, Node& json) {
                 outcome.row.status = Row::Status::fail;
                 outcome.row.message = "too thick";
                 outcome.html = html_table("Folds", {{"Count"}, {"<8"}});
                 json.set("status", "torn").set("folds", 7);
               }));
  const Bytes message = sent.take();
  WireReader received(message);
  report.add(unpack_outcome(received));
  EXPECT_EQ(report.finish(), kExitFailed);
  EXPECT_TRUE(printed.starts_with(R"({"name": "a4", "status": "torn", "folds": 7, "unchecked": [], "seconds": )"));
  EXPECT_TRUE(holds(folder.read("a.xml"), R"(<failure message="too thick">)"));
  EXPECT_TRUE(holds(folder.read("a.html"), "1 sheet: 0 passed, 1 failed"));
  EXPECT_TRUE(holds(folder.read("a.html"), "<td>&lt;8"));
}

TEST(Files, AreReplacedWholeAndThroughLinks) {
  const ScratchFolder folder;
  const std::string path = folder.write("report", "old");
  std::filesystem::create_symlink(path, folder.path("link"));
  std::ifstream opened_before(path);
  write_file_atomically(folder.path("link"), "new");
  EXPECT_EQ(folder.read("report"), "new");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(opened_before), {}), "old");

  EXPECT_THROW(check_writable(folder.root()), InvalidInput);
  EXPECT_THROW(write_file_atomically(path + "/below", "text"), InvalidInput);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.root()), {}), 2);
}

TEST(Escaping, KeepsTextText) {
  EXPECT_EQ(escape_markup("<é&'\U0001F600>"), "&lt;é&amp;&#39;\U0001F600&gt;");
  EXPECT_EQ(escape_markup("\x01|\xFF|\xC0\xBC|\xEF\xBF\xBF|\xE2\x82"),
            "\uFFFD|\uFFFD|\uFFFD\uFFFD|\uFFFD\uFFFD\uFFFD|\uFFFD\uFFFD");
  EXPECT_EQ(printable("a\n\033[2Jé"), "a\\n\\x1b[2Jé");
  EXPECT_EQ(printable("\u009b2J\x9b\u00DB"), "\\u009b2J\\x9b\u00DB");
  EXPECT_EQ(shell_command({"\u009b"}), R"($'\302\233')");
  EXPECT_EQ(shell_command({"a/b.yaml", "", "it's $x", "a\n'"}), R"(a/b.yaml '' 'it'\''s $x' $'a\012\047')");
}

TEST(ResultText, JsonHasTheFixedKeys) {
  ScenarioResult result;
  result.name = "n";
  result.status = Status::fail;
  result.failure = Failure{FailureKind::hang, 2, {1, 3}, "why"};
  result.traffic = 64;
  result.collectives = 1;
  EXPECT_EQ(to_json(result),
            R"({"name": "n", "status": "fail", "failure": {"kind": "hang", "line": 2, "ranks": [1, 3], )"
            R"("message": "why"}, "traffic": 64, "collectives": 1, "seconds": 0.0, "unchecked": []})");
}

TensorSpec spec_of(const Shape& shape, const std::vector<int>& mesh, std::string_view placements) {
  return {Tensor::meta(shape, DType::float32), Mesh::of(mesh), parse_placements(placements)};
}

TEST(Figures, ShowWhoHoldsWhat) {
  const std::string uneven = layout_figure("x", spec_of({5, 4}, {2, 2}, "R, S(0)"));
  EXPECT_TRUE(holds(uneven, "<th>0:3<td class=c0>0, 2<tr><th>3:5<td class=c3>1, 3"));
  const std::string strided = layout_figure("x", spec_of({8}, {2}, "_S(0, 2)"));
  EXPECT_TRUE(
      holds(strided, "<th>0:2<th>2:4<th>4:6<th>6:8<tr><th><td class=c0>0<td class=c1>1<td class=c0>0<td class=c1>1"));
}

TEST(Figures, MarkExactlyTheWrongElements) {
  const std::string figure = wrong_elements_figure({spec_of({2, 3}, {2}, "S(0)"), 2, {1, 5}});
  EXPECT_EQ(occurrences(figure, "class=wrong"), 2);
  EXPECT_TRUE(holds(figure, "title=\"[0, 1]\""));
  EXPECT_TRUE(holds(figure, "title=\"[1, 2]\""));
  EXPECT_EQ(occurrences(wrong_elements_figure({spec_of({}, {2}, "R"), 1, {0}}), "class=wrong"), 1);
}

TEST(Figures, ShowWhoSendsToWhom) {
  const Plan gather = plan_redistribution(spec_of({3}, {2}, "S(0)"), {Placement::replicate()});
  EXPECT_TRUE(holds(traffic_figures({&gather}, 2),
                    R"(<th>0<td><td style="--heat:1.00">8 B<tr><th>1<td style="--heat:0.50">4 B<td>)"));
}

TEST(Figures, StaySmallOnLargeMeshes) {
  const TensorSpec spec = spec_of({1 << 20, 1 << 20}, {128, 128}, "S(0), S(1)");
  const Plan gather = plan_redistribution(spec, replicated(spec.mesh));
  EXPECT_TRUE(holds(layout_figure("x", spec), ">16383</table>"));
  EXPECT_LT(
      (layout_figure("x", spec) + wrong_elements_figure({spec, 1, {5}}) + traffic_figures({&gather}, 16384)).size(),
      30000U);
}

TEST(HtmlPage, SummarisesALargeSuiteButKeepsItsFailures) {
  HtmlPage page;
  ScenarioResult result;
  result.lines = {{1, "y = f(x)", {{"y", spec_of({8, 8}, {4, 4}, "S(0), S(1)")}}, {}}};
  for (int i = 0; i < 5000; ++i) page.add(result, false, "");
  result.status = Status::fail;
  result.failure = Failure{.message = "the last one"};
  page.add(result, false, "");
  const std::string html = page.render("");
  EXPECT_LT(html.size(), 2U << 20);
  EXPECT_LT(html.find("the last one"), html.find("Passed (5000)"));
  EXPECT_NE(html.find("3000 are not listed"), std::string::npos);
}

}  // namespace
}  // namespace shardsim
