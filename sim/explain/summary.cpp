#include "sim/explain/summary.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

using Share = TrafficSummary::Share;

class Tally {
 public:
  void add(const std::string& label, const Cost& cost) {
    const auto [position, is_new] = positions_.try_emplace(label, shares_.size());
    if (is_new) shares_.push_back({label, {}});
    shares_[position->second].cost += cost;
  }

  std::vector<Share> costliest_first() && {
    std::stable_sort(shares_.begin(), shares_.end(), [](const Share& a, const Share& b) {
      return std::tie(a.cost.seconds, a.cost.traffic) > std::tie(b.cost.seconds, b.cost.traffic);
    });
    return std::move(shares_);
  }

 private:
  std::unordered_map<std::string, size_t> positions_;
  std::vector<Share> shares_;
};

std::string axis_names(const PlanStep& step, const Mesh& mesh) {
  std::vector<std::string> names;
  names.reserve(step.axes.size());
  for (const int axis : step.axes) names.push_back(mesh.axes()[static_cast<size_t>(axis)].name);
  return joined(names, " and ");
}

}  // namespace

std::string source_of(const LineExplanation& line) {
  constexpr std::string_view kDigits = "0123456789";
  const std::string_view text = split_lines(line.text).front();
  const size_t comment = text.find('#');
  for (size_t colon = text.find(':', comment); colon != std::string_view::npos; colon = text.find(':', colon + 1)) {
    const size_t end = std::min(text.find_first_not_of(kDigits, colon + 1), text.size());
    if (end > colon + 1) return std::string(trimmed(text.substr(comment + 1, end - comment - 1)));
  }
  return fmt::format("line {}: {}", line.number, excerpt(text));
}

TrafficSummary summarize(const Explanation& explanation) {
  Tally axes;
  Tally collectives;
  Tally sources;
  for (const LineExplanation& line : explanation.lines) {
    if (line.cost.traffic > 0) sources.add(source_of(line), line.cost);
    for (const ExplicitCall& call : line.explicit_calls) {
      if (call.cost.traffic == 0) continue;
      axes.add(call.group, call.cost);
      collectives.add(describe(call), call.cost);
    }
    for (const MoveExplanation& move : line.moves) {
      for (const PlanStep& step : move.plan->steps) {
        if (step.cost.traffic == 0) continue;
        axes.add(axis_names(step, move.plan->source.mesh), step.cost);
        collectives.add(describe(step, move.plan->source.mesh), step.cost);
      }
    }
  }
  return {std::move(axes).costliest_first(), std::move(collectives).costliest_first(),
          std::move(sources).costliest_first()};
}

}  // namespace shardsim
