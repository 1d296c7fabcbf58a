#include <algorithm>
#include <unordered_set>

#include "sim/explain/drawing.hpp"
#include "sim/explain/explain.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

constexpr size_t kMaxListedTensors = 8;

/// Joins the first few of `count` items.
std::string listed(size_t count, FunctionRef<std::string(size_t)> item) {
  std::string text;
  for (size_t i = 0; i < std::min(count, kMaxListedTensors); ++i) text += (i > 0 ? ", " : "") + item(i);
  return count > kMaxListedTensors ? fmt::format("{} and {} more", text, count - kMaxListedTensors) : text;
}

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f} ms", seconds * 1e3) : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string traffic_and_time(const Cost& cost) {
  return format_bytes(cost.traffic) + (cost.seconds > 0 ? ", " + time_text(cost.seconds) : "");
}

std::string cost_text(const Cost& cost) {
  if (cost.traffic == 0) return "no traffic";
  return fmt::format("{} in {}", traffic_and_time(cost), counted(cost.collectives, "collective"));
}

std::string strategy_text(const Decision& decision) {
  const std::string inputs = listed(decision.inputs.size(), [&](size_t i) { return to_string(decision.inputs[i]); });
  const std::string outputs = listed(decision.outputs.size(), [&](size_t i) {
    return decision.outputs[i].meta.defined() ? to_string(decision.outputs[i].placements) : "None";
  });
  return fmt::format("{}{}-> {}{}", inputs, inputs.empty() ? "" : " ", outputs,
                     decision.route == Decision::Route::expansion ? " by expansion" : "");
}

std::string mesh_text(const Mesh& mesh) {
  std::string axes;
  for (const MeshAxis& axis : mesh.axes()) {
    axes += fmt::format("{}{}: {}", axes.empty() ? "" : ", ", printable(axis.name), axis.size);
  }
  return fmt::format("mesh {{{}}}, {}", axes, counted(mesh.size(), "rank"));
}

class Writer {
 public:
  std::string write(const Explanation& explanation) {
    const bool has_program = !explanation.lines.empty() || explanation.outcome == Explanation::Outcome::explained;
    add(0, paint(Color::bold, printable(explanation.name)) + (has_program ? "  " + mesh_text(explanation.mesh) : ""));
    add_tensors(explanation.inputs);
    for (const LineExplanation& line : explanation.lines) add_line(line);
    if (explanation.outcome != Explanation::Outcome::explained) {
      add(0, fmt::format("{}: {}: {}", paint(Color::red, to_string(explanation.outcome)),
                         printable(to_string(explanation.source)), printable(explanation.message)));
    }
    if (has_program) {
      text_ += "\n";
      add(0, fmt::format("total: {}; peak memory {} a rank", cost_text(explanation.cost),
                         format_bytes(explanation.peak_memory)));
    }
    return std::move(text_);
  }

 private:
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
    for (const std::string& note : line.notes) add(1, "note: " + note);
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

std::string to_text(const Explanation& explanation) { return Writer().write(explanation); }

}  // namespace shardsim
