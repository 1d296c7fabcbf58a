#include "sim/explain/explain.hpp"
#include "sim/explain/summary.hpp"
#include "sim/scenario/node.hpp"

namespace shardsim {
namespace {

/// A list with one node for each item.
template <class Items, class Convert>
Node each(const Items& items, const Convert& convert) {
  Node list = Node::list();
  for (const auto& item : items) list.add(convert(item));
  return list;
}

Node placements_json(const Placements& placements) {
  return each(placements, [](const Placement& placement) { return to_string(placement); });
}

Node with_tensor(Node node, const Tensor& meta) {
  return node.set("shape", each(meta.shape(), [](int64_t size) { return size; })).set("dtype", to_string(meta.dtype()));
}

Node spec_json(const TensorSpec& spec) {
  return with_tensor(Node::map(), spec.meta).set("placements", placements_json(spec.placements));
}

Node specs_json(const NamedSpecs& specs) {
  Node map = Node::map();
  for (const auto& [name, spec] : specs) map.set(name, spec_json(spec));
  return map;
}

Node with_cost(Node node, const Cost& cost) {
  return node.set("traffic", cost.traffic).set("collectives", cost.collectives).set("estimated_seconds", cost.seconds);
}

Node candidate_json(const Decision& decision) {
  constexpr const char* kRoutes[] = {"local", "decomposition", "expansion"};
  const auto output_json = [](const TensorSpec& output) {
    return output.meta.defined() ? placements_json(output.placements) : Node();
  };
  return with_cost(Node::map()
                       .set("route", kRoutes[static_cast<size_t>(decision.route)])
                       .set("inputs", each(decision.inputs, placements_json))
                       .set("outputs", each(decision.outputs, output_json)),
                   decision.cost);
}

Node call_json(const CallExplanation& call) {
  return Node::map()
      .set("op", call.op)
      .set("strategy", to_string(call.source))
      .set("depth", call.depth)
      .set("inputs", each(call.inputs, spec_json))
      .set("candidates", each(call.candidates, candidate_json))
      .set("reason", call.reason.empty() ? Node() : Node(call.reason));
}

Node moves_json(const std::vector<MoveExplanation>& moves) {
  Node list = Node::list();
  for (const MoveExplanation& move : moves) {
    const TensorSpec& source = move.plan->source;
    for (const PlanStep& step : move.plan->steps) {
      if (step.cost.traffic == 0) continue;
      list.add(with_cost(with_tensor(Node::map().set("collective", describe(step, source.mesh)), source.meta)
                             .set("from", placements_json(step.from))
                             .set("to", placements_json(step.to)),
                         step.cost));
    }
  }
  return list;
}

Node explicit_call_json(const ExplicitCall& call) {
  return with_cost(Node::map().set("call", call.name).set("group", call.group).set("tensor", call.tensor), call.cost);
}

Node local_json(const LocalExplanation& local) {
  return with_tensor(Node::map().set("name", local.name).set("rank", local.rank), local.meta);
}

Node line_json(const LineExplanation& line) {
  return with_cost(Node::map().set("line", line.number).set("text", line.text), line.cost)
      .set("peak_memory", line.peak_memory)
      .set("calls", each(line.calls, call_json))
      .set("moves", moves_json(line.moves))
      .set("results", specs_json(line.results))
      .set("explicit_calls", each(line.explicit_calls, explicit_call_json))
      .set("locals", each(line.locals, local_json))
      .set("notes", each(line.notes, [](const std::string& note) { return note; }));
}

Node summary_json(const TrafficSummary& summary) {
  const auto share_json = [](const TrafficSummary::Share& share) {
    return with_cost(Node::map().set("label", share.label), share.cost);
  };
  return Node::map()
      .set("by_axis", each(summary.by_axis, share_json))
      .set("by_collective", each(summary.by_collective, share_json))
      .set("by_source", each(summary.by_source, share_json));
}

}  // namespace

std::string to_json(const Explanation& explanation) {
  const Node head = Node::map()
                        .set("name", explanation.name)
                        .set("status", to_string(explanation.outcome))
                        .set("message", explanation.message.empty() ? Node() : Node(explanation.message))
                        .set("mesh", each(explanation.mesh.axes(), [](const MeshAxis& axis) { return axis.size; }));
  return to_json(with_cost(head, explanation.cost)
                     .set("peak_memory", explanation.peak_memory)
                     .set("summary", summary_json(summarize(explanation)))
                     .set("tensors", specs_json(explanation.inputs))
                     .set("lines", each(explanation.lines, line_json)));
}

}  // namespace shardsim
