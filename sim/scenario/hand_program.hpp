#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/scenario/fields.hpp"

namespace shardsim {

/// What a program written by hand may call besides ops. An op of the same name comes first.
enum class Builtin : uint8_t {
  coordinate,
  group_size,
  size,
  to_local,
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  broadcast,
  shift,
  send,
  recv,
  barrier,
};

/// A step of a stack machine, which lets each rank stop at any call and go on later without a stack of its own.
struct Instruction {
  enum class Kind : uint8_t {
    /// Pushes constant `operand`.
    constant,
    /// These act on variable `operand`.
    load,
    store,
    drop,
    /// Replaces a list by its `operand` items, the first on top.
    unpack,
    /// Makes a list of the top `operand` values.
    list,
    item,
    /// These apply the operator `name`.
    prefix,
    infix,
    /// These go on at instruction `operand`.
    jump,
    jump_unless,
    /// Jumps and keeps the top value if that settles the `and` or `or` in `name`; else drops it.
    short_circuit,
    /// Compares by `name`. If that fails it jumps with `False`; else it keeps the right side for the next comparison.
    link,
    /// Replaces the top `operand` arguments of `range` by the state of a loop.
    start_loop,
    /// Pushes the loop's next number, or drops its state and jumps.
    next_turn,

    // The machine leaves the others to its host. A call takes the top `operand` values.
    begin_line,
    end_statement,
    op,
    redistribute,
    from_local,
    builtin,
  };

  Kind kind = Kind::drop;
  /// The position of its line in `HandProgram::lines`.
  int line = 0;
  int operand = 0;
  std::string name = {};
  /// Of an op's last arguments.
  std::vector<std::string> keywords = {};
  Placements placements = {};
  Builtin builtin = Builtin::barrier;
  /// For each parameter of a builtin, the position of its argument, or -1.
  std::vector<int> arguments = {};
};

/// A program whose ranks go their own ways, checked and ready to run.
struct HandProgram {
  /// A reference runs once on whole tensors, so it has no rank and does not communicate.
  enum class Role : bool { ranks, reference };

  Role role = Role::ranks;
  /// Those that do something; headers too.
  Program lines;
  std::vector<Instruction> code;
  Values constants;
  /// The inputs come first, in their order.
  std::vector<std::string> variables;
  std::unordered_map<std::string, int> positions;
  /// The names that its statements bind.
  std::vector<std::string> targets;

  /// -1 if there is no such variable.
  int variable(const std::string& name) const;
  /// `program line 3` or `reference line 3`
  std::string describe_line(int number) const;
};

/// Rejects bad syntax and indentation, unknown ops and names, and arithmetic on tensors, naming the line.
HandProgram compile_hand_program(const ProgramText& text, const Registry& registry,
                                 const std::vector<std::string>& inputs, HandProgram::Role role);

/// The names that both the program and the reference bind, but for `_`.
std::vector<std::string> compared_names(const Scenario& scenario);

}  // namespace shardsim
