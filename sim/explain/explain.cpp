#include "sim/explain/explain.hpp"

#include <algorithm>
#include <unordered_map>

#include "sim/verify/rank_program.hpp"

namespace shardsim {
namespace {

using Outcome = Explanation::Outcome;

/// The planner's count of one redistribution stops at the first, and totals must stay within an int64.
constexpr int64_t kMaxMoveBytes = int64_t{1} << 56;
constexpr int64_t kMaxTotalBytes = int64_t{1} << 62;

int64_t placements_changed(const Query& query, const Decision& decision) {
  int64_t changed = 0;
  for (size_t slot = 0; slot < decision.inputs.size(); ++slot) {
    for (size_t axis = 0; axis < decision.inputs[slot].size(); ++axis) {
      changed += decision.inputs[slot][axis] != query.placements[slot][axis] ? 1 : 0;
    }
  }
  return changed;
}

/// What sets the first candidate apart from the others.
std::string reason_for(const Query& query, const std::vector<Decision>& candidates, bool strict) {
  const Op& op = query.call.op();
  const Decision& chosen = candidates.front();
  if (chosen.route == Decision::Route::expansion) return "its expansion costs less than any strategy";
  if (op.data_dependent_shape) return "its result's shape depends on values, so it runs replicated";
  if (strategy_source(op) == StrategySource::none) return "it has no rules and no decomposition, so it runs replicated";
  if (chosen.route == Decision::Route::decomposition && chosen.outputs.empty()) {
    return "its decomposition reads values, so it yields no strategy";
  }
  if (chosen.cost.traffic == 0 && placements_changed(query, chosen) == 0) return "the inputs can stay as they lie";
  if (candidates.size() == 1) return "there is no other candidate";

  const auto price = [](const Decision& d) { return std::tie(d.cost.seconds, d.cost.traffic, d.cost.collectives); };
  const Decision& rival = *std::min_element(candidates.begin() + 1, candidates.end(),
                                            [&](const Decision& a, const Decision& b) { return price(a) < price(b); });
  if (price(rival) < price(chosen)) {
    if (!query.writes.empty()) return "it writes the tensor as it lies";
    return strict ? "strict mode keeps the inputs as they lie"
                  : "a cheaper one leaves a result pending that costs far more to complete";
  }
  if (chosen.cost.seconds < rival.cost.seconds) return "it takes the least time";
  if (chosen.cost.traffic < rival.cost.traffic) return "it has the least traffic";
  if (chosen.cost.collectives < rival.cost.collectives) return "equal traffic, in the fewest collectives";
  if (placements_changed(query, chosen) < placements_changed(query, rival)) {
    return "equal cost, with the fewest placements changed";
  }
  return "equal cost, and first in the fixed order";
}

class Explainer {
 public:
  Explainer(const Scenario& scenario, const Registry& registry, const ExplainOptions& options)
      : scenario_(scenario),
        options_(options),
        propagator_(scenario.own_registry ? *scenario.own_registry : registry,
                    {.planner = options.planner, .strict = options.strict}),
        runtime_{.propagator = propagator_, .mesh = scenario.mesh, .strict = options.strict},
        program_(scenario, 0, runtime_, nullptr),
        dispatcher_(program_.dispatcher()) {
    program_.keep_results();
    program_.keep_inputs_and_unread_results();
    dispatcher_.guess_numbers();
    runtime_.measure_memory = [this](const TensorSpec& spec, bool shares_memory) {
      return shares_memory || dispatcher_.is_inside_kernel() ? 0 : largest_piece_bytes(spec);
    };
    runtime_.check_memory = [this](int64_t bytes) {
      line_.peak_memory = std::max(line_.peak_memory, bytes);
      check_limits();
    };
    runtime_.on_decision = [this](const Query& query, const Decision& decision, int depth) {
      note_call(query, decision, depth);
    };
  }

  Explanation run() {
    explanation_.name = scenario_.name;
    explanation_.source = scenario_.source;
    explanation_.mesh = scenario_.mesh;
    attempt([&] { program_.make_inputs(); });
    explanation_.inputs = program_.results();
    for (size_t index = 0; index < scenario_.program.size() && explanation_.outcome == Outcome::explained; ++index) {
      explain_line(index);
    }
    explanation_.cost = dispatcher_.executor().total_cost();
    explanation_.peak_memory = dispatcher_.executor().ledger().peak_bytes;
    return std::move(explanation_);
  }

 private:
  void explain_line(size_t index) {
    const Line& line = scenario_.program[index];
    line_ = {};
    line_.number = line.number;
    line_.text = line.text;
    attempt([&] {
      if (const std::optional<Failure> cause = program_.run_line(index).cause) {
        stop(dispatcher_.needed_values() ? Outcome::incomplete : Outcome::refused, cause->message);
      }
      line_.results = program_.results();
      line_.peak_memory = std::max(line_.peak_memory, dispatcher_.executor().ledger().live_bytes);
      check_limits();
    });
    if (explanation_.outcome != Outcome::explained && line.file_line > 0) explanation_.source.line = line.file_line;
    note_moves();
    line_.notes = dispatcher_.take_guesses();
    if (line.condition) line_.notes.emplace_back("ranks may differ here; this follows the branch that most take");
    explanation_.lines.push_back(std::move(line_));
  }

  void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Refusal& error) {
      stop(Outcome::refused, error.what());
    } catch (const InvalidInput& error) {
      stop(Outcome::invalid, error.what());
    }
  }

  void check_limits() {
    note_moves();
    if (largest_move_ >= kMaxMoveBytes)
      throw LimitExceeded("a redistribution is past the limit of 2^56 bytes of traffic");
    if (std::max(line_.peak_memory, dispatcher_.executor().total_cost().traffic) >= kMaxTotalBytes) {
      throw LimitExceeded("the traffic or a rank's memory is past the limit of 2^62 bytes");
    }
  }

  void stop(Outcome outcome, std::string message) {
    explanation_.outcome = outcome;
    explanation_.message = std::move(message);
  }

  /// Adds the redistributions that have run since the last time.
  void note_moves() {
    const std::vector<std::shared_ptr<const Plan>>& plans = dispatcher_.executor().plans();
    for (size_t i = line_.moves.size(); i < plans.size(); ++i) {
      line_.moves.push_back({plans[i], line_.calls.size()});
      line_.cost += plans[i]->cost;
      largest_move_ = std::max(largest_move_, plans[i]->cost.traffic);
    }
  }

  /// The chosen one first. The reason needs a rival, even if none is to be listed.
  const std::vector<Decision>& candidates_for(const Query& query, const Decision& chosen) {
    const auto is_chosen = [&](const Decision& other) {
      return other.route == chosen.route && other.inputs == chosen.inputs && other.outputs == chosen.outputs;
    };
    const std::shared_ptr<const Decision> usual = propagator_.propagate(query);
    std::vector<Decision>& known = candidates_[is_chosen(*usual) ? usual : propagator_.propagate_for_use(query)];
    if (!known.empty()) return known;
    known = propagator_.candidates(query, std::max<size_t>(options_.candidates, 2));
    std::erase_if(known, is_chosen);
    known.insert(known.begin(), chosen);
    return known;
  }

  void note_call(const Query& query, const Decision& decision, int depth) {
    note_moves();
    const Op& op = query.call.op();
    CallExplanation call{op.name, strategy_source(op), depth, {}, {decision}, {}};
    for (size_t slot = 0; slot < query.placements.size(); ++slot) {
      call.inputs.push_back({query.call.tensors()[slot], query.mesh, query.placements[slot]});
    }
    if (depth == 0) {
      const std::vector<Decision>& known = candidates_for(query, decision);
      call.reason = reason_for(query, known, options_.strict);
      call.candidates.assign(
          known.begin(),
          known.begin() + std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(options_.candidates), 1, std::ssize(known)));
    }
    line_.calls.push_back(std::move(call));
  }

  const Scenario& scenario_;
  ExplainOptions options_;
  Propagator propagator_;
  Runtime runtime_;
  RankProgram program_;
  Dispatcher& dispatcher_;
  /// By the cached decision, since the layers of a model ask the same again and again.
  std::unordered_map<std::shared_ptr<const Decision>, std::vector<Decision>> candidates_;
  LineExplanation line_;
  int64_t largest_move_ = 0;
  Explanation explanation_;
};

}  // namespace

int64_t largest_piece_bytes(const TensorSpec& spec) {
  // Cuts give the longest part to the first rank.
  return element_count(local_shape(spec.meta.shape(), spec.mesh, spec.placements, 0)) * item_size(spec.meta.dtype());
}

Explanation explain(const Scenario& scenario, const Registry& registry, const ExplainOptions& options) {
  return Explainer(scenario, registry, options).run();
}

std::string_view to_string(Outcome outcome) {
  constexpr std::string_view kNames[] = {"explained", "incomplete", "refused", "invalid"};
  return kNames[static_cast<size_t>(outcome)];
}

}  // namespace shardsim
