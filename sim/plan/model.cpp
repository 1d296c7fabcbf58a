#include "sim/plan/model.hpp"

#include <algorithm>
#include <numeric>

namespace shardsim::planning {
namespace {

using Role = Station::Role;
using Task = ProgramGraph::Task;
using Use = ProgramGraph::Use;

/// In a long program, a tensor is put away only if it waits this many steps. In a short one, if it waits at all.
constexpr int kLongWait = 24;
constexpr int kShortProgram = 100;

class Builder {
 public:
  Builder(const ProgramGraph& graph, const Choices& choices, bool memory_matters)
      : graph_(graph),
        choices_(choices),
        lives_(graph.variables.size()),
        shortest_wait_(!memory_matters                       ? INT32_MAX
                       : graph.program_steps > kShortProgram ? kLongWait
                                                             : 2),
        memory_matters_(memory_matters) {
    for (const Task& task : graph.tasks) {
      for (const Use& use : task.uses) {
        lives_[use.variable].has_rigid_use |= use.is_rigid;
        if (!use.is_rigid) lives_[use.variable].uses.push_back({task.step, use.writes_before});
      }
    }
  }

  Model build() {
    model_.steps = std::max(graph_.program_steps, 1);
    model_.inputs.resize(choices_.inputs.size());
    for (task_ = 0; task_ < std::ssize(graph_.tasks); ++task_) add_task(graph_.tasks[task_]);
    task_ = -1;
    for (int input = 0; input < std::ssize(choices_.inputs); ++input) origin_of(input);
    add_charges();
    return std::move(model_);
  }

 private:
  struct Life {
    struct Visit {
      int step = 0;
      int writes_before = 0;
    };
    /// The uses that take a copy, and how many of them are past.
    std::vector<Visit> uses;
    size_t past = 0;
    bool has_rigid_use = false;
    /// The stations of the tensor itself, and of the copy that is held; -1 for none.
    int origin = -1;
    int held = -1;
    /// How much of a view's size it keeps alive; less than all if it repeats elements.
    double share = 1;
  };

  /// `place` tells the nodes of one task apart, alike in tasks that are alike.
  int add_node(const Choices::Place& choice, int place) {
    model_.network.nodes.push_back({choice.table});
    model_.usual.push_back(choice.usual);
    model_.owners.emplace_back(task_, place);
    return static_cast<int>(model_.usual.size()) - 1;
  }

  static int place_of(Role role, size_t column) { return 1 + static_cast<int>(column) * 8 + static_cast<int>(role); }

  int add_station(const Station& station) {
    model_.stations.push_back(station);
    return static_cast<int>(model_.stations.size()) - 1;
  }

  int add_linked(Station station, bool is_rigid) {
    station.edge = static_cast<int>(model_.network.edges.size());
    model_.network.edges.push_back({model_.stations[station.parent].port, station.port, is_rigid});
    return add_station(station);
  }

  int add_holder(Role role, int parent, size_t column, int operand = -1) {
    const int variable = model_.stations[parent].variable;
    const int node = add_node(choices_.variables[variable], place_of(role, column));
    return add_linked({role, variable, {node, 0}, graph_.tasks[task_].step, operand, parent}, false);
  }

  /// An input gets its node where it is first used, which keeps neighbours close in the order of nodes.
  int origin_of(int variable, size_t column = 0) {
    Life& life = lives_[variable];
    if (life.origin >= 0) return life.origin;
    model_.inputs[variable] = {add_node(choices_.inputs[variable], place_of(Role::made, column)), 0};
    life.origin = add_station({Role::made, variable, model_.inputs[variable]});
    return life.origin;
  }

  bool is_long_wait(int from, int until) const {
    return until - from >= shortest_wait_ && until < graph_.program_steps;
  }

  /// The station from which a use takes its tensor.
  int source_for(const Use& use, size_t column, int step) {
    Life& life = lives_[use.variable];
    const int origin = origin_of(use.variable, column);
    if (use.is_rigid) return origin;
    const int from = life.held >= 0 ? life.held : origin;
    life.held = -1;
    if (++life.past == life.uses.size() || life.uses[life.past].writes_before != use.writes_before) return from;
    const int shared = add_holder(Role::shared, from, column, use.operand);
    life.held =
        is_long_wait(step, life.uses[life.past].step) ? add_holder(Role::waiting, shared, column, use.operand) : shared;
    return shared;
  }

  void add_task(const Task& task) {
    std::vector<int> operands;
    for (size_t column = 0; column < task.uses.size(); ++column)
      operands.push_back(source_for(task.uses[column], column, task.step));
    const int node = add_node(choices_.tasks[task_], 0);
    int column = 0;
    for (const Use& use : task.uses) {
      operands[column] = add_linked(
          {Role::operand, use.variable, {node, column}, task.step, use.operand, operands[column]}, use.is_rigid);
      ++column;
    }
    if (!choices_.tasks[task_].table->scratch.empty())
      model_.charges.push_back({Charge::Kind::scratch, task.step, task.step, {node, 0}});
    for (size_t output = 0; output < task.outputs.size(); ++output) {
      if (task.outputs[output] < 0) continue;
      const int viewed = task.viewed[output];
      add_output(
          {Role::made, task.outputs[output], {node, column++}, task.step, -1, viewed < 0 ? -1 : operands[viewed]});
    }
  }

  void add_output(const Station& made) {
    const ProgramGraph::Variable& variable = graph_.variables[made.variable];
    Life& life = lives_[made.variable];
    life.origin = add_station(made);
    int writes = 0;
    if (made.parent >= 0) {
      const Station& operand = model_.stations[made.parent];
      const auto viewed = static_cast<double>(graph_.variables[operand.variable].spec.meta.numel());
      life.share = std::min(1.0, lives_[operand.variable].share * viewed /
                                     std::max(static_cast<double>(variable.spec.meta.numel()), 1.0));
      writes = graph_.tasks[task_].uses[operand.port.column].writes_before;
    }
    if (variable.name.empty() || made.step < graph_.first_open_step) return;
    const auto column = static_cast<size_t>(made.port.column);
    if (variable.can_be_replaced &&
        (life.has_rigid_use || is_written(life) || (variable.is_result && memory_matters_))) {
      life.origin = add_holder(Role::home, life.origin, column);
    } else if (!life.uses.empty() && life.uses[0].writes_before == writes &&
               is_long_wait(made.step, life.uses[0].step)) {
      life.held = add_holder(Role::kept, life.origin, column);
    }
  }

  static bool is_written(const Life& life) { return !life.uses.empty() && life.uses.back().writes_before > 0; }

  /// A tensor and its views take their memory once, and once more for each copy among them. So at each step the
  /// topmost station that is still needed is charged, and each edge below it that is.
  void add_charges() {
    const std::vector<Station>& stations = model_.stations;
    struct Span {
      int born = 0;
      /// It is needed itself; something below it is; something below another of its children is; something else is.
      int until = 0;
      int last = -1;
      int second_last = -1;
      int elsewhere = -1;
    };
    const int end = model_.steps - 1;
    std::vector<Span> spans(stations.size());
    for (size_t index = 0; index < stations.size(); ++index) {
      const Station& station = stations[index];
      const ProgramGraph::Variable& variable = graph_.variables[station.variable];
      const bool is_origin = std::cmp_equal(lives_[station.variable].origin, index);
      Span& span = spans[index];
      span.born = station.role == Role::home || station.role == Role::kept ? station.step + 1 : station.step;
      span.until = station.role == Role::made || station.role == Role::operand ? station.step : span.born - 1;
      if (is_origin && (variable.input >= 0 || variable.is_result)) span.until = end;
    }
    for (size_t index = stations.size(); index-- > 0;) {
      if (stations[index].parent < 0 || stations[index].step > end) continue;
      const int last = std::max(spans[index].last, spans[index].until);
      Span& parent = spans[stations[index].parent];
      parent.until = std::max(parent.until, spans[index].born - 1);
      parent.second_last = std::max(parent.second_last, std::min(parent.last, last));
      parent.last = std::max(parent.last, last);
    }
    for (size_t index = 0; index < stations.size(); ++index) {
      const Station& station = stations[index];
      if (station.step > end) continue;
      Span& span = spans[index];
      const int last = std::max(span.last, span.until);
      if (station.parent >= 0) {
        const Span& parent = spans[station.parent];
        span.elsewhere =
            std::max({parent.elsewhere, parent.until, last == parent.last ? parent.second_last : parent.last});
      }
      const auto add = [&](const Charge& charge) {
        if (charge.first <= charge.last) model_.charges.push_back(charge);
      };
      add({Charge::Kind::tensor, std::max(span.born, span.elsewhere + 1), std::max(span.until, span.second_last),
           station.port, -1, lives_[station.variable].share});
      if (station.edge >= 0 && !model_.network.edges[station.edge].is_rigid) {
        add({Charge::Kind::copy, span.born, std::min(last, span.elsewhere), station.port, station.edge});
      }
    }
  }

  const ProgramGraph& graph_;
  const Choices& choices_;
  std::vector<Life> lives_;
  int shortest_wait_;
  bool memory_matters_;
  int task_ = 0;
  Model model_;
};

}  // namespace

double Model::bytes(const Charge& charge, const Labels& labels) const {
  if (charge.kind == Charge::Kind::scratch)
    return network.nodes[charge.port.node].table->scratch[labels[charge.port.node]];
  const int layout = network.layout(charge.port, labels);
  if (charge.kind == Charge::Kind::copy && network.layout(network.edges[charge.edge].from, labels) == layout) return 0;
  return charge.share * network.column(charge.port).layouts->bytes[layout];
}

std::vector<double> Model::memory(const Labels& labels) const {
  std::vector<double> held(static_cast<size_t>(steps) + 1);
  for (const Charge& charge : charges) {
    const double taken = bytes(charge, labels);
    held[charge.first] += taken;
    held[charge.last + 1] -= taken;
  }
  held.pop_back();
  std::partial_sum(held.begin(), held.end(), held.begin());
  return held;
}

Model build_model(const ProgramGraph& graph, const Choices& choices, bool memory_matters) {
  return Builder(graph, choices, memory_matters).build();
}

}  // namespace shardsim::planning
