#include "sim/report/html_page.hpp"

#include <algorithm>

#include "sim/report/html_figures.hpp"
#include "sim/report/html_timeline.hpp"
#include "sim/report/markup.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

constexpr size_t kDetailedBytes = size_t{1} << 20;
constexpr int64_t kListedScenarios = 2000;
constexpr size_t kShownLines = 300;
constexpr size_t kDrawnTensors = 12;
constexpr size_t kListedInLine = 8;
constexpr int64_t kOpenFailures = 5;

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>shardsim report</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #68707a; --fail: #c62828; --pass: #26793a; --known: #946200 }
@media (prefers-color-scheme: dark) { :root { --faint: #9aa4af } }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin: 0 } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem } h3 { font-size: 1rem; margin: 1.2rem 0 .4rem }
code, pre { font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere }
small, th { color: var(--faint); font-size: 12px; font-weight: normal }
.totals { white-space: pre-line; margin: .3rem 0 .8rem }
.bar { display: flex; gap: 2px; height: 12px } .bar span { min-width: 6px; border-radius: 3px }
.fail, .invalid { background: var(--fail) } .pass { background: var(--pass) } .known, .untested { background: var(--known) }
.status { flex: 0 0 4rem; border-radius: 4px; color: #fff; font-size: 12px; text-align: center }
.head { display: flex; flex-wrap: wrap; gap: 0 .7rem; align-items: baseline; padding: .35rem 0; border-top: 1px solid var(--line) }
.name { flex: 1 1 12rem; overflow-wrap: anywhere }
summary.head { cursor: pointer } summary.head:hover { background: #8881 }
.head::before { content: ""; width: .6rem } summary.head::before { content: "\25B8" } [open] > summary.head::before { content: "\25BE" }
.body { padding: 0 0 1.2rem 1.3rem; overflow-x: auto }
pre { margin: .5rem 0; padding: .6rem .8rem; background: #8881; border-left: 3px solid var(--fail) }
table { border-collapse: collapse } th, td { padding: .15rem .5rem } .n { text-align: right; white-space: nowrap }
.lines { width: 100%; table-layout: fixed } .lines th:first-child { width: 1.8rem } .lines th, .list th { text-align: left } .lines td, .list td { border-top: 1px solid var(--line); vertical-align: top }
.failing { background: #c6282822; outline: none } .passing > summary { cursor: pointer; color: var(--faint); font-size: 13px }
.list td { overflow-wrap: anywhere } .passed pre { border-color: var(--pass) }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2.2rem; align-items: flex-start }
figure { margin: 0; max-width: 100%; overflow-x: auto } figcaption { margin-bottom: .2rem }
.layout td, .traffic td, .elements td { border: 2px solid Canvas; text-align: center; white-space: nowrap; font-size: 12px }
.layout td { min-width: 2.6rem; height: 1.7rem } .traffic th, .elements th { white-space: nowrap }
.traffic td { background: #8881; padding: .2rem .3rem } .traffic td[style] { background: rgb(40 120 220 / calc(.12 + .5 * var(--heat))) }
.elements td { min-width: 16px; padding: 0; line-height: 16px; border-width: 1px } .elements th { padding: 0 .4rem; line-height: 16px }
.timeline td { border: 2px solid Canvas; border-radius: 6px; font-size: 12px; max-width: 15rem; overflow-wrap: anywhere } .timeline th, .timeline .awaited { white-space: nowrap; text-align: left }
.timeline .idle { background: linear-gradient(var(--line), var(--line)) center / 100% 1px no-repeat }
.timeline .waiting { background: #c6282833 } .timeline .ended { background: #8882 } .awaited { color: var(--fail) }
.tree ul { list-style: none; margin: 0 0 0 .3rem; padding-left: 1.1rem; border-left: 1px solid var(--line) } .tree > ul { margin: 0; padding: 0; border: 0 }
.tree summary { cursor: pointer } .tree span { border-radius: 4px; padding: 0 .35rem; font-size: 12px }
.wrong { background: var(--fail); color: #fff }
.c0 { background: #4e9be655 } .c1 { background: #f2a93b55 } .c2 { background: #43b77a55 } .c3 { background: #a678de55 }
.c4 { background: #35c2cc55 } .c5 { background: #c9c93a55 } .c6 { background: #e680b855 } .c7 { background: #8d99a655 }
</style></head><body>
<h1>shardsim report</h1>
)";

std::string heading(const Row& row, bool known, const ScenarioResult* scenario) {
  std::vector<std::string> facts;
  if (row.status == Row::Status::invalid) {
    facts = {to_string(SourceLocation{row.file, row.line})};
  } else {
    const bool has_headline = scenario != nullptr && scenario->status == Status::fail;
    facts = {has_headline ? headline(*scenario->failure) : excerpt(row.message)};
    if (!row.unchecked.empty()) facts.push_back(fmt::format("{} unchecked", row.unchecked.size()));
    if (scenario != nullptr) facts.push_back("mesh " + to_string(scenario->mesh));
    facts.push_back(fmt::format("{:.1f} ms", row.seconds * 1e3));
  }
  std::erase(facts, "");
  return fmt::format(R"(<span class="status {0}">{0}</span><span class=name>{1}</span><small>{2}</small>)",
                     known ? "known" : to_string(row.status), escape_markup(row.name),
                     escape_markup(joined(facts, " \u00B7 ")));
}

/// One item a line, cut short.
std::string item_lines(const std::vector<std::string>& items) {
  std::string html;
  for (size_t i = 0; i < std::min(items.size(), kListedInLine); ++i)
    html += fmt::format("<div><code>{}</code></div>", escape_markup(items[i]));
  if (items.size() > kListedInLine) html += fmt::format("<small>and {} more</small>", items.size() - kListedInLine);
  return html;
}

std::string line_row(const LineTrace& line, std::string_view attributes) {
  std::vector<std::string> results;
  for (const auto& [name, spec] : line.results) results.push_back(fmt::format("{}: {}", name, to_string(spec)));
  std::vector<std::string> collectives;
  for (const Plan& plan : line.plans) {
    for (const PlanStep& step : plan.steps) {
      if (step.cost.traffic == 0) continue;
      collectives.push_back(fmt::format("{}: {} \u2192 {}, {}", describe(step, plan.source.mesh), to_string(step.from),
                                        to_string(step.to), format_bytes(step.cost.traffic)));
    }
  }
  return fmt::format("<tr{}><td class=n><small>{}</small><td><code>{}</code><td>{}<td>{}\n", attributes, line.number,
                     line.number == 0 ? "<small>inputs</small>" : escape_markup(line.text), item_lines(results),
                     item_lines(collectives));
}

std::string lines_table(const std::string& rows) {
  return "<table class=lines><tr><th><th>Line<th>Results<th>Collectives\n" + rows + "</table>";
}

/// A run ends at its failure, so the lines before that one passed, and are folded. `focus` opens the page on it.
std::string program_lines(const ScenarioResult& result, bool focus) {
  const std::vector<LineTrace>& lines = result.lines;
  if (lines.empty()) return "";
  const bool ends_in_failure = result.failure && result.failure->line == lines.back().number &&
                               (lines.back().number > 0 || result.failure->kind != FailureKind::expectation);
  const size_t passing = lines.size() - (ends_in_failure ? 1 : 0);
  const size_t shown = std::min(passing, kShownLines);
  const size_t first = result.failure ? passing - shown : 0;
  std::string rows;
  for (size_t i = first; i < first + shown; ++i) rows += line_row(lines[i], "");
  std::string html = lines_table(rows);
  if (shown < passing)
    html += fmt::format("<small>The {} {} of {} lines.</small>", first > 0 ? "last" : "first", shown, passing);
  if (!result.failure) return html;

  const std::string folded =
      passing > 1 ? fmt::format("The inputs, and {} that passed", counted(static_cast<int64_t>(passing) - 1, "line"))
                  : "The inputs";
  html = passing == 0 ? "" : fmt::format("<details class=passing><summary>{}</summary>{}</details>", folded, html);
  const char* attributes = focus ? " class=failing tabindex=-1 autofocus" : " class=failing";
  if (ends_in_failure) return html + lines_table(line_row(lines.back(), attributes));
  // Ranks that disagree never finish their line, which so leaves no trace.
  if (result.failing_text.empty()) return html;
  return html + lines_table(line_row({result.failure->line, result.failing_text, {}, {}}, attributes));
}

/// Tensors that lie alike share a figure.
std::string layout_figures(const ScenarioResult& result) {
  constexpr size_t kNamesLength = 24;
  std::vector<std::pair<std::string, TensorSpec>> drawn;
  bool more = false;
  for (const LineTrace& line : result.lines) {
    for (const auto& tensor : line.results) {
      const auto alike =
          std::find_if(drawn.begin(), drawn.end(), [&](const auto& other) { return other.second == tensor.second; });
      if (alike != drawn.end()) {
        if (alike->first.size() < kNamesLength && alike->first != tensor.first) alike->first += ", " + tensor.first;
      } else if (drawn.size() < kDrawnTensors) {
        drawn.push_back(tensor);
      } else {
        more = true;
      }
    }
  }
  std::string html;
  for (const auto& [names, spec] : drawn) html += layout_figure(names, spec);
  if (more) html += fmt::format("<small>Only the first {} layouts are drawn.</small>", kDrawnTensors);
  return html;
}

std::string titled_figures(std::string_view title, const std::string& figures) {
  return figures.empty() ? "" : fmt::format("<h3>{}</h3><div class=figures>{}</div>", title, figures);
}

std::string details(const Row& row) {
  std::string html;
  if (!row.details.empty() || (row.status != Row::Status::pass && !row.message.empty()))
    html = fmt::format("<pre>{}</pre>", escape_markup(row.details.empty() ? row.message : row.details));
  if (row.details.empty())
    html += fmt::format("<small>{}</small>", escape_markup(to_string(SourceLocation{row.file, row.line})));
  std::vector<std::vector<std::string>> unchecked = {{"What", "Why"}};
  for (const auto& [subject, reason] : row.unchecked) unchecked.push_back({subject, reason});
  return html + html_table("Not checked", unchecked);
}

std::string pictures(const ScenarioResult& result, bool focus) {
  std::string html = program_lines(result, focus);
  if (result.failure) html += titled_figures("Timeline of the ranks", timeline_figure(result.failure->timeline));
  if (result.failure && result.failure->wrong) {
    const WrongElements& wrong = *result.failure->wrong;
    const bool of_replicas = result.failure->kind == FailureKind::replica_mismatch;
    html += titled_figures(of_replicas ? "Elements on which replicas differ" : "Wrong elements",
                           wrong_elements_figure(wrong) + layout_figure("Held by", wrong.spec));
  }
  std::vector<const Plan*> plans;
  for (const LineTrace& line : result.lines) {
    for (const Plan& plan : line.plans) plans.push_back(&plan);
  }
  return html + titled_figures("Which ranks hold which part", layout_figures(result)) +
         titled_figures("Traffic",
                        explicit_calls_figure(result.lines) + traffic_figures(plans, result.mesh.world_size()));
}

}  // namespace

void HtmlPage::add(const ScenarioResult& result, bool known, const std::string& repeat_command) {
  add_row(row_of(result, repeat_command), known, &result, "");
}

void HtmlPage::add_row(const Row& row, bool known, const ScenarioResult* scenario, const std::string& more) {
  const bool passed = row.status == Row::Status::pass;
  Group& group = passed && row.unchecked.empty()                 ? passed_
                 : passed || row.status == Row::Status::untested ? unchecked_
                 : known                                         ? known_
                                                                 : failed_;
  ++group.count;
  if (group.count > kListedScenarios) {
    ++group.left_out;
  } else if (group.html.size() > kDetailedBytes) {
    ++group.summarised;
    group.html += fmt::format("<div class=head>{}</div>\n", heading(row, known, scenario));
  } else {
    const bool open = &group == &failed_ && group.count <= kOpenFailures;
    group.html +=
        fmt::format("<details{}><summary class=head>{}</summary><div class=\"body{}\">{}{}{}</div></details>\n",
                    open ? " open" : "", heading(row, known, scenario), passed ? " passed" : "", details(row),
                    scenario != nullptr ? pictures(*scenario, open && group.count == 1) : "", more);
  }
}

std::string HtmlPage::render(const Group& group, std::string_view title) {
  if (group.count == 0) return "";
  std::string html = fmt::format("<h2>{} ({})</h2>\n", title, group.count);
  if (group.summarised + group.left_out > 0) {
    html += fmt::format(
        "<p><small>To keep this page small, {} have no details and {} are not listed. Use --filter to see one in "
        "full.</small></p>",
        group.summarised, group.left_out);
  }
  return html + group.html;
}

std::string HtmlPage::render(const std::string& summary) const {
  const auto share = [](const Group& group, const char* status) {
    return group.count == 0 ? "" : fmt::format("<span class={} style=\"flex:{}\"></span>", status, group.count);
  };
  return fmt::format(
      "{}<p class=totals>{}</p><div class=bar>{}</div>\n{}</body></html>\n", kHead, escape_markup(summary),
      share(failed_, "fail") + share(known_, "known") + share(unchecked_, "untested") + share(passed_, "pass"),
      render(failed_, "Failed or invalid") + render(known_, "Known from the baseline") +
          render(unchecked_, "Not wholly checked") + render(passed_, "Passed"));
}

}  // namespace shardsim
