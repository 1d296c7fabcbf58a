#include <unistd.h>

#include "tests/cli/command_fixture.hpp"

namespace shardsim {
namespace {

/// Shows the report in a frame, and replaces itself by what the browser made of it.
constexpr const char* kProbe = R"html(<!doctype html><meta charset="utf-8"><body><script>
function probe(frame) {
  const page = frame.contentDocument;
  const all = selector => [...page.querySelectorAll(selector)];
  const shown = selector => all(selector).filter(element => element.checkVisibility());
  const facts = {
    names: all('.name').map(element => encodeURIComponent(element.textContent)),
    foreign: all('script, img, link, [src], [href]').length,
    failing: shown('.failing code').map(element => element.textContent)[0],
    lines: [all('.passing .lines').length, shown('.passing .lines').length],
    marked: shown('td.wrong').length,
    claimed: parseInt(shown('.elements')[0].parentElement.textContent),
    markColor: frame.contentWindow.getComputedStyle(all('td.wrong')[0]).backgroundColor,
    trafficBeforeClick: shown('.traffic').length,
  };
  all('summary').pop().click();
  facts.traffic = shown('.traffic td').map(cell => cell.textContent);
  facts.overflows = page.documentElement.scrollWidth > frame.clientWidth;
  document.body.textContent = JSON.stringify(facts);
}
</script><iframe src="report.html" width="420" height="800" onload="probe(this)"></iframe>)html";

using Html = CommandFixture;

TEST_F(Html, ABrowserShowsNamesAsTextAndMarksTheWrongElements) {
  if (!has_program("chromium")) GTEST_SKIP() << "chromium is not installed";
  folder.write("a.yaml", kGather + ("---\n" + wrong_relu("<img src=x> &amp; \"é\" </details>")));
  folder.write("probe.html", kProbe);
  ASSERT_EQ(shardsim("run a.yaml --html report.html").status, 1);

  const Output browser = shell(fmt::format(
      "timeout 200 chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
      "--disable-component-update --disable-sync --user-data-dir=profile --allow-file-access-from-files {} "
      "--dump-dom \"file://$PWD/probe.html\"",
      geteuid() == 0 ? "--no-sandbox" : ""));
  const size_t start = browser.out.find("<body>{");
  ASSERT_NE(start, std::string::npos) << browser.out << browser.error;
  const Node facts = parse_json(browser.out.substr(start + 6, browser.out.rfind('}') - start - 5));
  const auto fact = [&](const char* key) { return to_json(facts.require(key, "the probe")); };

  EXPECT_EQ(fact("names"), R"(["%3Cimg%20src%3Dx%3E%20%26amp%3B%20%22%C3%A9%22%20%3C%2Fdetails%3E", "gather"])");
  EXPECT_EQ(fact("foreign"), "0");
  EXPECT_EQ(fact("failing"), "\"z = relu(y)\"");
  EXPECT_EQ(fact("lines"), "[1, 0]");
  EXPECT_NE(fact("marked"), "0");
  EXPECT_EQ(fact("marked"), fact("claimed"));
  EXPECT_EQ(fact("markColor"), "\"rgb(198, 40, 40)\"");
  EXPECT_EQ(fact("trafficBeforeClick"), "0");
  EXPECT_EQ(fact("traffic"), R"(["", "8 B", "8 B", ""])");
  EXPECT_EQ(fact("overflows"), "false");
}

TEST_F(Html, MarksWhereReplicasDiffer) {
  folder.write("a.yaml", "mesh: 2\ntensors: {x: {shape: [3], locals: [[1, 2, 3], [1, 5, 3]]}}\nprogram: neg(x)\n");
  ASSERT_EQ(shardsim("run a.yaml --html report.html").status, 1);
  const std::string page = folder.read("report.html");
  EXPECT_EQ(occurrences(page, "class=wrong"), 1);
  EXPECT_TRUE(holds(page, "class=wrong title=\"[1]\""));
  EXPECT_EQ(occurrences(page, "autofocus"), 1);
}

}  // namespace
}  // namespace shardsim
