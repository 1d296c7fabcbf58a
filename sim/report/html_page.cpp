#include "sim/report/html_page.hpp"

#include <algorithm>

#include "sim/report/html_figures.hpp"
#include "sim/report/markup.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"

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
.fail, .invalid { background: var(--fail) } .pass { background: var(--pass) } .known { background: var(--known) }
.status { flex: 0 0 4rem; border-radius: 4px; color: #fff; font-size: 12px; text-align: center }
.head { display: flex; flex-wrap: wrap; gap: 0 .7rem; align-items: baseline; padding: .35rem 0; border-top: 1px solid var(--line) }
.name { flex: 1 1 12rem; overflow-wrap: anywhere }
summary.head { cursor: pointer } summary.head:hover { background: #8881 }
.head::before { content: ""; width: .6rem } summary.head::before { content: "\25B8" } [open] > summary.head::before { content: "\25BE" }
.body { padding: 0 0 1.2rem 1.3rem; overflow-x: auto }
pre { margin: .5rem 0; padding: .6rem .8rem; background: #8881; border-left: 3px solid var(--fail) }
table { border-collapse: collapse } th, td { padding: .15rem .5rem } .n { text-align: right; white-space: nowrap }
.lines { width: 100% } .lines th { text-align: left } .lines td, .list td { border-top: 1px solid var(--line); vertical-align: top }
.failing { background: #c6282822 }
.figures { display: flex; flex-wrap: wrap; gap: 1rem 2.2rem; align-items: flex-start }
figure { margin: 0; max-width: 100%; overflow-x: auto } figcaption { margin-bottom: .2rem }
.layout td, .traffic td, .elements td { border: 2px solid Canvas; text-align: center; white-space: nowrap; font-size: 12px }
.layout td { min-width: 2.6rem; height: 1.7rem } .traffic th, .elements th { white-space: nowrap }
.traffic td { background: #8881; padding: .2rem .3rem } .traffic td[style] { background: rgb(40 120 220 / calc(.12 + .5 * var(--heat))) }
.elements td { min-width: 16px; padding: 0; line-height: 16px; border-width: 1px } .elements th { padding: 0 .4rem; line-height: 16px }
.wrong { background: var(--fail); color: #fff }
.c0 { background: #4e9be655 } .c1 { background: #f2a93b55 } .c2 { background: #43b77a55 } .c3 { background: #a678de55 }
.c4 { background: #35c2cc55 } .c5 { background: #c9c93a55 } .c6 { background: #e680b855 } .c7 { background: #8d99a655 }
</style></head><body>
<h1>shardsim report</h1>
)";

std::string heading(const ScenarioResult& result, bool known) {
  const bool invalid = result.status == Status::invalid;
  const char* status = invalid ? "invalid" : known ? "known" : result.status == Status::fail ? "fail" : "pass";
  std::string facts = to_string(location_of(result));
  if (!invalid) {
    facts = fmt::format("{}{} \u00B7 mesh {} \u00B7 {:.1f} ms",
                        result.failure && result.status == Status::pass ? "as expected, " : "",
                        result.failure ? headline(*result.failure) : traffic_text(result), to_string(result.mesh),
                        result.seconds * 1e3);
  }
  return fmt::format(R"(<span class="status {0}">{0}</span><span class=name>{1}</span><small>{2}</small>)", status,
                     escape_markup(result.name), escape_markup(facts));
}

/// One item a line, cut short.
std::string item_lines(const std::vector<std::string>& items) {
  std::string html;
  for (size_t i = 0; i < std::min(items.size(), kListedInLine); ++i)
    html += fmt::format("<div><code>{}</code></div>", escape_markup(items[i]));
  if (items.size() > kListedInLine) html += fmt::format("<small>and {} more</small>", items.size() - kListedInLine);
  return html;
}

std::string line_row(const LineTrace& line, bool failing) {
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
  return fmt::format("<tr{}><td class=n><small>{}</small><td><code>{}</code><td>{}<td>{}\n",
                     failing ? " class=failing" : "", line.number,
                     line.number == 0 ? "<small>inputs</small>" : escape_markup(line.text), item_lines(results),
                     item_lines(collectives));
}

/// A run ends at its failure, so a long program that failed shows its last lines.
std::string lines_table(const ScenarioResult& result) {
  if (result.lines.empty()) return "";
  const size_t shown = std::min(result.lines.size(), kShownLines);
  const size_t first = result.failure ? result.lines.size() - shown : 0;
  std::string html = "<table class=lines><tr><th><th>Line<th>Results<th>Collectives\n";
  for (size_t i = first; i < first + shown; ++i) {
    html += line_row(result.lines[i], result.failure && result.failure->line == result.lines[i].number);
  }
  html += "</table>";
  if (shown < result.lines.size())
    html +=
        fmt::format("<small>The {} {} of {} lines.</small>", first > 0 ? "last" : "first", shown, result.lines.size());
  return html;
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

std::string details(const ScenarioResult& result, const std::string& repeat_command) {
  std::string html = result.failure || result.status == Status::invalid
                         ? fmt::format("<pre>{}</pre>", escape_markup(explain_result(result, repeat_command)))
                         : fmt::format("<small>{}</small>", escape_markup(to_string(result.source)));
  html += lines_table(result);
  if (result.failure && result.failure->wrong) {
    const WrongElements& wrong = *result.failure->wrong;
    html += titled_figures("Wrong elements", wrong_elements_figure(wrong) + layout_figure("Held by", wrong.spec));
  }
  std::vector<const Plan*> plans;
  for (const LineTrace& line : result.lines) {
    for (const Plan& plan : line.plans) plans.push_back(&plan);
  }
  return html + titled_figures("Which ranks hold which part", layout_figures(result)) +
         titled_figures("Traffic", traffic_figures(plans, result.mesh.world_size()));
}

}  // namespace

void HtmlPage::add(const ScenarioResult& result, bool known, const std::string& repeat_command) {
  Group& group = result.status == Status::pass ? passed_ : known ? known_ : failed_;
  ++group.count;
  if (group.count > kListedScenarios) {
    ++group.left_out;
  } else if (group.html.size() > kDetailedBytes) {
    ++group.summarised;
    group.html += fmt::format("<div class=head>{}</div>\n", heading(result, known));
  } else {
    const bool open = &group == &failed_ && group.count <= kOpenFailures;
    group.html += fmt::format("<details{}><summary class=head>{}</summary><div class=body>{}</div></details>\n",
                              open ? " open" : "", heading(result, known), details(result, repeat_command));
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
  return fmt::format("{}<p class=totals>{}</p><div class=bar>{}{}{}</div>\n{}{}{}</body></html>\n", kHead,
                     escape_markup(summary), share(failed_, "fail"), share(known_, "known"), share(passed_, "pass"),
                     render(failed_, "Failed or invalid"), render(known_, "Known from the baseline"),
                     render(passed_, "Passed"));
}

}  // namespace shardsim
