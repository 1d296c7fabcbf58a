#include "sim/explain/explain.hpp"

#include <algorithm>

#include "sim/explain/by_hand.hpp"
#include "sim/explain/call_notes.hpp"
#include "sim/verify/rank_program.hpp"

namespace shardsim {
namespace {

using Outcome = Explanation::Outcome;

/// The planner's count of one redistribution stops at the first, and totals must stay within an int64.
constexpr int64_t kMaxMoveBytes = int64_t{1} << 56;
constexpr int64_t kMaxTotalBytes = int64_t{1} << 62;

class Explainer {
 public:
  Explainer(const Scenario& scenario, const Registry& registry, const ExplainOptions& options)
      : scenario_(scenario),
        propagator_(scenario.own_registry ? *scenario.own_registry : registry,
                    {.planner = options.planner, .strict = options.strict}),
        notes_(propagator_, options),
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
      note_moves();
      line_.calls.push_back(notes_.explain(query, decision, depth));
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

  const Scenario& scenario_;
  Propagator propagator_;
  CallNotes notes_;
  Runtime runtime_;
  RankProgram program_;
  Dispatcher& dispatcher_;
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
  if (scenario.by_hand) return explain_by_hand(scenario, registry, options);
  return Explainer(scenario, registry, options).run();
}

std::string_view to_string(Outcome outcome) {
  constexpr std::string_view kNames[] = {"explained", "incomplete", "refused", "invalid"};
  return kNames[static_cast<size_t>(outcome)];
}

}  // namespace shardsim
