#include <algorithm>
#include <unordered_set>

#include "sim/explain/drawing.hpp"
#include "sim/explain/explain.hpp"
#include "sim/explain/summary.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

constexpr size_t kMaxListedTensors = 8;
constexpr size_t kMaxListedShares = 10;
/// A longer program is led by a summary.
constexpr size_t kMaxShortProgram = 12;

/// Joins the first few of `count` items.
std::string listed(size_t count, FunctionRef<std::string(size_t)> item) {
  std::string text;
  for (size_t i = 0; i < std::min(count, kMaxListedTensors); ++i) text += (i > 0 ? ", " : "") + item(i);
  return count > kMaxListedTensors ? fmt::format("{} and {} more", text, count - kMaxListedTensors) : text;
}

std::string traffic_and_time(const Cost& cost) {
  return format_bytes(cost.traffic) + (cost.seconds > 0 ? ", " + time_text(cost.seconds) : "");
}

std::string strategy_text(const Decision& decision) {
  const std::string inputs = listed(decision.inputs.size(), [&](size_t i) { return to_string(decision.inputs[i]); });
  const std::string outputs = listed(decision.outputs.size(), [&](size_t i) {
    return decision.outputs[i].meta.defined() ? to_string(decision.outputs[i].placements) : "None";
  });
  return fmt::format("{}{}-> {}{}", inputs, inputs.empty() ? "" : " ", outputs,
                     decision.route == Decision::Route::expansion ? " by expansion" : "");
}

class Writer {
 public:
  std::string write(const Explanation& explanation) {
    add_head(explanation);
    if (explanation.lines.size() > kMaxShortProgram) {
      add_summary(explanation);
      text_ += "\n";
      add(0, "inputs");
    }
    add_tensors(explanation.inputs);
    for (const LineExplanation& line : explanation.lines) add_line(line);
    add_outcome(explanation);
    if (has_program(explanation)) {
      text_ += "\n";
      add_total(explanation);
    }
    return std::move(text_);
  }

  std::string write_summary(const Explanation& explanation) {
    add_head(explanation);
    add_summary(explanation);
    return std::move(text_);
  }

 private:
  static bool has_program(const Explanation& explanation) {
    return !explanation.lines.empty() || explanation.outcome == Explanation::Outcome::explained;
  }

  void add_head(const Explanation& explanation) {
    add(0, paint(Color::bold, printable(explanation.name)) +
               (has_program(explanation) ? "  " + mesh_text(explanation.mesh) : ""));
  }

  void add_outcome(const Explanation& explanation) {
    if (explanation.outcome == Explanation::Outcome::explained) return;
    add(0, fmt::format("{}: {}: {}", paint(Color::red, to_string(explanation.outcome)),
                       printable(to_string(explanation.source)), printable(explanation.message)));
  }

  void add_total(const Explanation& explanation) {
    add(0, fmt::format("total: {}; peak memory {} a rank", cost_text(explanation.cost),
                       format_bytes(explanation.peak_memory)));
  }

  void add_summary(const Explanation& explanation) {
    add_outcome(explanation);
    if (explanation.lines.empty()) return;
    add_total(explanation);
    const auto fullest = std::max_element(
        explanation.lines.begin(), explanation.lines.end(),
        [](const LineExplanation& a, const LineExplanation& b) { return a.peak_memory < b.peak_memory; });
    int64_t inputs = 0;
    for (const auto& [name, spec] : explanation.inputs) inputs += largest_piece_bytes(spec);
    add(1, fmt::format("the inputs take {} of that, and it is reached on line {} of {}", format_bytes(inputs),
                       fullest->number, explanation.lines.back().number));
    const TrafficSummary summary = summarize(explanation);
    text_ += shares_text("by axis", summary.by_axis) + shares_text("by collective", summary.by_collective) +
             shares_text("by source line", summary.by_source);
  }

  void add(int level, std::string_view line) {
    text_.append(2 * static_cast<size_t>(level), ' ').append(line).push_back('\n');
  }

  /// Each layout is drawn the first time that it comes up.
  void add_tensors(const NamedSpecs& tensors) {
    for (const auto& [name, spec] : tensors) {
      add(1, fmt::format("{}: {}", printable(name), to_string(spec)));
      if (!drawn_.insert(to_string(spec.meta.shape()) + to_string(spec.placements)).second) continue;
      for (const std::string& line : draw_layout(spec)) add(3, paint(Color::dim, line));
    }
  }

  void add_line(const LineExplanation& line) {
    text_ += "\n";
    for (const std::string_view part : split_lines(line.text)) {
      add(0, paint(Color::bold, fmt::format("line {}: {}", line.number, printable(trimmed(part)))));
    }
    auto move = line.moves.begin();
    for (size_t calls = 0; calls <= line.calls.size(); ++calls) {
      for (; move != line.moves.end() && move->calls_before == calls; ++move) add_move(*move->plan);
      if (calls < line.calls.size()) add_call(line.calls[calls]);
    }
    for (const ExplicitCall& call : line.explicit_calls) {
      add(1, fmt::format("{}: {}{}{}", paint(Color::yellow, printable(describe(call))), call.tensor,
                         call.tensor.empty() ? "" : ", ", cost_text(call.cost)));
    }
    for (const std::string& note : line.notes) add(1, "note: " + note);
    for (const auto& [name, meta, rank] : line.locals)
      add(1, fmt::format("{}: {} on rank {}, local", printable(name), describe(meta), rank));
    add_tensors(line.results);
  }

  void add_call(const CallExplanation& call) {
    if (call.depth > 0) {
      return add(call.depth + 2, fmt::format("{}: {}", call.op, strategy_text(call.candidates.front())));
    }
    add(1, fmt::format("{}({})  {}", call.op,
                       listed(call.inputs.size(), [&](size_t i) { return to_string(call.inputs[i]); }),
                       paint(Color::dim, fmt::format("from: {}", to_string(call.source)))));
    size_t width = 0;
    for (const Decision& candidate : call.candidates) width = std::max(width, strategy_text(candidate).size());
    for (const Decision& candidate : call.candidates) {
      const std::string row = fmt::format("{:<{}}  {}", strategy_text(candidate), width, cost_text(candidate.cost));
      const bool chosen = &candidate == &call.candidates.front();
      add(2, chosen ? fmt::format("* {}  ({})", paint(Color::green, row), call.reason) : paint(Color::dim, "  " + row));
    }
  }

  void add_move(const Plan& plan) {
    for (const PlanStep& step : plan.steps) {
      if (step.cost.traffic == 0) continue;
      add(1, fmt::format("{}: {} {} to {}, {}", paint(Color::yellow, printable(describe(step, plan.source.mesh))),
                         describe(plan.source.meta), to_string(step.from), to_string(step.to),
                         traffic_and_time(step.cost)));
    }
  }

  std::string text_;
  std::unordered_set<std::string> drawn_;
};

}  // namespace

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f} ms", seconds * 1e3) : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string cost_text(const Cost& cost) {
  if (cost.traffic == 0) return "no traffic";
  return fmt::format("{} in {}", traffic_and_time(cost), counted(cost.collectives, "collective"));
}

std::string mesh_text(const Mesh& mesh) {
  std::string axes;
  for (const MeshAxis& axis : mesh.axes()) {
    axes += fmt::format("{}{}: {}", axes.empty() ? "" : ", ", printable(axis.name), axis.size);
  }
  return fmt::format("mesh {{{}}}, {}", axes, counted(mesh.size(), "rank"));
}

std::string shares_text(std::string_view title, const std::vector<TrafficSummary::Share>& shares) {
  if (shares.empty()) return {};
  std::vector<TrafficSummary::Share> rows(shares.begin(),
                                          shares.begin() + std::min<ptrdiff_t>(std::ssize(shares), kMaxListedShares));
  if (rows.size() < shares.size()) {
    Cost rest;
    for (size_t index = rows.size(); index < shares.size(); ++index) rest += shares[index].cost;
    rows.push_back({fmt::format("{} more", shares.size() - rows.size()), rest});
  }
  size_t width = 0;
  for (const TrafficSummary::Share& row : rows) width = std::max(width, cost_text(row.cost).size());
  std::string text = fmt::format("  {}\n", title);
  for (const TrafficSummary::Share& row : rows) {
    text += fmt::format("    {:<{}}  {}\n", cost_text(row.cost), width, printable(row.label));
  }
  return text;
}

std::string to_summary_text(const Explanation& explanation) { return Writer().write_summary(explanation); }

std::string to_text(const Explanation& explanation) { return Writer().write(explanation); }

}  // namespace shardsim
