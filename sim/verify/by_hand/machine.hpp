#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/scenario/hand_program.hpp"
#include "sim/verify/by_hand/item.hpp"

namespace shardsim::by_hand {

/// What all machines that run one program share.
struct LoadedProgram {
  /// The variables in `kept` live to the end; the others until no line can read them any more.
  LoadedProgram(const HandProgram& source, const std::vector<std::string>& kept);

  const HandProgram& program;
  std::vector<Item> constants;
  /// The last instruction that needs each variable, with the variable, in ascending order.
  std::vector<std::pair<int, int>> expiries;

  /// Whether the result of the call at `position` may be read, and so is worth completing.
  bool is_read(int position) const;

 private:
  /// For each variable, the last instruction after which a load of it may follow.
  std::vector<int> last_loads_;
};

/// One rank's place in a program, with its variables. It computes with numbers and lists, and leaves calls to its host.
class Machine {
 public:
  struct Variable {
    Item item;
    /// The line that last bound it; 0 if the host did, and -1 if nothing has.
    int line = -1;
  };

  explicit Machine(const LoadedProgram& loaded) : loaded_(loaded), variables_(loaded.program.variables.size()) {}

  void bind(int variable, Item item) { variables_[variable] = {std::move(item), 0}; }
  const Variable& variable(int index) const { return variables_[index]; }

  /// Runs up to the next instruction that is the host's; null at the end. It stays at a call until that is answered.
  const Instruction* advance();
  /// Of the call at which it stands.
  std::span<const Item> arguments() const;
  void answer(Item result);

  /// The position of the instruction that it ran last or stands at, and that one's line.
  int position() const { return current_; }
  /// Equal for ranks that stand at the same instruction in the same turns of the loops around it.
  uint64_t visit_hash() const;
  const Line& line() const { return loaded_.program.lines[instruction().line]; }
  const Instruction& instruction() const { return loaded_.program.code[current_]; }

 private:
  struct Loop {
    int64_t next = 0;
    int64_t step = 1;
    int64_t turns = 0;
    int64_t begun = 0;
  };

  /// False for an instruction that is the host's.
  bool execute(const Instruction& instruction);
  Item pop();
  void unpack(int count);
  void make_list(int count);
  void take_item();
  void infix(const Instruction& instruction);
  void start_loop(int count);
  bool pick_extreme(const Instruction& call);

  const LoadedProgram& loaded_;
  std::vector<Variable> variables_;
  std::vector<Item> stack_;
  std::vector<Loop> loops_;
  int current_ = 0;
  int next_ = 0;
  size_t expired_ = 0;
  int64_t turns_ = 0;
};

}  // namespace shardsim::by_hand
