#include "sim/plan/rewrite.hpp"

#include <algorithm>
#include <map>

#include "sim/scenario/text.hpp"

namespace shardsim::planning {
namespace {

using Role = Station::Role;

/// What changes around one step.
struct Edit {
  std::vector<std::string> before;
  /// By position among the names that the step reads.
  std::map<int, std::string> operands;
  std::vector<std::string> after;
};

std::string spelled(const Expression& expression, const Edit& edit, int& position) {
  if (expression.kind == Expression::Kind::literal) return to_string(expression.literal);
  if (expression.kind == Expression::Kind::name) {
    const auto copy = edit.operands.find(position++);
    return copy == edit.operands.end() ? expression.name : copy->second;
  }
  const size_t positional = expression.operands.size() - expression.keywords.size();
  std::vector<std::string> parts;
  for (const Expression& operand : expression.operands) {
    const std::string keyword = parts.size() < positional ? "" : expression.keywords[parts.size() - positional] + "=";
    parts.push_back(keyword + spelled(operand, edit, position));
  }
  if (expression.kind == Expression::Kind::list) return "[" + joined(parts, ", ") + "]";
  if (expression.kind == Expression::Kind::call) return fmt::format("{}({})", expression.name, joined(parts, ", "));
  return fmt::format("redistribute({}, {})", parts.front(), to_string(expression.placements));
}

std::string spelled(const Statement& statement, const Edit& edit) {
  int position = 0;
  const std::string value = spelled(statement.value, edit, position);
  if (statement.targets.empty()) return value;
  const bool is_lone = statement.unpacks && statement.targets.size() == 1;
  return fmt::format("{}{} = {}", joined(statement.targets, ", "), is_lone ? "," : "", value);
}

/// With the spaces before it; empty if the line has none.
std::string comment_of(const Line& line) {
  const size_t start = line.text.find('#', line.statement.text.size());
  return start == std::string::npos ? "" : "  " + line.text.substr(start);
}

class Rewriter {
 public:
  Rewriter(const Scenario& scenario, const ProgramGraph& graph, const Choices& choices, const Model& model,
           const Labels& labels)
      : graph_(graph),
        choices_(choices),
        model_(model),
        labels_(labels),
        names_(scenario),
        edits_(graph.steps.size()),
        copies_(model.stations.size()),
        result_{scenario, {}} {}

  Rewritten run() {
    for (size_t input = 0; input < model_.inputs.size(); ++input) {
      const Network::Port port = model_.inputs[input];
      result_.scenario.tensors[input].spec.placements =
          model_.network.column(port).layouts->placements[model_.network.layout(port, labels_)];
    }
    for (size_t station = 0; station < copies_.size(); ++station) visit(station);
    int step = 0;
    for (const Line& line : result_.scenario.program) {
      const int first = step;
      while (step < graph_.program_steps && graph_.steps[step].number == line.number) ++step;
      write_line(line, first, step - 1);
    }
    for (; step < std::ssize(edits_); ++step) {
      for (const std::string& text : edits_[step].before) add(text, model_.steps - 1);
    }
    result_.scenario.program = parse_program(lines_);
    return std::move(result_);
  }

 private:
  /// The name under which the program knows a station's variable at that point.
  std::string own_name(const Station& station) const {
    if (station.operand < 0) return graph_.variables[station.variable].name;
    std::vector<std::string> read;
    collect_names(graph_.steps[station.step].statement.value, read);
    return read[station.operand];
  }

  void visit(size_t index) {
    const Station& station = model_.stations[index];
    if (station.edge < 0) return;
    const Network& network = model_.network;
    const Layouts& layouts = *network.column(station.port).layouts;
    const int target = network.layout(station.port, labels_);
    std::vector<int> chain = choices_.chain(layouts, network.layout(network.edges[station.edge].from, labels_), target);
    std::string& copy = copies_[index];
    copy = copies_[station.parent];

    const bool is_expected = station.role == Role::operand && station.step >= graph_.program_steps;
    if (is_expected && chain.empty() && !copy.empty()) chain = {target};
    Edit& edit = edits_[station.step];
    const std::string name = chain.empty() ? "" : own_name(station);
    for (const int layout : chain) {
      const std::string source = copy.empty() ? name : copy;
      copy = station.role == Role::home || is_expected ? name : names_.fresh(name + "_moved");
      (station.role == Role::home || station.role == Role::kept ? edit.after : edit.before)
          .push_back(fmt::format("{} = redistribute({}, {})", copy, source, to_string(layouts.placements[layout])));
    }
    if (station.role == Role::home) copy.clear();
    if (station.role == Role::operand && !copy.empty()) edit.operands[station.operand] = copy;
  }

  void write_line(const Line& line, int first, int last) {
    // Comments and blank lines keep their numbers while nothing is added, for the sake of random ops.
    while (!is_shifted_ && std::ssize(lines_) + 1 < line.number) lines_.emplace_back("#");
    const bool stays = edits_[last].before.empty() && edits_[last].operands.empty() &&
                       std::all_of(edits_.begin() + first, edits_.begin() + last, [](const Edit& edit) {
                         return edit.before.empty() && edit.operands.empty() && edit.after.empty();
                       });
    const std::string comment = comment_of(line);
    if (stays) add(line.text, last);
    for (int step = first; step <= last; ++step) {
      for (const std::string& text : edits_[step].before) add(text + comment, step);
      if (!stays) add(spelled(graph_.steps[step].statement, edits_[step]) + comment, step);
      for (const std::string& text : edits_[step].after) add(text + comment, step);
    }
    is_shifted_ = is_shifted_ || std::ssize(lines_) != line.number;
  }

  void add(std::string text, int step) {
    lines_.push_back(std::move(text));
    result_.steps.push_back(step);
  }

  const ProgramGraph& graph_;
  const Choices& choices_;
  const Model& model_;
  const Labels& labels_;
  NameSource names_;
  std::vector<Edit> edits_;
  /// For each station, the name of the copy that stands for its variable; empty for the variable itself.
  std::vector<std::string> copies_;
  std::vector<std::string> lines_;
  bool is_shifted_ = false;
  Rewritten result_;
};

}  // namespace

Rewritten rewrite(const Scenario& scenario, const ProgramGraph& graph, const Choices& choices, const Model& model,
                  const Labels& labels) {
  return Rewriter(scenario, graph, choices, model, labels).run();
}

}  // namespace shardsim::planning
