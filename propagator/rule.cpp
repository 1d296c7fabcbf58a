#include "propagator/rule.hpp"

#include <sstream>

namespace shardsim {
namespace {

std::string join(const Placements& placements) {
  std::string text;
  for (const Placement& placement : placements) text += (text.empty() ? "" : ", ") + to_string(placement);
  return text;
}

Placements parse_side(std::string_view text) {
  if (text.find_first_not_of(" \t\n") == std::string_view::npos) return {};
  Placements placements = parse_placements(text);
  for (const Placement& placement : placements) {
    if (placement.turn >= 0) reject("a rule is about one mesh axis, so {} has no shard order", to_string(placement));
  }
  return placements;
}

/// Reads `if even`, `if nonempty`, or both joined by `and`.
void parse_conditions(std::string_view text, Rule& rule) {
  std::istringstream words{std::string(text)};
  std::string joint;
  while (words >> joint) {
    std::string condition;
    words >> condition;
    const bool joined = joint == "if" || joint == "and";
    if (joined && condition == "even") {
      rule.even = true;
    } else if (joined && condition == "nonempty") {
      rule.nonempty = true;
    } else {
      reject("a rule may end in 'if even' or 'if nonempty', not in '{}'", text);
    }
  }
}

}  // namespace

Rule parse_rule(std::string_view text) {
  try {
    const size_t arrow = text.find("->");
    if (arrow == std::string_view::npos) reject("'->' must stand between the inputs and the outputs");
    std::string_view outputs = text.substr(arrow + 2);
    Rule rule;
    if (const size_t conditions = outputs.find(" if"); conditions != std::string_view::npos) {
      parse_conditions(outputs.substr(conditions + 1), rule);
      outputs = outputs.substr(0, conditions);
    }
    rule.inputs = parse_side(text.substr(0, arrow));
    rule.outputs = parse_side(outputs);
    return rule;
  } catch (const InvalidInput& error) {
    reject("bad rule '{}': {}", text, error.what());
  }
}

std::string to_string(const Rule& rule) {
  std::string text = rule.inputs.empty() ? "->" : join(rule.inputs) + " ->";
  if (!rule.outputs.empty()) text += " " + join(rule.outputs);
  if (rule.even) text += " if even";
  if (rule.nonempty) text += rule.even ? " and nonempty" : " if nonempty";
  return text;
}

}  // namespace shardsim
