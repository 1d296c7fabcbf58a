#include <algorithm>
#include <map>
#include <unordered_set>

#include "sim/plan/plan_outcome.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Tensors that lie alike, and whose names differ only in one number.
struct Group {
  std::string before;
  std::string after;
  std::vector<std::string> numbers;
  const TensorSpec* spec = nullptr;

  /// `layers_{0-3,5}_weight`
  std::string name() const {
    if (numbers.size() == 1) return before + numbers[0] + after;
    std::vector<std::string> runs;
    for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
      while (last + 1 < numbers.size() && std::stoll(numbers[last + 1]) == std::stoll(numbers[last]) + 1) ++last;
      runs.push_back(first == last ? numbers[first] : numbers[first] + "-" + numbers[last]);
    }
    constexpr size_t kMaxRuns = 4;
    if (runs.size() > kMaxRuns) runs = {runs[0], runs[1], fmt::format("... {} in all", numbers.size())};
    return fmt::format("{}{{{}}}{}", before, joined(runs, ","), after);
  }
};

std::vector<Group> fold_layers(const NamedSpecs& inputs) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kMaxDigits = 9;
  // A name may hold several numbers, as `h_3_norm2` does. The layer's is the one that varies among the most names.
  const auto for_each_number = [&](const std::string& name, FunctionRef<void(size_t, size_t)> visit) {
    for (size_t start = name.find_first_of(kDigits); start != std::string::npos;) {
      const size_t end = std::min(name.find_first_not_of(kDigits, start), name.size());
      if (end - start <= kMaxDigits) visit(start, end);
      start = name.find_first_of(kDigits, end);
    }
  };
  const auto pattern = [](const std::string& name, size_t start, size_t end) {
    return name.substr(0, start) + '#' + name.substr(end);
  };
  std::map<std::string, int> counts;
  for (const auto& input : inputs) {
    for_each_number(input.first, [&](size_t start, size_t end) { ++counts[pattern(input.first, start, end)]; });
  }
  std::vector<Group> groups;
  std::map<std::string, size_t> positions;
  for (const auto& input : inputs) {
    const std::string& name = input.first;
    size_t first = name.size();
    size_t last = name.size();
    int most = 0;
    for_each_number(name, [&](size_t start, size_t end) {
      const int count = counts[pattern(name, start, end)];
      if (count > most) std::tie(first, last, most) = std::tuple(start, end, count);
    });
    const auto [position, is_new] = positions.try_emplace(
        fmt::format("{} {} {}", pattern(name, first, last), most > 0, to_string(input.second)), groups.size());
    if (is_new) groups.push_back({name.substr(0, first), name.substr(last), {}, &input.second});
    groups[position->second].numbers.push_back(name.substr(first, last - first));
  }
  return groups;
}

std::string as_pytorch_spells(const Placements& placements) {
  std::vector<std::string> parts;
  for (const Placement& placement : placements) {
    std::string& part = parts.emplace_back(to_string(placement));
    if (placement.is_replicate()) part = "Replicate()";
    if (placement.is_partial() && part.starts_with('P'))
      part = fmt::format("Partial(\"{}\")", to_string(placement.reduction));
    if (placement.is_shard()) {
      part = placement.factor == 1 ? fmt::format("Shard({})", placement.dim)
                                   : fmt::format("_StridedShard({}, split_factor={})", placement.dim, placement.factor);
    }
  }
  return "[" + joined(parts, ", ") + "]";
}

std::string placements_text(const ProgramPlan& plan, const std::vector<std::string>& free_inputs,
                            const ModelNames& model) {
  const std::unordered_set<std::string_view> is_free(free_inputs.begin(), free_inputs.end());
  std::string text;
  for (const bool chosen : {true, false}) {
    NamedSpecs inputs;
    for (const TensorInput& input : plan.scenario.tensors) {
      if (is_free.contains(input.name) != chosen) continue;
      const auto known = model.find(input.name);
      inputs.emplace_back(known == model.end() ? input.name : printable(known->second), input.spec);
    }
    const std::vector<Group> groups = fold_layers(inputs);
    size_t names = 0;
    size_t shapes = 0;
    for (const Group& group : groups) {
      names = std::max(names, group.name().size());
      shapes = std::max(shapes, describe(group.spec->meta).size());
    }
    if (!groups.empty()) text += chosen ? "  placements chosen\n" : "  placements as written\n";
    for (const Group& group : groups) {
      text +=
          fmt::format("    {:<{}}  {:<{}}  {}\n", group.name(), names, describe(group.spec->meta), shapes,
                      model.empty() ? to_string(group.spec->placements) : as_pytorch_spells(group.spec->placements));
    }
  }
  return text;
}

std::string figures_text(const PlanFigures& figures) {
  Cost moved = figures.cost;
  moved.seconds = 0;
  return fmt::format("{}{}; peak memory {} a rank",
                     figures.cost.seconds > 0 ? time_text(figures.cost.seconds) + " estimated; " : "", cost_text(moved),
                     format_bytes(figures.peak_memory));
}

std::string comparison_text(const ProgramPlan& plan) {
  const double cost = plan.minimised(plan.figures);
  const double usual = plan.minimised(plan.line_by_line);
  const char* what = plan.minimises_time ? "time" : "traffic";
  std::string saving = fmt::format("the plan takes as much {}", what);
  if (cost < usual) saving = fmt::format("the plan saves {:.1f}% of the {}", 100 * (1 - cost / usual), what);
  if (cost > usual) saving = fmt::format("the plan takes more {}", what);
  std::string text = fmt::format("  line by line: {} ({})\n", figures_text(plan.line_by_line), saving);
  if (plan.status != ProgramPlan::Status::planned || !plan.message.empty()) return text;
  if (plan.lower_bound == cost) return text + fmt::format("  no plan takes less {}\n", what);
  return text + fmt::format("  lower bound: {}, {:.2f}% below the plan{}\n",
                            plan.minimises_time ? time_text(plan.lower_bound)
                                                : format_bytes(static_cast<int64_t>(plan.lower_bound)),
                            100 * (1 - plan.lower_bound / cost),
                            plan.ran_out_of_time ? "; the time limit ended the search" : "");
}

}  // namespace

std::string to_text(const ProgramPlan& plan, const std::vector<std::string>& free_inputs, const ModelNames& names) {
  const bool is_planned = plan.status == ProgramPlan::Status::planned;
  std::string text = paint(Color::bold, printable(plan.scenario.name));
  if (plan.status == ProgramPlan::Status::refused) {
    return fmt::format("{}\n{}: {}: {}\n", text, paint(Color::red, "refused"), printable(to_string(plan.source)),
                       printable(plan.message));
  }
  text += fmt::format("  {}\n", mesh_text(plan.scenario.mesh));
  if (!is_planned) text += fmt::format("{}: {}\n", paint(Color::red, "infeasible"), printable(plan.message));
  text += fmt::format("{}: {}; {} added\n", is_planned ? paint(Color::green, "planned") : "the smallest plan",
                      figures_text(plan.figures), counted(plan.added_lines, "line"));
  if (is_planned && !plan.message.empty()) text += fmt::format("  note: {}\n", plan.message);
  text +=
      comparison_text(plan) + shares_text("traffic by axis", plan.by_axis) + placements_text(plan, free_inputs, names);
  if (!plan.trade_offs.empty()) text += "  with less memory (ask for one with --fit)\n";
  for (const PlanFigures& figures : plan.trade_offs) text += fmt::format("    {}\n", figures_text(figures));
  return text;
}

}  // namespace shardsim
