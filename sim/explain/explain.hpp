#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "propagator/axis_rules.hpp"
#include "propagator/propagator.hpp"
#include "sim/runtime/explicit_call.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

struct ExplainOptions {
  Planner planner = Planner::direct;
  bool strict = false;
  /// How many candidates to list for each call in the program.
  size_t candidates = 4;
};

using NamedSpecs = std::vector<std::pair<std::string, TensorSpec>>;

/// One choice of the propagator.
struct CallExplanation {
  /// For a variant, its base.
  std::string op;
  StrategySource source = StrategySource::none;
  /// How many decompositions and expansions it is inside.
  int depth = 0;
  /// The tensor arguments as they lay before the call.
  std::vector<TensorSpec> inputs;
  /// The chosen one comes first. An inner call lists no other.
  std::vector<Decision> candidates;
  /// Why it was chosen; empty for an inner call.
  std::string reason;
};

/// A redistribution that moves bytes: of an input, one that is spelled out, a write-back, or the refresh of a view.
struct MoveExplanation {
  std::shared_ptr<const Plan> plan;
  /// How many of the line's calls were chosen before it ran.
  size_t calls_before = 0;
};

/// A local tensor, as the first rank that binds it has it.
struct LocalExplanation {
  std::string name;
  Tensor meta;
  int rank = 0;
};

struct LineExplanation {
  int number = 0;
  std::string text;
  std::vector<CallExplanation> calls;
  std::vector<MoveExplanation> moves;
  /// The tensors that it bound.
  NamedSpecs results;
  /// What had to be assumed.
  std::vector<std::string> notes;
  Cost cost;
  /// The most bytes that the fullest rank holds during this line.
  int64_t peak_memory = 0;
  /// Of a program written by hand.
  std::vector<ExplicitCall> explicit_calls = {};
  std::vector<LocalExplanation> locals = {};
};

/// What a scenario would do. It owns all that it refers to.
struct Explanation {
  enum class Outcome : uint8_t {
    explained,
    /// A shape in the last line depends on values, so the lines after it are missing.
    incomplete,
    /// The last line cannot run as written.
    refused,
    invalid,
  };

  std::string name;
  /// Where the scenario starts, or the line that ended the explanation.
  SourceLocation source;
  Mesh mesh;
  Outcome outcome = Outcome::explained;
  /// The cause of any other outcome.
  std::string message;
  NamedSpecs inputs;
  std::vector<LineExplanation> lines;
  Cost cost;
  /// Inputs, and results that nothing reads, live to the end; other tensors until their last use.
  int64_t peak_memory = 0;
};

/// Takes the steps that `run` takes, on metadata alone. `registry` is the one that the scenario was read with.
Explanation explain(const Scenario& scenario, const Registry& registry, const ExplainOptions& options = {});

/// What a tensor takes on the fullest rank.
int64_t largest_piece_bytes(const TensorSpec& spec);

std::string_view to_string(Explanation::Outcome outcome);

/// For a terminal, with drawings of small layouts.
std::string to_text(const Explanation& explanation);
/// The row of `explain --json`.
std::string to_json(const Explanation& explanation);

}  // namespace shardsim
