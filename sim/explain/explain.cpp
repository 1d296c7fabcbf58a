#include "sim/explain/explain.hpp"

#include <algorithm>
#include <unordered_map>

#include "sim/runtime/dispatcher.hpp"
#include "sim/scenario/interpreter.hpp"

namespace shardsim {
namespace {

using Outcome = Explanation::Outcome;

/// The planner's count of one redistribution stops at the first, and totals must stay within an int64.
constexpr int64_t kMaxMoveBytes = int64_t{1} << 56;
constexpr int64_t kMaxTotalBytes = int64_t{1} << 62;

/// Cuts give the longest part to the first rank, so rank 0 is the fullest.
int64_t largest_piece_bytes(const TensorSpec& spec, bool shares_memory) {
  if (shares_memory) return 0;
  return element_count(local_shape(spec.meta.shape(), spec.mesh, spec.placements, 0)) * item_size(spec.meta.dtype());
}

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
std::string reason_for(const Query& query, const std::vector<Decision>& candidates) {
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
    return query.writes.empty() ? "strict mode keeps the inputs as they lie" : "it writes the tensor as it lies";
  }
  if (chosen.cost.seconds < rival.cost.seconds) return "it takes the least time";
  if (chosen.cost.traffic < rival.cost.traffic) return "it has the least traffic";
  if (chosen.cost.collectives < rival.cost.collectives) return "equal traffic, in the fewest collectives";
  if (placements_changed(query, chosen) < placements_changed(query, rival)) {
    return "equal cost, with the fewest placements changed";
  }
  return "equal cost, and first in the fixed order";
}

/// The statement that most ranks run; on a tie, rank 0's. Null if they skip the line.
const Statement* usual_statement(const Line& line, int ranks) {
  if (!line.condition) return &line.statement;
  const Statement* first = line.statement_for(0);
  int alike = 0;
  int other_rank = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    if (line.statement_for(rank) == first) {
      ++alike;
    } else {
      other_rank = rank;
    }
  }
  return 2 * alike >= ranks ? first : line.statement_for(other_rank);
}

/// A dispatcher without ranks, which makes up the numbers that only values could give.
class GuessingDispatcher : public Dispatcher {
 public:
  explicit GuessingDispatcher(Runtime& runtime) : Dispatcher(runtime, nullptr) {}

  std::vector<std::string> take_notes() { return std::exchange(notes_, {}); }

  Value invoke(Binding binding) override {
    const Op& op = *binding.op;
    if (!returns_number(op)) return Dispatcher::invoke(std::move(binding));
    const Scalar guess = guess_for(binding);
    try {
      return Dispatcher::invoke(std::move(binding));
    } catch (const DataDependent&) {
      notes_.push_back(fmt::format("{} depends on values; {} stands for it here", op.name, to_string(guess)));
      return guess;
    }
  }

 private:
  /// Integers may serve as positions, where 0 always fits. Other numbers may serve as divisors.
  Scalar guess_for(const Binding& binding) const {
    if (binding.op->schema.results.front().type == Parameter::Type::boolean) return true;
    const bool of_tensor = !binding.arguments.empty() && binding.arguments.front().is_tensor();
    const DType dtype = of_tensor ? meta(binding.arguments.front().tensor()).dtype() : DType::float64;
    return Scalar(is_integer(dtype) ? 0 : 1).cast(dtype);
  }

  std::vector<std::string> notes_;
};

class Explainer {
 public:
  Explainer(const Scenario& scenario, const Registry& registry, const ExplainOptions& options)
      : scenario_(scenario),
        options_(options),
        propagator_(scenario.own_registry ? *scenario.own_registry : registry,
                    {.planner = options.planner, .strict = options.strict}),
        runtime_{.propagator = propagator_, .mesh = scenario.mesh, .strict = options.strict},
        dispatcher_(runtime_),
        interpreter_(dispatcher_) {
    runtime_.measure_memory = largest_piece_bytes;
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
    std::vector<std::string> input_names;
    attempt([&] {
      for (const TensorInput& input : scenario_.tensors) {
        interpreter_.bind(input.name, dispatcher_.add_input(input.spec, input.name, [] { return Tensors(); }));
        explanation_.inputs.emplace_back(input.name, input.spec);
        input_names.push_back(input.name);
      }
    });
    const std::vector<std::vector<std::string>> unused = last_uses(scenario_.program, input_names);
    for (size_t index = 0; index < unused.size() && explanation_.outcome == Outcome::explained; ++index) {
      explain_line(scenario_.program[index], unused[index]);
    }
    explanation_.cost = dispatcher_.executor().total_cost();
    explanation_.peak_memory = dispatcher_.executor().ledger().peak_bytes;
    return std::move(explanation_);
  }

 private:
  void explain_line(const Line& line, const std::vector<std::string>& unused) {
    line_ = {};
    line_.number = line.number;
    line_.text = line.text;
    line_.peak_memory = dispatcher_.executor().ledger().live_bytes;
    dispatcher_.begin({.line = line.number}, 0);
    attempt([&] {
      if (const Statement* statement = usual_statement(line, scenario_.mesh.size())) execute(*statement, unused);
      check_limits();
    });
    if (explanation_.outcome != Outcome::explained && line.file_line > 0) explanation_.source.line = line.file_line;
    note_moves();
    line_.notes = dispatcher_.take_notes();
    if (line.condition) line_.notes.emplace_back("ranks may differ here; this follows the branch that most take");
    explanation_.lines.push_back(std::move(line_));
  }

  void execute(const Statement& statement, const std::vector<std::string>& unused) {
    interpreter_.execute(statement);
    const std::vector<std::string>& targets = statement.targets;
    for (const std::string& name : targets) {
      const Value& value = *interpreter_.find(name);
      std::vector<TensorRef> tensors;
      collect_tensors(value, tensors);
      for (size_t i = 0; i < tensors.size(); ++i) {
        line_.results.emplace_back(value.is_list() ? fmt::format("{}[{}]", name, i) : name,
                                   dispatcher_.held(tensors[i]).spec);
      }
    }
    for (const std::string& name : unused) {
      if (std::find(targets.begin(), targets.end(), name) == targets.end()) interpreter_.forget(name);
    }
  }

  void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const DataDependent& error) {
      stop(Outcome::incomplete, error);
    } catch (const Refusal& error) {
      stop(Outcome::refused, error);
    } catch (const InvalidInput& error) {
      stop(Outcome::invalid, error);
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

  void stop(Outcome outcome, const Error& error) {
    explanation_.outcome = outcome;
    explanation_.message = error.what();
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

  void note_call(const Query& query, const Decision& decision, int depth) {
    note_moves();
    const Op& op = query.call.op();
    CallExplanation call{op.name, strategy_source(op), depth, {}, {decision}, {}};
    for (size_t slot = 0; slot < query.placements.size(); ++slot) {
      call.inputs.push_back({query.call.tensors()[slot], query.mesh, query.placements[slot]});
    }
    if (depth == 0) {
      // The reason needs a rival, even if none is to be listed.
      std::vector<Decision>& known = candidates_[propagator_.propagate(query)];
      if (known.empty()) known = propagator_.candidates(query, std::max<size_t>(options_.candidates, 2));
      call.reason = reason_for(query, known);
      call.candidates = known;
      call.candidates.resize(std::clamp<size_t>(options_.candidates, 1, known.size()));
    }
    line_.calls.push_back(std::move(call));
  }

  const Scenario& scenario_;
  ExplainOptions options_;
  Propagator propagator_;
  Runtime runtime_;
  GuessingDispatcher dispatcher_;
  Interpreter interpreter_;
  /// By the cached decision, since the layers of a model ask the same again and again.
  std::unordered_map<std::shared_ptr<const Decision>, std::vector<Decision>> candidates_;
  LineExplanation line_;
  int64_t largest_move_ = 0;
  Explanation explanation_;
};

}  // namespace

Explanation explain(const Scenario& scenario, const Registry& registry, const ExplainOptions& options) {
  return Explainer(scenario, registry, options).run();
}

std::string_view to_string(Outcome outcome) {
  constexpr std::string_view kNames[] = {"explained", "incomplete", "refused", "invalid"};
  return kNames[static_cast<size_t>(outcome)];
}

}  // namespace shardsim
