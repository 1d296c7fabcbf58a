#include "sim/plan/choices.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "propagator/axis_rules.hpp"
#include "sim/explain/explain.hpp"
#include "sim/plan/work.hpp"

namespace shardsim::planning {
namespace {

using Task = ProgramGraph::Task;
using Row = std::vector<int>;

/// Up to this many plain layouts of a shape, all are weighed. Of more, those that leave ranks empty are not.
constexpr size_t kFewLayouts = 64;
constexpr size_t kMaxPlainLayouts = 256;
/// Layouts that only calls bring about, such as `_S` and `P(avg)`, for each plain one.
constexpr size_t kLayoutsPerPlainOne = 2;
constexpr size_t kMinRoom = 24;
constexpr size_t kMaxLayouts = 384;
constexpr size_t kMaxRuleProducts = 20'000;
/// How often the new layouts that calls bring about are offered to all calls again.
constexpr int kGrowingRounds = 2;
constexpr int kMaxSettlingRounds = 3;

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
}

/// Visits the first `limit` ways to take one of `counts[i]` options in each position i.
void for_each_product(const std::vector<size_t>& counts, size_t limit,
                      FunctionRef<void(const std::vector<size_t>&)> visit) {
  std::vector<size_t> taken(counts.size());
  for (size_t visited = 0; visited < limit; ++visited) {
    visit(taken);
    size_t position = counts.size();
    while (position > 0 && ++taken[position - 1] == counts[position - 1]) taken[--position] = 0;
    if (position == 0) return;
  }
}

/// The layouts of one shape and dtype, while they are collected.
class LayoutSet {
 public:
  LayoutSet(Layouts& layouts, const Mesh& mesh)
      : layouts_(layouts), mesh_(mesh), on_axis_(static_cast<size_t>(mesh.ndim())) {
    std::vector<Placements> plain = plain_layouts();
    allows_empty_ranks_ = plain.size() <= kFewLayouts;
    std::erase_if(plain, [&](const Placements& placements) { return !is_sensible(placements); });
    const auto busy_axes = [](const Placements& list) {
      return std::count_if(list.begin(), list.end(), [](const Placement& p) { return !p.is_replicate(); });
    };
    std::stable_sort(plain.begin(), plain.end(),
                     [&](const Placements& a, const Placements& b) { return busy_axes(a) < busy_axes(b); });
    plain.resize(std::min(plain.size(), kMaxPlainLayouts));
    for (const Placements& placements : plain) insist(placements);
    plain_count_ = plain.size();
    room_ = std::clamp(plain.size() * kLayoutsPerPlainOne, kMinRoom, kMaxLayouts);
  }

  const Layouts& layouts() const { return layouts_; }
  const Placements& operator[](int layout) const { return layouts_.placements[static_cast<size_t>(layout)]; }
  int size() const { return static_cast<int>(layouts_.size()); }
  size_t plain_count() const { return plain_count_; }
  const Placements& on_axis(size_t axis) const { return on_axis_[axis]; }

  /// -1 if it is not among them.
  int find(const Placements& placements) const {
    const auto found = positions_.find(placements);
    return found == positions_.end() ? -1 : found->second;
  }

  int insist(const Placements& placements) {
    const auto [position, is_new] = positions_.try_emplace(placements, size());
    if (!is_new) return position->second;
    layouts_.placements.push_back(placements);
    layouts_.bytes.push_back(static_cast<double>(largest_piece_bytes({layouts_.meta, mesh_, placements})));
    for (size_t axis = 0; axis < placements.size(); ++axis) add_once(on_axis_[axis], placements[axis]);
    return position->second;
  }

  /// -1 if there is no room for it.
  int offer(const Placements& placements) {
    const int known = find(placements);
    if (known >= 0 || layouts_.size() >= room_) return known;
    return layouts_.is_large() && leaves_ranks_empty(placements) ? -1 : insist(placements);
  }

  bool leaves_ranks_empty(const Placements& placements) const {
    return std::any_of(placements.begin(), placements.end(), [&](const Placement& p) {
      return p.is_shard() && local_size_bounds(layouts_.meta.size(p.dim), p.dim, mesh_, placements).smallest == 0;
    });
  }

 private:
  struct Hash {
    size_t operator()(const Placements& placements) const { return hash_placements(placements); }
  };

  std::vector<Placements> plain_layouts() const {
    Placements options = {Placement::replicate()};
    for (int dim = 0; dim < layouts_.meta.ndim(); ++dim) options.push_back(Placement::shard(dim));
    if (is_floating(layouts_.meta.dtype()) && can_be_pending(layouts_.meta.dtype(), Reduction::sum))
      options.push_back(Placement::partial());
    std::vector<size_t> counts;
    for (const MeshAxis& axis : mesh_.axes()) counts.push_back(axis.size > 1 ? options.size() : 1);
    std::vector<Placements> plain;
    for_each_product(counts, kMaxRuleProducts, [&](const std::vector<size_t>& taken) {
      Placements& placements = plain.emplace_back();
      for (const size_t option : taken) placements.push_back(options[option]);
    });
    return plain;
  }

  bool is_sensible(const Placements& placements) const {
    return allows_empty_ranks_ || !leaves_ranks_empty(placements);
  }

  Layouts& layouts_;
  const Mesh& mesh_;
  std::unordered_map<Placements, int, Hash> positions_;
  std::vector<Placements> on_axis_;
  bool allows_empty_ranks_ = true;
  size_t plain_count_ = 0;
  size_t room_ = 0;
};

/// The table that equal tasks share, while it is filled.
class TableBuilder {
 public:
  TableBuilder(const Task& task, std::vector<LayoutSet*> sets, Table& table, Propagator& propagator,
               const Choices& choices)
      : task_(task), sets_(std::move(sets)), table_(table), propagator_(propagator), choices_(choices) {
    for (const LayoutSet* set : sets_) table_.columns.push_back({&set->layouts()});
  }

  const Table& table() const { return table_; }

  /// The row for a task as it ran line by line. `lay` holds the placements of each column.
  int add_usual(const Task& task, const std::vector<Placements>& lay) {
    Row row;
    for (size_t column = 0; column < lay.size(); ++column) row.push_back(sets_[column]->insist(lay[column]));
    if (task.kind == Task::Kind::call) {
      for (size_t slot = 0; slot < task.decision.inputs.size(); ++slot) sets_[slot]->insist(task.decision.inputs[slot]);
      usual_.insert(Row(row.begin(), row.begin() + std::ssize(task.uses)));
      return add_call(row, task.decision);
    }
    if (task.kind == Task::Kind::redistribute) return add_redistribution(row[0]);
    return add({sets_[0]->insist(task.target)}, 0, 0);
  }

  /// Tries the layouts that are known by now. Unless it may `grow` them, it drops rows that need others.
  void extend(bool grow) {
    grows_ = grow;
    if (task_.kind == Task::Kind::redistribute) {
      for (int layout = 0; layout < sets_[0]->size(); ++layout) add_redistribution(layout);
    }
    if (task_.kind != Task::Kind::call || task_.is_frozen) return;
    for (const Row& row : usual_) settle(row);
    const Rules rules = rules_for_known_layouts();
    try_products(rules);
    for (size_t use = 0; use < task_.uses.size(); ++use) {
      if (task_.uses[use].is_rigid || rules.empty()) try_each_layout(use);
    }
  }

 private:
  size_t slots() const { return task_.query.placements.size(); }

  Query query_for(const Row& row) const {
    Query query = task_.query;
    for (size_t slot = 0; slot < slots(); ++slot) query.placements[slot] = (*sets_[slot])[row[slot]];
    for (size_t write = 0; write < task_.written.size(); ++write) {
      const auto use = static_cast<size_t>(task_.written[write]);
      query.writes[write].placements = (*sets_[use])[row[use]];
    }
    return query;
  }

  /// An op lists rules only for the kinds of placement that it is shown.
  Rules rules_for_known_layouts() {
    const StrategySource source = strategy_source(task_.query.call.op());
    if (source == StrategySource::strategy_function || source == StrategySource::propagation_rule) return {};
    for (size_t slot = 0; slot < slots(); ++slot) {
      for (int layout = 0; layout < sets_[slot]->size(); ++layout) {
        bool shows_more = false;
        for (Placement kind : (*sets_[slot])[layout]) {
          kind.dim = 0;
          const size_t before = shown_.size();
          add_once(shown_, kind);
          shows_more |= shown_.size() > before;
        }
        if (!shows_more) continue;
        Row row(task_.uses.size());
        row[slot] = layout;
        try {
          for (const Rule& rule : propagator_.one_axis_rules(query_for(row))) add_once(rules_, rule);
        } catch (const Refusal&) {
          // Then these placements have no rules to offer.
        }
      }
    }
    return rules_;
  }

  void try_products(const Rules& rules) {
    const Mesh& mesh = choices_.mesh;
    const size_t uses = task_.uses.size();
    // For each axis, the placements of all uses under each rule that can apply there.
    std::vector<std::vector<Placements>> options(static_cast<size_t>(mesh.ndim()), {Placements(uses)});
    std::vector<size_t> counts;
    for (size_t axis = 0; axis < options.size(); ++axis) {
      for (const Rule& rule : rules) {
        Placements lying = rule.inputs;
        lying.resize(uses);
        for (size_t write = 0; write < task_.written.size(); ++write) {
          const auto use = static_cast<size_t>(task_.written[write]);
          const auto output = static_cast<size_t>(task_.query.writes[write].output);
          if (use >= slots() && output < rule.outputs.size()) lying[use] = rule.outputs[output];
        }
        bool is_known = mesh.size(static_cast<int>(axis)) > 1;
        for (size_t use = 0; use < uses; ++use) {
          const Placements& known = sets_[use]->on_axis(axis);
          is_known = is_known && std::find(known.begin(), known.end(), lying[use]) != known.end();
        }
        if (is_known) add_once(options[axis], lying);
      }
      counts.push_back(options[axis].size());
    }
    Placements placements(options.size());
    for_each_product(counts, kMaxRuleProducts, [&](const std::vector<size_t>& taken) {
      Row row;
      for (size_t use = 0; use < uses; ++use) {
        for (size_t axis = 0; axis < taken.size(); ++axis) placements[axis] = options[axis][taken[axis]][use];
        row.push_back(sets_[use]->find(placements));
        if (row.back() < 0) return;
      }
      settle(std::move(row));
    });
  }

  /// One tensor lies in each of its layouts, alone, and with those that have its shape and are as rigid.
  void try_each_layout(size_t use) {
    for (int layout = 0; layout < sets_[use]->size(); ++layout) {
      Row row(task_.uses.size());
      row[use] = layout;
      settle(row);
      for (size_t other = 0; other < row.size(); ++other) {
        if (sets_[other] == sets_[use] && task_.uses[other].is_rigid == task_.uses[use].is_rigid) row[other] = layout;
      }
      settle(std::move(row));
    }
  }

  /// Asks the propagator, brings the uses that may move to where it wants them, and adds the row that it then takes.
  void settle(Row row) {
    for (int round = 0; round < kMaxSettlingRounds && tried_.insert(row).second; ++round) {
      std::shared_ptr<const Decision> decision;
      try {
        const Query query = query_for(row);
        decision = task_.is_read ? propagator_.propagate_for_use(query) : propagator_.propagate(query);
      } catch (const Refusal&) {
        return;
      }
      Row wanted = row;
      for (size_t slot = 0; slot < slots(); ++slot) {
        if (!task_.uses[slot].is_rigid) wanted[slot] = layout_in(slot, decision->inputs[slot]);
        if (wanted[slot] < 0) return;
      }
      if (wanted == row) return add_settled(std::move(row), *decision);
      row = std::move(wanted);
    }
  }

  int layout_in(size_t column, const Placements& placements) {
    return grows_ ? sets_[column]->offer(placements) : sets_[column]->find(placements);
  }

  void add_settled(Row row, const Decision& decision) {
    if (decision.outputs.size() != task_.decision.outputs.size()) return;
    // A body that reads values shows its results only by running.
    if (decision.outputs.empty() && !task_.outputs.empty()) return;
    for (size_t output = 0; output < task_.outputs.size(); ++output) {
      if (task_.outputs[output] < 0) continue;
      row.push_back(layout_in(row.size(), decision.outputs[output].placements));
      if (row.back() < 0) return;
    }
    add_call(row, decision);
  }

  int add_call(const Row& row, const Decision& decision) {
    const Call& call = task_.query.call;
    const Objective& objective = choices_.objective;
    const double work = objective.flops > 0 ? work_of(call.op(), call.tensors(), decision, choices_.mesh) : 0;
    double cost = objective.price(decision.cost, work) + task_.refreshes * objective.price(decision.cost);
    double scratch = 0;
    for (size_t slot = 0; slot < slots(); ++slot) {
      const Placements& lying = (*sets_[slot])[row[slot]];
      if (lying == decision.inputs[slot]) continue;
      const TensorSpec brought{call.tensors()[slot], choices_.mesh, decision.inputs[slot]};
      scratch += static_cast<double>(largest_piece_bytes(brought));
      if (task_.write_backs > 0)
        cost += task_.write_backs * objective.price(redistribution_cost(brought, lying, choices_.planner));
    }
    return add(row, cost, scratch);
  }

  int add_redistribution(int source) {
    const Row row = {source, sets_[1]->insist(task_.target)};
    if (const auto known = rows_.find(row); known != rows_.end()) return known->second;
    const TensorSpec spec{sets_[0]->layouts().meta, choices_.mesh, (*sets_[0])[source]};
    return add(row, choices_.objective.price(redistribution_cost(spec, task_.target, choices_.planner)), 0);
  }

  int add(const Row& row, double cost, double scratch) {
    const auto [position, is_new] = rows_.try_emplace(row, static_cast<int>(table_.rows()));
    if (!is_new) return position->second;
    for (size_t column = 0; column < row.size(); ++column) table_.columns[column].layout.push_back(row[column]);
    table_.cost.push_back(cost);
    if (scratch > 0 || !table_.scratch.empty()) {
      table_.scratch.resize(table_.rows());
      table_.scratch.back() = scratch;
    }
    return position->second;
  }

  const Task& task_;
  std::vector<LayoutSet*> sets_;
  Table& table_;
  Propagator& propagator_;
  const Choices& choices_;
  std::map<Row, int> rows_;
  std::set<Row> tried_;
  std::set<Row> usual_;
  Placements shown_;
  Rules rules_;
  bool grows_ = true;
};

class Lister {
 public:
  Lister(const ProgramGraph& graph, Propagator& propagator, Choices& choices)
      : graph_(graph), propagator_(propagator), choices_(choices) {
    for (const ProgramGraph::Variable& variable : graph.variables) {
      const Tensor& meta = variable.spec.meta;
      auto found = sets_by_kind_.find(describe(meta));
      if (found == sets_by_kind_.end()) {
        Layouts& layouts = choices.layouts.emplace_back(Layouts{Tensor::meta(meta.shape(), meta.dtype())});
        found = sets_by_kind_.try_emplace(describe(meta), layouts, choices.mesh).first;
      }
      sets_.push_back(&found->second);
      found->second.insist(variable.spec.placements);
    }
  }

  bool run(const std::vector<bool>& is_free, const Deadline& deadline) {
    for (const Task& task : graph_.tasks) add_task(task);
    for (int round = 0; round <= kGrowingRounds; ++round) {
      for (TableBuilder& builder : builders_) {
        if (deadline.has_passed()) return false;
        builder.extend(round < kGrowingRounds);
      }
    }
    for (size_t variable = 0; variable < sets_.size(); ++variable) {
      const LayoutSet& set = *sets_[variable];
      const int usual = set.find(graph_.variables[variable].spec.placements);
      Row all;
      Row storable;
      for (int layout = 0; layout < set.size(); ++layout) all.push_back(layout);
      choices_.variables.push_back({&holding_table(set, all), usual});
      if (variable >= is_free.size()) continue;
      for (int layout = 0; is_free[variable] && std::cmp_less(layout, set.plain_count()); ++layout) {
        if (layout != usual && !has_partial(set[layout])) storable.push_back(layout);
      }
      storable.insert(storable.begin(), usual);
      choices_.inputs.push_back({&holding_table(set, storable), 0});
    }
    return true;
  }

 private:
  Table& new_table() {
    Table& table = choices_.tables.emplace_back();
    table.id = static_cast<int>(choices_.tables.size()) - 1;
    return table;
  }

  const Table& holding_table(const LayoutSet& set, const Row& layouts) {
    const Table*& known = holding_tables_[&set][layouts];
    if (known != nullptr) return *known;
    Table& table = new_table();
    table.columns = {{&set.layouts(), layouts}};
    table.cost.assign(layouts.size(), 0);
    known = &table;
    return table;
  }

  /// Equal for tasks that have the same choices.
  std::string signature(const Task& task) const {
    if (task.is_frozen) return std::to_string(choices_.tasks.size());
    std::string text = fmt::format("{} {} {} {} {}", static_cast<int>(task.kind), task.is_read, task.refreshes,
                                   task.write_backs, to_string(task.target));
    if (task.kind == Task::Kind::call) text += to_string(task.query.call);
    for (const ProgramGraph::Use& use : task.uses) {
      const Tensor& meta = graph_.variables[use.variable].spec.meta;
      text += fmt::format(" {} {} {}", describe(meta), to_string(meta.strides()), use.is_rigid);
    }
    for (const int use : task.written) text += fmt::format(" writes {}", use);
    for (const int output : task.outputs) text += output < 0 ? '-' : '+';
    return text;
  }

  void add_task(const Task& task) {
    std::vector<LayoutSet*> sets;
    std::vector<Placements> lay;
    const auto add_column = [&](int variable) {
      sets.push_back(sets_[variable]);
      lay.push_back(graph_.variables[variable].spec.placements);
    };
    for (const ProgramGraph::Use& use : task.uses) add_column(use.variable);
    for (const int output : task.outputs) {
      if (output >= 0) add_column(output);
    }
    TableBuilder*& builder = builders_by_signature_[signature(task)];
    if (builder == nullptr)
      builder = &builders_.emplace_back(task, std::move(sets), new_table(), propagator_, choices_);
    choices_.tasks.push_back({&builder->table(), builder->add_usual(task, lay)});
  }

  const ProgramGraph& graph_;
  Propagator& propagator_;
  Choices& choices_;
  std::unordered_map<std::string, LayoutSet> sets_by_kind_;
  /// By variable.
  std::vector<LayoutSet*> sets_;
  std::deque<TableBuilder> builders_;
  std::unordered_map<std::string, TableBuilder*> builders_by_signature_;
  std::unordered_map<const LayoutSet*, std::map<Row, const Table*>> holding_tables_;
};

}  // namespace

bool list_choices(const ProgramGraph& graph, const std::vector<bool>& is_free, Propagator& propagator,
                  const Deadline& deadline, Choices& choices) {
  return Lister(graph, propagator, choices).run(is_free, deadline);
}

}  // namespace shardsim::planning
