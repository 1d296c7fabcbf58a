#include "sim/report/html_timeline.hpp"

#include <algorithm>
#include <set>

#include "sim/report/markup.hpp"

namespace shardsim {
namespace {

constexpr size_t kColumns = 5;
/// The style sheet has classes c0 to c7.
constexpr int64_t kColors = 8;

std::string place_of(const TimelineCall& call) {
  if (call.line == 0) return "";
  const std::string file = call.file.substr(call.file.find_last_of('/') + 1);
  return fmt::format("<br><small>{}{}</small>", file.empty() ? "line " : escape_markup(file) + ":", call.line);
}

/// The ranks along a chain of waits from the first one back to it; none if there is no such chain.
std::vector<int> cycle_of(const std::vector<RankTimeline>& ranks) {
  std::vector<int> cycle;
  for (const RankTimeline& row : ranks) {
    if (!cycle.empty()) {
      const std::vector<int>& awaited = ranks[cycle.size() - 1].waits_for;
      if (std::count(awaited.begin(), awaited.end(), row.rank) == 0) break;
    }
    cycle.push_back(row.rank);
    if (std::count(row.waits_for.begin(), row.waits_for.end(), cycle[0]) > 0) return cycle;
  }
  return {};
}

std::string caption_of(const std::vector<RankTimeline>& ranks) {
  std::string chain;
  for (const int rank : cycle_of(ranks)) chain += fmt::format("rank {} &rarr; ", rank);
  return chain.empty() ? "Where the ranks part"
                       : fmt::format("Each waits for the next: {}rank {}", chain, ranks[0].rank);
}

std::string row_of(const RankTimeline& row, const std::set<int64_t>& steps) {
  std::string html = fmt::format("<tr><th>rank {}", row.rank);
  for (const int64_t step : steps) {
    std::string calls;
    for (const TimelineCall& call : row.calls) {
      if (call.step == step) calls += fmt::format("<div>{}{}</div>", escape_markup(call.text), place_of(call));
    }
    html += calls.empty() ? "<td class=idle>" : fmt::format("<td class=c{}>{}", step % kColors, calls);
  }
  const bool waits = !row.calls.empty() && row.calls.back().step == 0;
  html += fmt::format("<td class={}>{}{}", waits ? "waiting" : "ended", escape_markup(row.activity),
                      waits ? place_of(row.calls.back()) : "");
  return html + fmt::format("<td class=awaited>{}\n",
                            row.waits_for.empty() ? "" : "&rarr; waits for " + describe_ranks(row.waits_for));
}

}  // namespace

std::string timeline_figure(const std::vector<RankTimeline>& ranks) {
  if (ranks.empty()) return "";
  std::set<int64_t> steps;
  for (const RankTimeline& row : ranks) {
    for (const TimelineCall& call : row.calls) steps.insert(call.step);
  }
  steps.erase(0);
  while (steps.size() > kColumns) steps.erase(steps.begin());

  std::string rows = steps.empty() ? "<tr><th>" : fmt::format("<tr><th><th colspan={}>last calls", steps.size());
  rows += "<th>in the end<th>\n";
  for (const RankTimeline& row : ranks) rows += row_of(row, steps);
  return fmt::format("<figure><figcaption>{}</figcaption><table class=timeline>{}</table></figure>\n",
                     caption_of(ranks), rows);
}

}  // namespace shardsim
