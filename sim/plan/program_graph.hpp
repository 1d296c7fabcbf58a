#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "propagator/propagator.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::planning {

/// Hands out names that the program does not use.
class NameSource {
 public:
  explicit NameSource(const Scenario& scenario);

  std::string fresh(const std::string& stem);

 private:
  std::unordered_set<std::string> taken_;
  int count_ = 0;
};

/// Which call makes each tensor and which calls use it, as running line by line showed.
struct ProgramGraph {
  /// A tensor, whatever is written to it later.
  struct Variable {
    /// As it lay, line by line.
    TensorSpec spec;
    /// The name that it was bound to at once; empty if it came in a list, or was never bound.
    std::string name = {};
    /// Its position among the scenario's tensors, or -1.
    int input = -1;
    /// The variable whose memory it shares, at the start of a chain of views; else itself.
    int base = 0;
    /// Whether a copy may take over its name as soon as it is made.
    bool can_be_replaced = false;
    /// A result that nothing reads, which `explain` counts to the end.
    bool is_result = false;
  };

  struct Use {
    int variable = 0;
    /// Its position among the names that the step reads; -1 if it is part of a named list.
    int operand = -1;
    /// Whether the call needs the tensor itself, so that no copy will do.
    bool is_rigid = false;
    /// How many writes its memory has had so far. A copy goes stale with the next.
    int writes_before = 0;
  };

  /// One choice of the propagator; or a `redistribute` as written; or the placements that `expect` asks for.
  struct Task {
    enum class Kind : uint8_t { call, redistribute, expectation };

    Kind kind = Kind::call;
    int step = 0;
    /// One for each slot, and then one for each written tensor that the call does not read.
    std::vector<Use> uses = {};
    /// The variable that each output becomes; -1 for one that is written, a number or `None`.
    std::vector<int> outputs = {};
    /// For each output, the use that it is a view of, or -1.
    std::vector<int> viewed = {};
    Query query = {};
    Decision decision = {};
    /// For each of the query's writes, the use that takes it.
    std::vector<int> written = {};
    /// Of the other two kinds.
    Placements target = {};
    bool is_read = false;
    /// It must run just as it did.
    bool is_frozen = false;
    /// For a view: how often it is made again after a write, and how often a write passes through it.
    int refreshes = 0;
    int write_backs = 0;
  };

  /// The program with one call a line. `Line::number` is that of the line it came from.
  /// At the end stands one line, a bare name, for each expectation.
  Program steps;
  /// How many steps come before those.
  int program_steps = 0;
  /// No line may be added before this step, since random ops draw by their line's number.
  int first_open_step = 0;
  std::vector<Variable> variables;
  std::vector<Task> tasks;
};

/// `scenario` has one mesh and no branches, and `explain` follows it to its end.
ProgramGraph trace_graph(const Scenario& scenario, Propagator& propagator);

}  // namespace shardsim::planning
