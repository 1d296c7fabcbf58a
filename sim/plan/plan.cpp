#include "sim/plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "sim/plan/rewrite.hpp"
#include "sim/plan/search.hpp"
#include "sim/plan/work.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/node.hpp"

namespace shardsim {
namespace planning {
namespace {

using Status = ProgramPlan::Status;

constexpr int kMaxPlannedAxes = 4;
/// How often the limit is tightened by what `explain` counts and the model does not.
constexpr int kMaxCorrections = 4;
constexpr size_t kMaxTradeOffs = 4;
/// A plan this near to its bound counts as optimal.
constexpr double kOptimalShare = 1e-6;

/// A scenario with what `explain` says of it.
struct Measured {
  Scenario scenario;
  /// Infinite if it cannot run.
  double cost = kImpossible;
  PlanFigures figures = {};
  std::vector<TrafficSummary::Share> by_axis = {};
  std::vector<int64_t> line_peaks = {};
};

/// Empty if lines can be added to it.
std::string why_left_as_written(const Scenario& scenario) {
  const auto& axes = scenario.mesh.axes();
  if (std::count_if(axes.begin(), axes.end(), [](const MeshAxis& axis) { return axis.size > 1; }) > kMaxPlannedAxes) {
    return fmt::format("its mesh has more than {} axes", kMaxPlannedAxes);
  }
  if (scenario.by_hand) return "it is written by hand";
  if (!scenario.faults.empty() || scenario.expect.failure) return "it is meant to fail";
  for (const Line& line : scenario.program) {
    if (line.condition) return "its ranks take different branches";
  }
  for (const TensorInput& input : scenario.tensors) {
    if (input.spec.mesh != scenario.mesh) return "it has tensors on sub-meshes";
  }
  return {};
}

class ProgramPlanner {
 public:
  ProgramPlanner(const Scenario& scenario, const Registry& registry, const PlanOptions& options)
      : scenario_(scenario),
        registry_(scenario.own_registry ? *scenario.own_registry : registry),
        options_(options),
        deadline_(options.time_limit),
        propagator_(registry_, {.planner = options.planner}),
        limit_(options.fit ? static_cast<double>(*options.fit) : kImpossible) {
    choices_.objective = {scenario.mesh.timed() || options.flops > 0, options.flops};
    choices_.mesh = scenario.mesh;
    choices_.planner = options.planner;
    plan_.source = scenario.source;
    plan_.minimises_time = choices_.objective.is_time;
  }

  ProgramPlan run() {
    {
      const Explanation usual = explained(scenario_);
      if (usual.outcome == Explanation::Outcome::invalid) throw InvalidAt(usual.source.line, usual.message);
      if (usual.outcome != Explanation::Outcome::explained)
        return {Status::refused, usual.message, usual.source, scenario_};
      best_ = measure(scenario_, usual);
      plan_.line_by_line = best_.figures;
    }
    if (const std::string reason = why_left_as_written(scenario_); !reason.empty()) {
      plan_.message = "the program is left as written, since " + reason;
    } else if (!choose()) {
      return {Status::refused, "no plan gives the placements that 'expect' asks for", scenario_.source, scenario_};
    }
    return finish();
  }

 private:
  Explanation explained(const Scenario& scenario) const {
    return explain(scenario, registry_, {.planner = options_.planner, .candidates = 0});
  }

  Measured measure(Scenario scenario, const Explanation& explanation) const {
    if (explanation.outcome != Explanation::Outcome::explained) return {std::move(scenario)};
    Measured measured{
        std::move(scenario), 0, {explanation.cost, explanation.peak_memory}, summarize(explanation).by_axis};
    for (const LineExplanation& line : explanation.lines) {
      measured.line_peaks.push_back(line.peak_memory);
      for (const CallExplanation& call : line.calls) {
        if (call.depth > 0 || options_.flops == 0) continue;
        Tensors inputs;
        for (const TensorSpec& input : call.inputs) inputs.push_back(input.meta);
        const Mesh& mesh = call.inputs.empty() ? scenario_.mesh : call.inputs.front().mesh;
        measured.figures.cost.seconds +=
            work_of(*registry_.find(call.op), inputs, call.candidates.front(), mesh) / options_.flops;
      }
    }
    measured.cost = plan_.minimised(measured.figures);
    return measured;
  }

  bool fits(const Measured& plan) const {
    return plan.cost != kImpossible && static_cast<double>(plan.figures.peak_memory) <= limit_;
  }

  /// Keeps the cheapest plan that fits, or else the smallest.
  void consider(const Measured& plan) {
    const auto rank = [&](const Measured& one) {
      return std::tuple(one.cost == kImpossible, fits(one) ? 0 : one.figures.peak_memory, one.cost,
                        one.figures.cost.traffic, one.scenario.program.size());
    };
    if (rank(plan) < rank(best_)) best_ = plan;
  }

  /// `steps` gets the step of each line.
  Measured measure(const Labels& labels, std::vector<int>* steps = nullptr) const {
    Rewritten rewritten = rewrite(scenario_, graph_, choices_, model_, labels);
    if (steps != nullptr) *steps = std::move(rewritten.steps);
    const Explanation explanation = explained(rewritten.scenario);
    Measured measured = measure(std::move(rewritten.scenario), explanation);
    return measured;
  }

  /// False if the expectations rule out every plan.
  bool choose() {
    const std::unordered_set<std::string> free_names(options_.free_inputs.begin(), options_.free_inputs.end());
    std::vector<bool> is_free;
    for (const TensorInput& input : scenario_.tensors) is_free.push_back(free_names.contains(input.name));
    graph_ = trace_graph(scenario_, propagator_);
    if (!list_choices(graph_, is_free, propagator_, deadline_, choices_)) return true;
    if (!price_moves(choices_, deadline_)) return true;
    model_ = build_model(graph_, choices_, options_.fit || !free_names.empty());
    // As written, the program may not end in the expected placements.
    if (model_.network.cost(model_.usual, Network::Memory::free) == kImpossible || !ends_as_expected())
      best_.cost = kImpossible;

    Search search(model_, choices_, deadline_);
    const std::optional<Candidate> cheapest = search.cheapest();
    if (!cheapest) return best_.cost != kImpossible;
    // The model may count somewhat more memory than `explain` does, but not twice as much.
    const Measured unlimited = cheapest->peak <= 2 * limit_ ? measure(cheapest->labels) : Measured();
    consider(unlimited);
    if (options_.fit && !fits(unlimited)) {
      fit(search);
    } else if (const std::optional<Candidate> better = search.prove(limit_)) {
      consider(measure(better->labels));
    }
    if (!fits(best_)) consider_smallest();

    plan_.lower_bound = search.lower_bound();
    const auto offer = [&](const Labels& labels) {
      const Measured measured = measure(labels);
      consider(measured);
      return fits(measured) ? measured.cost : kImpossible;
    };
    const double to_beat = fits(best_) ? best_.cost : kImpossible;
    if (plan_.lower_bound + 3 * search.slack() < to_beat && search.try_all(limit_, to_beat, offer) && fits(best_)) {
      plan_.lower_bound = std::max(plan_.lower_bound, best_.cost - 2 * search.slack());
    }
    if (!options_.fit && !free_names.empty()) add_trade_offs(search);
    return best_.cost != kImpossible;
  }

  bool ends_as_expected() const {
    return std::all_of(graph_.tasks.begin(), graph_.tasks.end(), [&](const ProgramGraph::Task& task) {
      return task.kind != ProgramGraph::Task::Kind::expectation ||
             graph_.variables[task.uses[0].variable].spec.placements == task.target;
    });
  }

  void fit(Search& search) {
    std::vector<double> limits(static_cast<size_t>(model_.steps), limit_);
    for (int round = 0; round < kMaxCorrections; ++round) {
      const Candidate found = search.within(limits);
      std::vector<int> steps;
      const Measured measured = measure(found.labels, &steps);
      consider(measured);
      if (round == 0 && found.excess(limits) == 0) {
        if (const std::optional<Candidate> better = search.prove_within(limit_, found))
          consider(measure(better->labels));
      }
      if (fits(measured) || measured.cost == kImpossible || found.excess(limits) > 0 || deadline_.has_passed()) return;
      for (size_t line = 0; line < steps.size(); ++line) {
        const double uncounted = static_cast<double>(measured.line_peaks[line]) - found.memory[steps[line]];
        limits[steps[line]] = std::min(limits[steps[line]], limit_ - std::max(uncounted, 0.0));
      }
    }
  }

  /// It starts afresh, so that the size that one run names is met when the next asks for it.
  void consider_smallest() {
    if (deadline_.has_passed()) return;
    Search search(model_, choices_, deadline_);
    if (!search.cheapest()) return;
    const std::vector<Candidate> front = search.trade_offs(true);
    for (size_t index = front.size() - std::min(front.size(), kMaxTradeOffs); index < front.size(); ++index)
      consider(measure(front[index].labels));
  }

  void add_trade_offs(Search& search) {
    const std::vector<Candidate> front = search.trade_offs(false);
    // The cheapest plan under each of a few sizes, evenly spaced on a log scale.
    const double ratio = std::max(front.back().peak, 1.0) / std::max(front.front().peak, 1.0);
    PlanFigures last = best_.figures;
    auto next = front.begin();
    for (size_t level = 1; level <= kMaxTradeOffs && next != front.end() && !deadline_.has_passed(); ++level) {
      const double size = front.front().peak * std::pow(ratio, static_cast<double>(level) / kMaxTradeOffs) + 1;
      if (next != front.begin() && std::prev(next)->peak <= size) continue;
      while (next + 1 != front.end() && next->peak > size) ++next;
      const Measured measured = measure((next++)->labels);
      if (measured.cost == kImpossible || measured.figures.peak_memory >= last.peak_memory) continue;
      last = plan_.trade_offs.emplace_back(measured.figures);
    }
  }

  ProgramPlan finish() {
    plan_.ran_out_of_time = deadline_.has_cut_short();
    if (!options_.free_inputs.empty()) {
      Scenario placed = scenario_;
      placed.tensors = best_.scenario.tensors;
      const Explanation explanation = explained(placed);
      const Measured usual = measure(std::move(placed), explanation);
      plan_.line_by_line = usual.figures;
      const auto names_placements = [](const ExpectedTensor& expected) {
        return expected.placements || expected.locals;
      };
      if (std::none_of(scenario_.expect.tensors.begin(), scenario_.expect.tensors.end(), names_placements))
        consider(usual);
    }
    if (!plan_.minimises_time) plan_.lower_bound = std::ceil(plan_.lower_bound);
    if (plan_.lower_bound >= best_.cost * (1 - kOptimalShare)) plan_.lower_bound = best_.cost;
    if (!fits(best_)) {
      plan_.status = Status::infeasible;
      plan_.message = fmt::format(
          "no plan was found that fits in {}{} needs {} ({} bytes)", format_bytes(*options_.fit),
          plan_.ran_out_of_time ? " before the time limit (see --time-limit); the smallest so far" : "; the smallest",
          format_bytes(best_.figures.peak_memory), best_.figures.peak_memory);
    }
    plan_.figures = best_.figures;
    plan_.by_axis = std::move(best_.by_axis);
    plan_.added_lines = static_cast<int>(best_.scenario.program.size() - scenario_.program.size());
    plan_.scenario = std::move(best_.scenario);
    return std::move(plan_);
  }

  const Scenario& scenario_;
  const Registry& registry_;
  const PlanOptions& options_;
  Deadline deadline_;
  Propagator propagator_;
  double limit_;
  ProgramGraph graph_;
  Choices choices_;
  Model model_;
  Measured best_;
  ProgramPlan plan_;
};

}  // namespace
}  // namespace planning

ProgramPlan plan_program(const Scenario& scenario, const Registry& registry, const PlanOptions& options) {
  return planning::ProgramPlanner(scenario, registry, options).run();
}

std::string_view to_string(ProgramPlan::Status status) {
  constexpr std::string_view kNames[] = {"planned", "infeasible", "refused"};
  return kNames[static_cast<size_t>(status)];
}

}  // namespace shardsim
