#include "sim/verify/given_rules.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "propagator/axis_rules.hpp"
#include "propagator/plain_tracer.hpp"

namespace shardsim {
namespace {

std::string name_of(const std::string& op, const Rule& rule) {
  return fmt::format("rule '{}' of {}", to_string(rule), op);
}

/// Whether `chosen` starts with `given`, whose dims may be negative.
bool starts_with(const Placements& chosen, const Placements& given, const Tensors& tensors) {
  if (given.size() > std::min(chosen.size(), tensors.size())) return false;
  for (size_t i = 0; i < given.size(); ++i) {
    Placement placement = given[i];
    if (placement.dim < 0) placement.dim += tensors[i].ndim();
    // A `MaskP` reads as a sum.
    placement.masked = chosen[i].masked;
    if (placement != chosen[i]) return false;
  }
  return true;
}

/// Follows a decomposition on metadata, and lists the given rules of the ops in it.
class RuleCollector : public PlainTracer {
 public:
  RuleCollector(const Registry& registry, std::vector<std::string>& names)
      : PlainTracer(registry, Mode::metadata), names_(names) {}

  Value invoke(Binding binding) override {
    const Op& op = binding.op->base_or_self();
    for (const Rule& rule : op.given_rules.value_or(Rules())) names_.push_back(name_of(op.name, rule));
    return PlainTracer::invoke(std::move(binding));
  }

 private:
  std::vector<std::string>& names_;
};

}  // namespace

std::vector<std::string> rules_behind(const Registry& registry, const Step& step) {
  std::vector<std::string> names;
  if (step.kind != Step::Kind::op) return names;
  const Op& op = step.call.op();
  const Rules& chosen = step.decision->rules;
  if (std::all_of(chosen.begin(), chosen.end(), is_all_replicated)) return names;
  if (strategy_source(op) == StrategySource::decomposition) {
    try {
      RuleCollector(registry, names).decompose(step.call.as_meta());
    } catch (const Refusal&) {
      return names;
    }
  }
  if (!op.given_rules) return names;
  Tensors outputs;
  for (const TensorSpec& output : step.decision->outputs) {
    if (output.meta.defined()) outputs.push_back(output.meta);
  }
  for (const Rule& given : *op.given_rules) {
    const auto is_given = [&](const Rule& rule) {
      return rule.inputs.size() == given.inputs.size() && starts_with(rule.inputs, given.inputs, step.call.tensors()) &&
             starts_with(rule.outputs, given.outputs, outputs);
    };
    if (std::any_of(chosen.begin(), chosen.end(), is_given)) names.push_back(name_of(op.name, given));
  }
  return names;
}

std::vector<std::string> rules_used_by(const Registry& registry, const std::vector<Step>& steps) {
  std::set<std::string> names;
  for (const Step& step : steps) {
    for (std::string& name : rules_behind(registry, step)) names.insert(std::move(name));
  }
  return {names.begin(), names.end()};
}

bool gives_rules(const Scenario& scenario) {
  const auto has_rules = [](const OwnOp& op) { return op.rules.has_value(); };
  return !scenario.rules.empty() || std::any_of(scenario.ops.begin(), scenario.ops.end(), has_rules);
}

std::vector<std::string> given_rule_names(const Scenario& scenario) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& op, const Rules& rules) {
    for (const Rule& rule : rules) {
      if (!is_all_replicated(rule)) names.push_back(name_of(op, rule));
    }
  };
  for (const OwnOp& op : scenario.ops) {
    if (op.rules) add(parse_schema(op.schema).qualified_name(), *op.rules);
  }
  for (const GivenRules& given : scenario.rules) add(given.op, given.rules);
  return names;
}

}  // namespace shardsim
