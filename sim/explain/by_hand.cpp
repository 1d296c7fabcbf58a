#include "sim/explain/by_hand.hpp"

#include <algorithm>
#include <set>

#include "sim/explain/call_notes.hpp"
#include "sim/verify/by_hand/driver.hpp"

namespace shardsim {
namespace {

using Outcome = Explanation::Outcome;

class HandExplainer {
 public:
  HandExplainer(const Scenario& scenario, const Registry& registry, const ExplainOptions& options)
      : scenario_(scenario),
        program_(*scenario.by_hand),
        propagator_(scenario.own_registry ? *scenario.own_registry : registry,
                    {.planner = options.planner, .strict = options.strict}),
        notes_(propagator_, options),
        runtime_{.propagator = propagator_, .mesh = scenario.mesh, .strict = options.strict},
        alone_(single_process_transport()),
        driver_(scenario, runtime_, nullptr, *alone_, driver_options()),
        runners_(program_.lines.size()) {
    runtime_.measure_memory = [](const TensorSpec& spec, bool shares_memory) {
      return shares_memory ? 0 : largest_piece_bytes(spec);
    };
    runtime_.on_decision = [this](const Query& query, const Decision& decision, int depth) {
      calls_.push_back(notes_.explain(query, decision, depth));
    };
    explanation_.name = scenario.name;
    explanation_.source = scenario.source;
    explanation_.mesh = scenario.mesh;
    for (const TensorInput& input : scenario.tensors) explanation_.inputs.emplace_back(input.name, input.spec);
    for (const Line& line : program_.lines) {
      LineExplanation& explained = explanation_.lines.emplace_back();
      explained.number = line.number;
      explained.text = line.text;
    }
  }

  Explanation run() {
    try {
      driver_.make_inputs();
      driver_.run();
    } catch (const RunFailed& failed) {
      stop(failed.failure());
    } catch (const InvalidInput& error) {
      explanation_.outcome = Outcome::invalid;
      explanation_.message = error.what();
    }
    add_tallies();
    return std::move(explanation_);
  }

 private:
  by_hand::Driver::Options driver_options() {
    by_hand::Driver::Options options;
    for (const TensorInput& input : scenario_.tensors) options.kept.push_back(input.name);
    options.judge = [](const LineReport& report) {
      if (report.cause) throw RunFailed(*report.cause);
    };
    options.on_statement = [this](int rank, const by_hand::Machine& machine) { note_statement(rank, machine); };
    options.on_shared_call = [this](const Line&, const by_hand::SharedTensors::Outcome& outcome) {
      note_call(outcome);
    };
    return options;
  }

  void note_statement(int rank, const by_hand::Machine& machine) {
    LineExplanation& line = explanation_.lines[machine.instruction().line];
    const int64_t bytes = driver_.take_peak_bytes(rank) + driver_.dispatcher().executor().ledger().live_bytes;
    line.peak_memory = std::max(line.peak_memory, bytes);
    explanation_.peak_memory = std::max(explanation_.peak_memory, bytes);
    std::vector<bool>& runners = runners_[machine.instruction().line];
    if (runners.empty()) {
      by_hand::Driver::BoundTensors bound = driver_.bound_tensors(machine);
      line.results = std::move(bound.distributed);
      for (const auto& [name, meta] : bound.local) line.locals.push_back({name, meta, rank});
      runners.resize(static_cast<size_t>(scenario_.mesh.size()));
    }
    runners[rank] = true;
  }

  /// A call in a loop shows the choices of its first turn, and the moves of all.
  void note_call(const by_hand::SharedTensors::Outcome& outcome) {
    LineExplanation& line = explanation_.lines[program_.code[outcome.request.position].line];
    std::vector<CallExplanation> calls = std::exchange(calls_, {});
    if (noted_.insert(outcome.request.position).second) line.calls.insert(line.calls.end(), calls.begin(), calls.end());
    for (const auto& plan : outcome.plans) {
      line.moves.push_back({plan, line.calls.size()});
      line.cost.collectives += plan->cost.collectives;
      line.cost.seconds += plan->cost.seconds;
    }
  }

  void stop(const Failure& failure) {
    explanation_.outcome = driver_.needed_values() ? Outcome::incomplete : Outcome::refused;
    explanation_.message = failure.message;
    for (const Line& line : program_.lines) {
      if (line.number == failure.line && line.file_line > 0) explanation_.source.line = line.file_line;
    }
    if (failure.kind != FailureKind::divergence) return;
    for (const auto& [ranks, activity] : failure.details)
      explanation_.message += fmt::format("; {} {}", ranks, activity);
  }

  void add_tallies() {
    for (const auto& [position, tally] : driver_.tallies()) {
      LineExplanation& line = explanation_.lines[program_.code[position].line];
      line.cost.traffic += tally.call.cost.traffic;
      line.cost.collectives += tally.call.cost.collectives;
      if (!tally.call.name.empty()) line.explicit_calls.push_back(tally.call);
    }
    for (size_t index = 0; index < explanation_.lines.size(); ++index) {
      LineExplanation& line = explanation_.lines[index];
      explanation_.cost.seconds += line.cost.seconds;
      if (scenario_.mesh.timed() && !line.explicit_calls.empty())
        line.notes.emplace_back("the estimated time leaves out calls that are written by hand");
      std::vector<int> ranks;
      for (int rank = 0; rank < std::ssize(runners_[index]); ++rank) {
        if (runners_[index][rank]) ranks.push_back(rank);
      }
      if (!ranks.empty() && std::ssize(ranks) < scenario_.mesh.size())
        line.notes.push_back(fmt::format("only on {}", describe_ranks(ranks)));
    }
    explanation_.cost.traffic = driver_.traffic();
    explanation_.cost.collectives = driver_.collectives();
  }

  const Scenario& scenario_;
  const HandProgram& program_;
  Propagator propagator_;
  CallNotes notes_;
  Runtime runtime_;
  std::unique_ptr<Transport> alone_;
  by_hand::Driver driver_;
  /// For each line, whether each rank has run its statement; empty until one has.
  std::vector<std::vector<bool>> runners_;
  /// The choices since the last call on distributed tensors.
  std::vector<CallExplanation> calls_;
  std::set<int> noted_;
  Explanation explanation_;
};

}  // namespace

Explanation explain_by_hand(const Scenario& scenario, const Registry& registry, const ExplainOptions& options) {
  return HandExplainer(scenario, registry, options).run();
}

}  // namespace shardsim
