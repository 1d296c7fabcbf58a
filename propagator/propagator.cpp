#include "propagator/propagator.hpp"

#include <algorithm>

#include "propagator/axis_rules.hpp"
#include "propagator/decision_cache.hpp"
#include "propagator/derived_rules.hpp"
#include "propagator/evaluate.hpp"
#include "propagator/pending_price.hpp"
#include "propagator/placement_tracer.hpp"
#include "propagator/search.hpp"
#include "propagator/tracer.hpp"
#include "propagator/whole_mesh.hpp"

namespace shardsim {
namespace {

using Route = Decision::Route;

constexpr size_t kMaxNesting = 64;
/// How many of the strategies from derived rules are costed on the real mesh.
constexpr size_t kDerivedStrategies = 3;
/// How many strategies are weighed against one that leaves a result pending.
constexpr size_t kPricedStrategies = 16;

thread_local int rank_being_asked = 0;

struct Candidate {
  Decision decision;
  Score score;
};

/// Ends the whole propagation: no other placements would fare better.
class NestedTooDeeply : public Refusal {
 public:
  using Refusal::Refusal;
};

/// Keeps an op on a stack while its decomposition or expansion is traced.
class Entered {
 public:
  Entered(std::vector<const Op*>& stack, const Op& op) : stack_(stack) {
    if (stack.size() == kMaxNesting) {
      throw NestedTooDeeply(
          fmt::format("{}: decompositions nest more than {} deep; is there a cycle?", op.name, kMaxNesting));
    }
    stack.push_back(&op);
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { stack_.pop_back(); }

 private:
  std::vector<const Op*>& stack_;
};

Candidate candidate_from(Choice choice, Route route, const Query& query, const Tensors& outputs) {
  Decision decision;
  decision.route = route;
  decision.inputs = std::move(choice.strategy.inputs);
  decision.outputs.reserve(outputs.size());
  auto placements = choice.strategy.outputs.begin();
  for (const Tensor& output : outputs) {
    decision.outputs.push_back({output, query.mesh, output.defined() ? std::move(*placements++) : Placements()});
  }
  decision.cost = choice.score.cost();
  decision.rules = std::move(choice.rules);
  decision.plain_kernel = query.call.op().given_rules.has_value();
  decision.gives_up_placements = choice.score.given_up > 0;
  return {std::move(decision), choice.score};
}

/// Puts back the inputs that results alias or that are written, which a decomposition must get as they lie.
std::vector<Placements> with_aliased_inputs_kept(const Query& query, std::vector<Placements> inputs) {
  const std::vector<Parameter>& arguments = query.call.op().schema.arguments;
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (arguments[position].alias.empty() && !arguments[position].written) continue;
    for (const int slot : query.call.slots(static_cast<int>(position))) {
      inputs[static_cast<size_t>(slot)] = query.placements[static_cast<size_t>(slot)];
    }
  }
  return inputs;
}

bool is_free(const Score& score) { return !score.moves_written && score.traffic == 0 && score.collectives == 0; }

void check_query(const Query& query) {
  const auto fits = [&](const Placements& placements) { return std::ssize(placements) == query.mesh.ndim(); };
  if (query.placements.size() != query.call.tensors().size() ||
      !std::all_of(query.placements.begin(), query.placements.end(), fits)) {
    refuse("each of its {} tensors needs {} placement(s), one for each mesh axis", query.call.tensors().size(),
           query.mesh.ndim());
  }
}

}  // namespace

struct Propagator::Impl {
  Propagator& self;
  const Registry& registry;
  PropagatorOptions options;
  DecisionCache cache;
  DecisionCache for_use;
  std::vector<const Op*> decomposing = {};
  std::vector<const Op*> expanding = {};

  /// The best `limit` candidates, the best first. Refusals start with the op's name.
  std::vector<Candidate> rank(const Query& query, size_t limit) {
    const Op& op = query.call.op();
    try {
      check_query(query);
      std::vector<Candidate> found =
          strategy_source(op) == StrategySource::decomposition ? decomposed(query, limit) : local(query, limit);
      const auto better = [](const Candidate& a, const Candidate& b) { return a.score < b.score; };
      if (found.size() > 1) std::stable_sort(found.begin(), found.end(), better);
      if (op.expansion && !op.given_rules) add_expansion(query, found);
      found.resize(std::min(found.size(), limit));
      return found;
    } catch (const NestedTooDeeply&) {
      throw;
    } catch (const Refusal& refusal) {
      if (std::string_view(refusal.what()).starts_with(op.name + ':')) throw;
      refuse("{}: {}", op.name, refusal.what());
    }
  }

  Rules rules_of(const Query& query, const Tensors& outputs) const {
    const Op& op = query.call.op();
    if (op.given_rules) return given_rules_for(query, outputs);
    if (strategy_source(op) != StrategySource::rules) return {};
    RuleSet rules(query, outputs);
    op.rules(rules);
    return applicable_rules(query, outputs, rules.rules());
  }

  /// The outputs; nothing where they come from a decomposition that reads data.
  std::optional<Tensors> outputs_of(const Call& call) const {
    try {
      return infer_outputs(registry, call);
    } catch (const DataDependent&) {
      return std::nullopt;
    }
  }

  Candidate reading_data(const Query& query) const {
    const Selection selection(query, {}, options);
    const std::vector whole(query.placements.size(), replicated(query.mesh));
    Candidate candidate =
        candidate_from(selection.assess({with_aliased_inputs_kept(query, whole), {}}), Route::decomposition, query, {});
    candidate.decision.plain_kernel = false;
    return candidate;
  }

  std::vector<Candidate> local(const Query& query, size_t limit) const {
    const std::optional<Tensors> outputs = outputs_of(query.call);
    // Where only some calls read values, as `index` with a mask does, the decomposition serves those.
    const Op& op = query.call.op();
    if (!outputs && (strategy_source(op) == StrategySource::none || (op.decomposition && !op.given_rules))) {
      return {reading_data(query)};
    }
    if (!outputs) refuse("its body reads values, so the shapes that its rules need are unknown");
    const Selection selection(query, *outputs, options);
    std::vector<Choice> choices;
    switch (strategy_source(op)) {
      case StrategySource::strategy_function:
        choices = ask_strategy_function(selection);
        break;
      case StrategySource::propagation_rule:
        choices.push_back(ask_propagation_rule(selection));
        break;
      default:
        choices = search_strategies(selection, rules_of(query, *outputs), limit);
    }
    std::vector<Candidate> found;
    for (Choice& choice : choices) found.push_back(candidate_from(std::move(choice), Route::local, query, *outputs));
    return found;
  }

  /// Brings the inputs to `inputs`, then runs the decomposition or the expansion on the real mesh.
  Candidate traced(const Query& query, Route route, std::vector<Placements> inputs) {
    const Op& op = query.call.op();
    const Trace trace = trace_placements(self, route == Route::expansion ? op.expansion : op.decomposition, query.call,
                                         query.mesh, inputs);
    Tensors outputs;
    Strategy strategy{std::move(inputs), {}};
    for (const TensorSpec& output : trace.outputs) {
      outputs.push_back(output.meta);
      if (output.meta.defined()) strategy.outputs.push_back(output.placements);
    }
    Choice choice = Selection(query, outputs, options).assess(std::move(strategy));
    choice.score += trace.cost;
    if (trace.gives_up_placements) ++choice.score.given_up;
    for (Rule& rule : choice.rules) {
      rule.even = trace.even;
      rule.nonempty = trace.nonempty;
    }
    return candidate_from(std::move(choice), route, query, outputs);
  }

  /// The input placements that the derived rules recommend, other than those that the inputs have.
  std::vector<std::vector<Placements>> recommended_inputs(const Query& query, const Tensors& outputs, size_t limit) {
    const std::vector whole(query.placements.size(), replicated(query.mesh));
    if (with_aliased_inputs_kept(query, whole) == query.placements && query.writes.empty()) return {};
    const Selection selection(query, outputs, options);
    Rules rules = applicable_rules(query, outputs, derive_rules(self, query));
    std::vector<std::vector<Placements>> recommended;
    for (Choice& choice : search_strategies(selection, std::move(rules), std::max(limit, kDerivedStrategies))) {
      std::vector<Placements> inputs = with_aliased_inputs_kept(query, std::move(choice.strategy.inputs));
      const bool known = inputs == query.placements || std::count(recommended.begin(), recommended.end(), inputs) > 0;
      if (!known) recommended.push_back(std::move(inputs));
    }
    return recommended;
  }

  std::vector<Candidate> decomposed(const Query& query, size_t limit) {
    const Entered entered(decomposing, query.call.op());
    std::vector<Candidate> found;
    std::string refusal;
    const auto consider = [&](std::vector<Placements> inputs) {
      try {
        found.push_back(traced(query, Route::decomposition, std::move(inputs)));
      } catch (const DataDependent&) {
        found.push_back(reading_data(query));
      } catch (const NestedTooDeeply&) {
        throw;
      } catch (const Refusal& error) {
        // An inner propagation rule may refuse some placements and accept others.
        if (refusal.empty()) refusal = error.what();
      }
    };
    const std::optional<Tensors> outputs = outputs_of(query.call);
    if (!outputs) return {reading_data(query)};
    consider(query.placements);
    const bool settled = !found.empty() && limit == 1 && is_free(found.front().score);
    if (!settled && query.mesh.size() > 1) {
      for (std::vector<Placements>& inputs : recommended_inputs(query, *outputs, limit)) consider(std::move(inputs));
    }
    if (found.empty()) throw Refusal(refusal);
    return found;
  }

  /// Adds the op's expansion: in front if it is strictly cheaper than the best so far, else behind.
  void add_expansion(const Query& query, std::vector<Candidate>& found) {
    const Op& op = query.call.op();
    const Score best = found.front().score;
    if (best.traffic == 0 || std::count(expanding.begin(), expanding.end(), &op) > 0) return;
    const Entered entered(expanding, op);
    try {
      Candidate expansion = traced(query, Route::expansion, query.placements);
      if (expansion.decision.outputs.empty()) return;
      const auto price = [](const Score& s) { return std::tie(s.seconds, s.traffic, s.collectives); };
      found.insert(price(expansion.score) < price(best) ? found.begin() : found.end(), std::move(expansion));
    } catch (const Refusal&) {
      // The call itself is sound, so an expansion that cannot run merely does not apply.
    }
  }
};

Propagator::Propagator(const Registry& registry, PropagatorOptions options)
    : impl_(std::make_unique<Impl>(Impl{*this, registry, options, DecisionCache(options.cache_capacity),
                                        DecisionCache(options.cache_capacity)})) {}

Propagator::~Propagator() = default;

const Registry& Propagator::registry() const { return impl_->registry; }

const PropagatorOptions& Propagator::options() const { return impl_->options; }

std::shared_ptr<const Decision> Propagator::propagate(const Query& query) {
  // Inside an expansion its op is not expanded again, so answers there may differ from the usual ones.
  const bool cacheable =
      (impl_->expanding.empty() || query.mesh.size() == 1) && query.placements.size() == query.call.tensors().size();
  if (cacheable) {
    if (std::shared_ptr<const Decision> known = impl_->cache.find(query)) return known;
  }
  auto decision = std::make_shared<const Decision>(propagate_uncached(query));
  if (cacheable) impl_->cache.insert(query, decision);
  return decision;
}

Decision Propagator::propagate_uncached(const Query& query) {
  return std::move(impl_->rank(query, 1).front().decision);
}

std::shared_ptr<const Decision> Propagator::propagate_for_use(const Query& query) {
  std::shared_ptr<const Decision> usual = propagate(query);
  // Given rules are used as given, and a written result is priced already.
  const bool is_open = query.writes.empty() && !query.call.op().given_rules && !options().strict;
  if (!is_open || usual->cost.traffic == 0 || !leaves_pending(*usual)) return usual;
  if (std::shared_ptr<const Decision> known = impl_->for_use.find(query)) return known;
  std::vector<Decision> found = candidates(query, kPricedStrategies);
  const size_t best = cheapest_in_use(found, options().planner);
  std::shared_ptr<const Decision> decision =
      best == 0 ? usual : std::make_shared<const Decision>(std::move(found[best]));
  impl_->for_use.insert(query, decision);
  return decision;
}

std::vector<Decision> Propagator::candidates(const Query& query, size_t limit) {
  std::vector<Decision> decisions;
  if (limit == 0) return decisions;
  // A wider search may spend its allowance elsewhere, so the choice itself comes from the usual one.
  decisions.push_back(*propagate(query));
  for (Candidate& candidate : impl_->rank(query, limit)) {
    const Decision& chosen = decisions.front();
    const bool is_chosen = candidate.decision.route == chosen.route && candidate.decision.inputs == chosen.inputs &&
                           candidate.decision.outputs == chosen.outputs;
    if (!is_chosen && decisions.size() < limit) decisions.push_back(std::move(candidate.decision));
  }
  return decisions;
}

Rules Propagator::one_axis_rules(const Query& query) {
  check_query(query);
  const std::optional<Tensors> outputs = impl_->outputs_of(query.call);
  if (!outputs) return {};
  if (strategy_source(query.call.op()) == StrategySource::decomposition) return derive_rules(*this, query);
  return impl_->rules_of(query, *outputs);
}

int asking_rank() { return rank_being_asked; }

void set_asking_rank(int rank) { rank_being_asked = rank; }

}  // namespace shardsim
