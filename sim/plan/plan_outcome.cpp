#include "sim/plan/plan_outcome.hpp"

#include <algorithm>

#include "sim/report/terminal.hpp"
#include "sim/scenario/fields.hpp"
#include "sim/scenario/text.hpp"
#include "sim/scenario/writer.hpp"

namespace shardsim {
namespace {

/// A copy of a map with `key` given another value, or left out if that is null.
Node with_entry(const Node& map, const std::string& key, const Node& value) {
  Node changed = Node::map().on_line(map.line());
  bool is_set = value.is_null();
  for (const Node::Entry& entry : map.entries("")) {
    if (entry.key != key || !is_set) changed.set(entry.key, entry.key == key ? value : entry.value, entry.line);
    is_set = is_set || entry.key == key;
  }
  return is_set ? changed : changed.set(key, value);
}

/// Takes `placements: any` out of a scenario, and adds the names of those tensors to `names`.
Node without_any(const Node& root, std::vector<std::string>& names) {
  const Node* tensors = root.find("tensors");
  if (tensors == nullptr || !tensors->is_map()) return root;
  Node kept = Node::map().on_line(tensors->line());
  for (const auto& [name, line, tensor] : tensors->entries("")) {
    const Node* placements = tensor.find("placements");
    const bool is_free = placements != nullptr && says_any(*placements);
    if (is_free && tensor.find("locals") != nullptr) {
      reject_at(line, "tensor '{}' has 'locals', which need placements to be read by; give those, or 'values'",
                excerpt(name));
    }
    if (is_free) names.push_back(name);
    kept.set(name, is_free ? with_entry(tensor, "placements", {}) : tensor, line);
  }
  return with_entry(root, "tensors", kept);
}

/// An export leaves them in `meta`, which is otherwise free.
ModelNames model_names(const Node& root) {
  const Node* meta = root.find("meta");
  const Node* names = meta == nullptr ? nullptr : meta->find("names");
  ModelNames found;
  if (names == nullptr || !names->is_map()) return found;
  for (const Node::Entry& entry : names->entries("")) {
    if (entry.value.is_string()) found.emplace(entry.key, entry.value.text(""));
  }
  return found;
}

Node placements_json(const Placements& placements) {
  Node list = Node::list();
  for (const Placement& placement : placements) list.add(to_string(placement));
  return list;
}

Node mesh_json(const Mesh& mesh) {
  Node axes = Node::map();
  for (const MeshAxis& axis : mesh.axes()) {
    Node linked = Node::map().set("size", axis.size).set("latency", axis.latency).set("bandwidth", axis.bandwidth);
    axes.set(axis.name, axis.latency > 0 || axis.bandwidth > 0 ? linked : Node(axis.size));
  }
  return axes;
}

/// The record as it was read, with what the plan changed.
Node scenario_json(const Node& root, const Scenario& planned, bool is_resized) {
  Node lines = Node::list();
  int number = 1;
  for (const Line& line : planned.program) {
    for (; number < line.number; ++number) lines.add("#");
    for (const std::string_view part : split_lines(line.text)) {
      lines.add(part);
      ++number;
    }
  }
  Node result = with_entry(with_entry(root, "name", planned.name), "program", lines);
  if (is_resized) result = with_entry(result, "mesh", mesh_json(planned.mesh));
  if (const Node* tensors = root.find("tensors")) {
    Node placed = Node::map();
    auto input = planned.tensors.begin();
    for (const Node::Entry& entry : tensors->entries("")) {
      placed.set(entry.key, with_entry(entry.value, "placements", placements_json((input++)->spec.placements)));
    }
    result = with_entry(result, "tensors", placed);
  }
  if (!planned.expect.max_traffic) return result;
  return with_entry(result, "expect", with_entry(*root.find("expect"), "max_traffic", *planned.expect.max_traffic));
}

Node with_figures(Node node, const PlanFigures& figures) {
  return node.set("traffic", figures.cost.traffic)
      .set("collectives", figures.cost.collectives)
      .set("estimated_seconds", figures.cost.seconds)
      .set("peak_memory", figures.peak_memory);
}

Node without_a_plan(Node node) {
  for (const char* key : {"traffic", "estimated_seconds", "peak_memory", "lower_bound", "placements"})
    node.set(key, {});
  return node;
}

Node plan_json(const ProgramPlan& plan) {
  Node head = Node::map()
                  .set("status", to_string(plan.status))
                  .set("message", plan.message.empty() ? Node() : Node(plan.message));
  if (plan.status == ProgramPlan::Status::refused) return without_a_plan(head);
  Node placements = Node::map();
  for (const TensorInput& input : plan.scenario.tensors)
    placements.set(input.name, placements_json(input.spec.placements));
  Node trade_offs = Node::list();
  for (const PlanFigures& figures : plan.trade_offs) trade_offs.add(with_figures(Node::map(), figures));
  return with_figures(head, plan.figures)
      .set("lower_bound", plan.minimises_time ? Node(plan.lower_bound) : Node(static_cast<int64_t>(plan.lower_bound)))
      .set("minimised", plan.minimises_time ? "estimated_seconds" : "traffic")
      .set("ran_out_of_time", plan.ran_out_of_time)
      .set("placements", placements)
      .set("line_by_line", with_figures(Node::map(), plan.line_by_line))
      .set("trade_offs", trade_offs);
}

}  // namespace

Outcome plan_record(const Record& record, const Registry& registry, const PlanRequest& request) {
  const auto work = [&](Document& document, Outcome& outcome, Node& json) {
    PlanOptions options = request.options;
    document.root = without_any(document.root, options.free_inputs);
    const std::optional<Scenario> scenario = read_scenario(document, registry, request.reading);
    if (!scenario) return;
    ProgramPlan plan = plan_program(*scenario, registry, options);
    const bool is_resized = !request.reading.mesh_sizes.empty();
    // A ceiling on the original's traffic binds neither another mesh, nor a plan that buys memory or time with it.
    if (std::optional<int64_t>& ceiling = plan.scenario.expect.max_traffic;
        ceiling && (is_resized || options.fit || plan.minimises_time)) {
      ceiling = std::max(*ceiling, plan.figures.cost.traffic);
    }
    json = plan_json(plan);
    outcome.text = to_text(plan, options.free_inputs, model_names(document.root));
    outcome.row.message = plan.message;
    outcome.row.line = plan.source.line;
    if (plan.status != ProgramPlan::Status::planned) {
      outcome.row.status = Row::Status::fail;
      outcome.row.findings = {std::string(to_string(plan.status))};
      outcome.row.details = plan.message;
      return;
    }
    if (request.format == ScenarioFormat::yaml) outcome.scenarios = "---\n" + to_yaml(plan.scenario);
    if (request.format != ScenarioFormat::json && !request.embeds_scenario) return;
    const Node planned = scenario_json(document.root, plan.scenario, is_resized);
    if (request.format == ScenarioFormat::json) outcome.scenarios = to_json(planned) + '\n';
    if (request.embeds_scenario) json.set("scenario", planned);
  };
  return outcome_of_record(record, DocumentKind::scenario, request.filter, work, without_a_plan(Node::map()));
}

}  // namespace shardsim
