#include "sim/scenario/hand_program.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "propagator/lowering.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/line_parser.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

using Header = HandLine::Header;
using Kind = Instruction::Kind;

struct Signature {
  std::string name;
  /// A `group` may be left out.
  std::vector<std::string> parameters;
};

/// In the order of `Builtin`.
const std::vector<Signature>& signatures() {
  static const std::vector<Signature> all = {{"coordinate", {"group"}},
                                             {"group_size", {"group"}},
                                             {"size", {"t", "dim"}},
                                             {"to_local", {"x"}},
                                             {"all_reduce", {"t", "op", "group"}},
                                             {"all_gather", {"t", "dim", "group"}},
                                             {"reduce_scatter", {"t", "op", "dim", "group"}},
                                             {"all_to_all", {"t", "split_dim", "concat_dim", "group"}},
                                             {"broadcast", {"t", "root", "group"}},
                                             {"shift", {"t", "offset", "group"}},
                                             {"send", {"t", "to", "group"}},
                                             {"recv", {"shape", "dtype", "source", "group"}},
                                             {"barrier", {"group"}}};
  return all;
}

std::vector<int> match_arguments(const Signature& signature, const Expression& call) {
  const std::vector<std::string>& parameters = signature.parameters;
  const std::string usage = fmt::format("{}({})", signature.name, joined(parameters, ", "));
  if (call.operands.size() > parameters.size()) reject("{} is given {} arguments", usage, call.operands.size());
  const size_t positional = call.operands.size() - call.keywords.size();
  std::vector<int> arguments(parameters.size(), -1);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const std::string& name = i < positional ? parameters[i] : call.keywords[i - positional];
    const auto found = std::find(parameters.begin(), parameters.end(), name);
    if (found == parameters.end())
      reject("{} has no argument '{}'{}", usage, excerpt(name), did_you_mean(name, parameters));
    int& argument = arguments[found - parameters.begin()];
    if (argument >= 0) reject("{} is given '{}' twice", usage, name);
    argument = static_cast<int>(i);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (arguments[i] < 0 && parameters[i] != "group") reject("{} lacks its '{}'", usage, parameters[i]);
  }
  return arguments;
}

std::optional<Value> constant_of(const Expression& expression) {
  if (expression.kind == Expression::Kind::literal) return expression.literal;
  if (expression.kind != Expression::Kind::list) return std::nullopt;
  Values items;
  for (const Expression& operand : expression.operands) {
    std::optional<Value> item = constant_of(operand);
    if (!item) return std::nullopt;
    items.push_back(std::move(*item));
  }
  return Value::list(std::move(items));
}

/// As in Python, a tab reaches the next multiple of 8.
int indentation_of(std::string_view line) {
  int width = 0;
  for (const char c : line.substr(0, line.find_first_not_of(" \t"))) width = c == '\t' ? width / 8 * 8 + 8 : width + 1;
  return width;
}

class Compiler {
 public:
  Compiler(const Registry& registry, const std::vector<std::string>& inputs, HandProgram::Role role)
      : registry_(registry), bound_(inputs.begin(), inputs.end()), tensors_(bound_) {
    program_.role = role;
    for (const std::string& input : inputs) variable(input);
    if (role == HandProgram::Role::ranks) bound_.insert("rank");
    for (const Signature& signature : signatures()) functions_.push_back(signature.name);
    functions_.emplace_back("from_local");
  }

  HandProgram compile(const ProgramText& text) {
    for (size_t index = 0; index < text.lines.size(); ++index) {
      parse(text.lines[index], static_cast<int>(index) + 1,
            index < text.file_lines.size() ? text.file_lines[index] : 0);
    }
    if (!parsed_.empty()) block(indents_[0], 0);
    if (next_ < parsed_.size()) reject_line(next_, "the line is indented less than the first one");
    return std::move(program_);
  }

 private:
  void parse(std::string_view text, int number, int file_line) {
    try {
      HandLine line = parse_hand_line(trimmed(text));
      if (line.header == Header::none && !line.statement) return;
      indents_.push_back(indentation_of(text));
      const auto indent = static_cast<size_t>(std::max(indents_.back() - indents_[0], 0));
      Line& listed = program_.lines.emplace_back();
      listed.number = number;
      listed.file_line = file_line;
      listed.text = std::string(indent, ' ').append(trimmed(text));
      if (line.statement) listed.statement = *line.statement;
      parsed_.push_back(std::move(line));
    } catch (const InvalidInput& error) {
      reject_at(file_line, "{}, {}", program_.describe_line(number), error.what());
    }
  }

  [[noreturn]] void reject_line(size_t index, std::string_view cause) const {
    const Line& line = program_.lines[index];
    reject_at(line.file_line, "{}: {}", program_.describe_line(line.number), cause);
  }

  /// Starts on the code of a line.
  void on_line(size_t index, FunctionRef<void()> work) {
    line_ = static_cast<int>(index);
    const Line& line = program_.lines[index];
    at_line(line.file_line, program_.describe_line(line.number), work);
  }

  int here() const { return static_cast<int>(program_.code.size()); }
  Instruction& emit(Kind kind, int operand = 0, std::string name = {}) {
    return program_.code.emplace_back(Instruction{kind, line_, operand, std::move(name)});
  }
  /// A jump whose goal `land` sets.
  int emit_jump(Kind kind, std::string name = {}) {
    emit(kind, 0, std::move(name));
    return here() - 1;
  }
  void land(int jump) { program_.code[jump].operand = here(); }

  int variable(const std::string& name) {
    const auto [found, is_new] = program_.positions.try_emplace(name, static_cast<int>(program_.variables.size()));
    if (is_new) program_.variables.push_back(name);
    return found->second;
  }

  /// The lines from `next_` on that have this indentation, with the blocks under them.
  void block(int indent, int depth) {
    while (next_ < parsed_.size() && indents_[next_] >= indent) {
      const Header header = parsed_[next_].header;
      if (indents_[next_] > indent) reject_line(next_, "the line's indentation fits no block that is open");
      if (depth > kMaxNesting)
        reject_line(next_, fmt::format("blocks are nested past the limit of {} levels", kMaxNesting));
      if (header == Header::elif || header == Header::else_)
        reject_line(next_, "'elif' and 'else' must follow an 'if' of the same indentation");
      if (header == Header::if_) {
        branches(depth);
      } else if (header == Header::for_) {
        loop(depth);
      } else {
        on_line(next_, [&] { emit(Kind::begin_line); });
        body(depth);
      }
    }
  }

  /// The statement on the line at `next_`, or else the block under it.
  void body(int depth) {
    const size_t own = next_++;
    if (parsed_[own].statement) return on_line(own, [&] { statement(*parsed_[own].statement); });
    if (next_ == parsed_.size() || indents_[next_] <= indents_[own])
      reject_line(own, "expected a statement on the same line, or an indented block");
    block(indents_[next_], depth + 1);
  }

  void branches(int depth) {
    const int indent = indents_[next_];
    std::vector<int> exits;
    for (bool goes_on = true; goes_on;) {
      const HandLine& line = parsed_[next_];
      int skip = -1;
      on_line(next_, [&] {
        emit(Kind::begin_line);
        if (line.header == Header::else_) return;
        number(line.test);
        skip = emit_jump(Kind::jump_unless);
      });
      body(depth);
      goes_on = skip >= 0 && next_ < parsed_.size() && indents_[next_] == indent &&
                (parsed_[next_].header == Header::elif || parsed_[next_].header == Header::else_);
      if (goes_on) exits.push_back(emit_jump(Kind::jump));
      if (skip >= 0) land(skip);
    }
    for (const int exit : exits) land(exit);
  }

  void loop(int depth) {
    const HandLine& line = parsed_[next_];
    if (loops_++ == 0) foresee_targets();
    int turn = 0;
    on_line(next_, [&] {
      emit(Kind::begin_line);
      for (const Expression& bound : line.test.operands) number(bound);
      emit(Kind::start_loop, static_cast<int>(line.test.operands.size()));
      turn = emit_jump(Kind::next_turn);
      store(line.variable, false);
    });
    body(depth);
    emit(Kind::jump, turn);
    land(turn);
    --loops_;
  }

  /// A line of a loop may read what a later one bound in an earlier turn.
  void foresee_targets() {
    for (size_t index = next_; index == next_ || (index < parsed_.size() && indents_[index] > indents_[next_]);
         ++index) {
      for (const std::string& target : program_.lines[index].statement.targets) {
        bound_.insert(target);
        tensors_.erase(target);
      }
    }
  }

  void statement(const Statement& statement) {
    expression(statement.value);
    if (statement.unpacks) emit(Kind::unpack, static_cast<int>(statement.targets.size()));
    const bool is_tensor = !statement.unpacks && gives_tensor(statement.value);
    const bool may_be_list = !is_one_tensor(statement.value);
    for (const std::string& target : statement.targets) {
      if (may_be_list) lists_.insert(target);
      store(target, is_tensor);
      if (targets_.insert(target).second) program_.targets.push_back(target);
    }
    if (statement.targets.empty()) emit(Kind::drop);
    emit(Kind::end_statement);
  }

  void store(const std::string& name, bool is_tensor) {
    if (bound_.insert(name).second && is_tensor) tensors_.insert(name);
    if (!is_tensor) tensors_.erase(name);
    emit(Kind::store, variable(name));
  }

  const Signature* builtin(const Expression& call) const {
    const auto found = std::find_if(signatures().begin(), signatures().end(),
                                    [&](const Signature& signature) { return signature.name == call.name; });
    return found == signatures().end() || registry_.knows(call.name) ? nullptr : &*found;
  }

  /// Whether it is sure to be no number.
  bool gives_tensor(const Expression& value) const {
    if (value.kind == Expression::Kind::name) return tensors_.contains(value.name);
    if (value.kind == Expression::Kind::redistribute || value.kind == Expression::Kind::from_local) return true;
    if (value.kind != Expression::Kind::call || value.name == "min" || value.name == "max") return false;
    if (const Signature* signature = builtin(value))
      return static_cast<Builtin>(signature - signatures().data()) >= Builtin::to_local;
    const std::vector<const Op*> overloads = registry_.overloads(value.name);
    return std::none_of(overloads.begin(), overloads.end(), [](const Op* op) { return returns_number(*op); });
  }

  /// Whether it is sure to be a tensor, and no list of them.
  bool is_one_tensor(const Expression& value) const {
    if (!gives_tensor(value)) return false;
    if (value.kind == Expression::Kind::name) return !lists_.contains(value.name);
    if (value.kind != Expression::Kind::call || builtin(value) != nullptr) return true;
    const std::vector<const Op*> overloads = registry_.overloads(value.name);
    return std::all_of(overloads.begin(), overloads.end(),
                       [](const Op* op) { return op->schema.results.size() == 1 && !op->schema.results[0].list; });
  }

  void number(const Expression& value) {
    expression(value);
    if (!gives_tensor(value)) return;
    reject(
        "'{}' is no number; on tensors, write operators as calls, such as add(a, b), or take the value of one "
        "element with _local_scalar_dense(t)",
        value.kind == Expression::Kind::name ? value.name : value.name + "(...)");
  }

  void expression(const Expression& value) {
    if (std::optional<Value> constant = constant_of(value)) {
      emit(Kind::constant, static_cast<int>(program_.constants.size()));
      return program_.constants.push_back(std::move(*constant));
    }
    switch (value.kind) {
      case Expression::Kind::name:
        if (value.name == "rank" && !bound_.contains("rank")) require_ranks("rank");
        check_name(value.name, bound_);
        emit(Kind::load, variable(value.name));
        return;
      case Expression::Kind::list:
        emit(Kind::list, operands(value));
        return;
      case Expression::Kind::item:
        operands(value);
        if (is_one_tensor(value.operands[0])) reject("only a list has items; use select or slice to index a tensor");
        emit(Kind::item);
        return;
      case Expression::Kind::prefix:
        number(value.operands[0]);
        emit(Kind::prefix, 0, value.name);
        return;
      case Expression::Kind::arithmetic:
      case Expression::Kind::comparison:
      case Expression::Kind::logic:
        return chain(value);
      default:
        return call(value);
    }
  }

  int operands(const Expression& value) {
    for (const Expression& operand : value.operands) expression(operand);
    return static_cast<int>(value.operands.size());
  }

  void chain(const Expression& value) {
    std::vector<int> exits;
    number(value.operands[0]);
    for (size_t i = 0; i < value.keywords.size(); ++i) {
      const std::string& symbol = value.keywords[i];
      if (value.kind == Expression::Kind::logic) exits.push_back(emit_jump(Kind::short_circuit, symbol));
      number(value.operands[i + 1]);
      if (value.kind == Expression::Kind::comparison && i + 1 < value.keywords.size()) {
        exits.push_back(emit_jump(Kind::link, symbol));
      } else if (value.kind != Expression::Kind::logic) {
        emit(Kind::infix, 0, symbol);
      }
    }
    for (const int exit : exits) land(exit);
  }

  void require_ranks(std::string_view name) const {
    if (program_.role == HandProgram::Role::reference)
      reject("the reference runs once, on whole tensors, so it cannot use '{}'", name);
  }

  void call(const Expression& value) {
    if (value.kind == Expression::Kind::from_local) require_ranks(value.name);
    if (value.kind != Expression::Kind::call) {
      const Kind kind = value.kind == Expression::Kind::from_local ? Kind::from_local : Kind::redistribute;
      emit(kind, operands(value), value.name).placements = value.placements;
      return;
    }
    const Signature* signature = builtin(value);
    if (signature == nullptr) {
      check_op_name(value.name, registry_, bound_, functions_);
      emit(Kind::op, operands(value), value.name).keywords = value.keywords;
      return;
    }
    const auto which = static_cast<Builtin>(signature - signatures().data());
    if (which != Builtin::group_size && which != Builtin::size) require_ranks(value.name);
    Instruction& instruction = emit(Kind::builtin, operands(value), value.name);
    instruction.builtin = which;
    instruction.arguments = match_arguments(*signature, value);
  }

  const Registry& registry_;
  HandProgram program_;
  std::vector<HandLine> parsed_;
  std::vector<int> indents_;
  /// The first line that has no code yet.
  size_t next_ = 0;
  int line_ = 0;
  int loops_ = 0;
  std::unordered_set<std::string> bound_;
  /// Of the bound names, those that have held no number, and those that may have held a list.
  std::unordered_set<std::string> tensors_;
  std::unordered_set<std::string> lists_;
  std::unordered_set<std::string> targets_;
  std::vector<std::string> functions_;
};

}  // namespace

int HandProgram::variable(const std::string& name) const {
  const auto found = positions.find(name);
  return found == positions.end() ? -1 : found->second;
}

std::string HandProgram::describe_line(int number) const {
  return fmt::format("{} line {}", role == Role::ranks ? "program" : "reference", number);
}

HandProgram compile_hand_program(const ProgramText& text, const Registry& registry,
                                 const std::vector<std::string>& inputs, HandProgram::Role role) {
  return Compiler(registry, inputs, role).compile(text);
}

std::vector<std::string> compared_names(const Scenario& scenario) {
  if (!scenario.reference) return {};
  const std::unordered_set<std::string> theirs(scenario.reference->targets.begin(), scenario.reference->targets.end());
  std::vector<std::string> names = scenario.by_hand->targets;
  std::erase_if(names, [&](const std::string& name) { return name == "_" || !theirs.contains(name); });
  return names;
}

}  // namespace shardsim
