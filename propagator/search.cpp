#include "propagator/search.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace shardsim {
namespace {

/// The allowance counts steps and not time, so that every rank stops at the same point.
constexpr int64_t kAllowance = 400'000;
constexpr int64_t kStepsPerCost = 20;
constexpr int kImprovingRounds = 2;
/// The memo's keys have one byte for each axis.
constexpr size_t kMaxOptions = 255;
/// How many earlier tensors are compared with a new one, to cost equal ones once.
constexpr size_t kMergeWindow = 16;

/// A rule that may be taken on some axis.
struct Option {
  size_t rule = 0;
  Score score;
  /// The bytes of the tensors that it would move. Options that move less are tried first.
  double disturbed = 0;
};

/// A redistribution that strategies pay for: of an input before the call, or of an output after it.
struct Transfer {
  const Tensor* tensor = nullptr;
  /// The end that no rule changes: where an input lies, or where an output must end.
  const Placements* fixed = nullptr;
  bool is_input = true;
  size_t index = 0;
  /// How many equal tensors it stands for.
  int64_t count = 1;
  /// Nothing for placements whose reductions do not commute.
  std::unordered_map<uint64_t, std::optional<Cost>> costs = {};

  double bytes() const { return static_cast<double>(tensor->bytes()) * static_cast<double>(count); }
  const Placement& under(const Rule& rule) const { return is_input ? rule.inputs[index] : rule.outputs[index]; }
};

/// The index of the option taken on each axis.
using Path = std::array<uint8_t, kMaxMeshAxes>;

struct Found {
  Choice choice;
  /// The index of the rule on each axis, which is the fixed order that breaks ties.
  std::array<size_t, kMaxMeshAxes> order{};
  Path path{};
};

class Search {
 public:
  Search(const Selection& selection, Rules rules, size_t limit)
      : selection_(selection),
        query_(selection.query()),
        axes_(static_cast<size_t>(query_.mesh.ndim())),
        given_(query_.call.op().given_rules.has_value()),
        rules_(std::move(rules)),
        replicated_rule_(given_ ? rules_.size() : 0),
        limit_(std::max<size_t>(limit, 1)),
        scratch_(axes_) {
    rules_.insert(rules_.begin() + static_cast<ptrdiff_t>(replicated_rule_), selection.all_replicated());
    list_transfers();
    for (size_t axis = 0; axis < axes_; ++axis) list_options(axis);
  }

  std::vector<Choice> run() {
    descend(0, {});
    if (steps_ > kAllowance) improve();
    std::vector<Choice> choices;
    for (Found& found : best_) choices.push_back(std::move(found.choice));
    return choices;
  }

 private:
  void list_transfers() {
    const Tensors& inputs = selection_.inputs();
    transfers_.reserve(inputs.size() + selection_.conversions().size());
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const auto equal = [&](const Transfer& other) {
        return other.tensor->shape() == inputs[slot].shape() && other.tensor->dtype() == inputs[slot].dtype() &&
               *other.fixed == query_.placements[slot] && std::all_of(rules_.begin(), rules_.end(), [&](const Rule& r) {
                 return other.under(r) == r.inputs[slot];
               });
      };
      const auto window = transfers_.end() - static_cast<ptrdiff_t>(std::min(transfers_.size(), kMergeWindow));
      if (const auto twin = std::find_if(window, transfers_.end(), equal); twin != transfers_.end()) {
        ++twin->count;
      } else {
        transfers_.push_back({&inputs[slot], &query_.placements[slot], true, slot});
      }
    }
    for (const Selection::Conversion& conversion : selection_.conversions()) {
      transfers_.push_back({&selection_.outputs()[conversion.output], &conversion.target, false, conversion.output});
    }
  }

  /// Whether a rule has a point on this axis. One that only passes pending values needs one that is
  /// pending there, and one with `_S` needs a tensor that is cut so.
  bool has_a_point(const Rule& rule, size_t axis) const {
    bool cuts = false;
    bool pends = false;
    bool strided = false;
    for (const Transfer& transfer : transfers_) {
      const Placement& placement = transfer.under(rule);
      if (placement.is_partial()) {
        if (lies_alike(placement, (*transfer.fixed)[axis])) return true;
        pends |= transfer.is_input;
      } else if (placement.is_shard() && placement.factor > 1) {
        if (std::find(transfer.fixed->begin(), transfer.fixed->end(), placement) != transfer.fixed->end()) return true;
        strided |= transfer.is_input && rule.any_shard_kind;
      }
      cuts |= placement.is_shard();
    }
    return !strided && (cuts || !pends);
  }

  void list_options(size_t axis) {
    std::vector<Option>& options = options_[axis];
    options.reserve(rules_.size());
    for (size_t index = 0; index < rules_.size(); ++index) {
      const Rule& rule = rules_[index];
      if (!given_ && !has_a_point(rule, axis)) continue;
      Option option{index, {}, 0};
      bool reachable = true;
      for (const Transfer& transfer : transfers_) {
        const auto [from, to] = ends(transfer, rule, axis);
        reachable &= !transfer.is_input || may_become(from, to);
        if (!from.is_replicate() && !lies_alike(from, to)) {
          option.disturbed += transfer.bytes() * (to.is_shard() ? 1 : 2);
        }
      }
      if (!reachable) continue;
      option.score = selection_.score_on_axis(rule, static_cast<int>(axis));
      options.push_back(option);
    }
    const auto promise = [](const Option& o) { return std::tie(o.score.moves_written, o.disturbed, o.score, o.rule); };
    std::sort(options.begin(), options.end(),
              [&](const Option& a, const Option& b) { return promise(a) < promise(b); });
    if (options.size() > kMaxOptions) {
      options.resize(kMaxOptions - 1);
      options.push_back({replicated_rule_, selection_.score_on_axis(rules_[replicated_rule_], static_cast<int>(axis))});
    }
  }

  static std::pair<const Placement&, const Placement&> ends(const Transfer& transfer, const Rule& rule, size_t axis) {
    const Placement& fixed = (*transfer.fixed)[axis];
    if (transfer.is_input) return {fixed, transfer.under(rule)};
    return {transfer.under(rule), fixed};
  }

  const Rule& rule_on(size_t axis) const { return rules_[options_[axis][path_[axis]].rule]; }

  /// Traffic that the first `axes` of the path cause whatever follows, from counting who must receive each element.
  int64_t least_traffic(const Transfer& transfer, size_t axes) const {
    double kept_pending = 1;
    double addends = 1;
    double holders = 1;
    double receivers = 1;
    for (size_t axis = 0; axis < axes; ++axis) {
      const auto [from, to] = ends(transfer, rule_on(axis), axis);
      const double size = query_.mesh.size(static_cast<int>(axis));
      if (to.is_partial()) {
        if (lies_alike(from, to)) kept_pending *= size;
        continue;
      }
      if (from.is_partial()) addends *= size;
      if (to.is_replicate()) receivers *= size;
      if (to.is_replicate() && from.is_replicate()) holders *= size;
    }
    const double sends = addends > 1 ? addends - 1 + receivers - 1 : receivers - holders;
    constexpr double kLargestExact = 0x1p53;
    return static_cast<int64_t>(std::min(sends * kept_pending * transfer.bytes(), kLargestExact));
  }

  /// The cost of a transfer under the whole path.
  const std::optional<Cost>& cost_of(Transfer& transfer) {
    uint64_t key = 0;
    for (size_t axis = 0; axis < axes_; ++axis) {
      scratch_[axis] = transfer.under(rule_on(axis));
      size_t first_alike = 0;
      while (transfer.under(rules_[options_[axis][first_alike].rule]) != scratch_[axis]) ++first_alike;
      key = key << 8 | first_alike;
    }
    const auto [entry, is_new] = transfer.costs.try_emplace(key);
    if (is_new && reductions_commute(scratch_)) {
      steps_ += kStepsPerCost;
      const Cost one = transfer.is_input ? selection_.cost_between(*transfer.tensor, *transfer.fixed, scratch_)
                                         : selection_.cost_between(*transfer.tensor, scratch_, *transfer.fixed);
      entry->second = Cost{std::min(one.traffic, kMaxScoredTraffic / transfer.count) * transfer.count,
                           one.collectives * transfer.count, one.seconds * static_cast<double>(transfer.count)};
    }
    return entry->second;
  }

  bool beaten(const Score& least) const { return best_.size() == limit_ && best_.back().choice.score < least; }

  /// `score` holds what the axes before `axis` have earned, costs aside.
  void descend(size_t axis, const Score& score) {
    steps_ += static_cast<int64_t>(transfers_.size()) + 1;
    Score least = score;
    for (const Transfer& transfer : transfers_) least += Cost{least_traffic(transfer, axis)};
    if (beaten(least)) return;
    if (axis == axes_) return finish_path(least);
    for (size_t option = 0; option < options_[axis].size() && steps_ <= kAllowance; ++option) {
      path_[axis] = static_cast<uint8_t>(option);
      Score next = score;
      next += options_[axis][option].score;
      descend(axis + 1, next);
    }
  }

  /// Replaces the bounds in `score` by costs, and keeps the path if it is still among the best.
  void finish_path(Score score) {
    for (Transfer& transfer : transfers_) {
      const std::optional<Cost>& cost = cost_of(transfer);
      if (!cost) return;
      score.traffic -= least_traffic(transfer, axes_);
      score += *cost;
      if (beaten(score)) return;
    }
    Found found{{{}, {}, score}, {}, path_};
    for (size_t axis = 0; axis < axes_; ++axis) found.order[axis] = options_[axis][path_[axis]].rule;
    const auto place = std::lower_bound(best_.begin(), best_.end(), found, [](const Found& a, const Found& b) {
      return std::tie(a.choice.score, a.order) < std::tie(b.choice.score, b.order);
    });
    const bool known = place != best_.end() && place->order == found.order;
    if (known || static_cast<size_t>(place - best_.begin()) == limit_) return;

    found.choice.rules.reserve(axes_);
    for (size_t axis = 0; axis < axes_; ++axis) found.choice.rules.push_back(rule_on(axis));
    std::optional<Strategy> strategy = selection_.combine(found.choice.rules);
    if (!strategy) return;
    found.choice.strategy = std::move(*strategy);
    best_.insert(place, std::move(found));
    if (best_.size() > limit_) best_.pop_back();
  }

  void try_path() {
    Score score;
    for (size_t axis = 0; axis < axes_; ++axis) score += options_[axis][path_[axis]].score;
    descend(axes_, score);
  }

  void improve() {
    // The most promising path may not hold together, but all-`R` always does.
    path_ = {};
    try_path();
    for (size_t axis = 0; axis < axes_; ++axis) {
      path_[axis] = 0;
      while (options_[axis][path_[axis]].rule != replicated_rule_) ++path_[axis];
    }
    try_path();
    for (int round = 0; round < kImprovingRounds; ++round) {
      for (size_t axis = 0; axis < axes_; ++axis) {
        for (size_t option = 0; option < options_[axis].size(); ++option) {
          path_ = best_.front().path;
          path_[axis] = static_cast<uint8_t>(option);
          try_path();
        }
      }
    }
  }

  const Selection& selection_;
  const Query& query_;
  size_t axes_;
  bool given_;
  /// In the order that breaks ties: all-`R` comes before registered rules, and after given ones.
  Rules rules_;
  size_t replicated_rule_;
  size_t limit_;
  std::vector<Transfer> transfers_;
  std::array<std::vector<Option>, kMaxMeshAxes> options_;
  Path path_{};
  Placements scratch_;
  std::vector<Found> best_;
  int64_t steps_ = 0;
};

}  // namespace

std::vector<Choice> search_strategies(const Selection& selection, Rules rules, size_t limit) {
  return Search(selection, std::move(rules), limit).run();
}

}  // namespace shardsim
