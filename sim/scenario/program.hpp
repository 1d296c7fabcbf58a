#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/value.hpp"
#include "tensor/function_ref.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

struct Expression {
  enum class Kind : uint8_t {
    literal,
    name,
    list,
    call,
    redistribute,
    // The others stand only in programs written by hand.
    /// Its operands are the tensor and, if given, the shape.
    from_local,
    /// `a + b - c`, `a < b <= c`, `a and b`: `keywords` holds the operators between the operands.
    arithmetic,
    comparison,
    logic,
    /// `-a`, `not a`: `name` holds the operator.
    prefix,
    /// `parts[i]`
    item,
  };

  Kind kind = Kind::literal;
  Value literal;
  /// The variable, or the op as written.
  std::string name;
  /// A list's items, a call's arguments, or the tensor to redistribute.
  std::vector<Expression> operands;
  /// The keywords of a call's last operands.
  std::vector<std::string> keywords;
  Placements placements;
};

struct Statement {
  std::vector<std::string> targets;
  /// `a, b = ...` and `a, = ...`
  bool unpacks = false;
  Expression value;
  std::string text;
};

/// `rank < 2`
struct RankCondition {
  enum class Comparison : uint8_t { equal, not_equal, less, at_least };

  Comparison comparison = Comparison::equal;
  int64_t bound = 0;

  bool holds(int rank) const;
};

/// A line of a program that does something. An `if` with its `else` is one line.
struct Line {
  /// Counted from 1 in the program, comments and blank lines included.
  int number = 0;
  /// Its line in the file, or 0.
  int file_line = 0;
  /// As written, a trailing comment included; an `else` follows after a line break.
  std::string text;
  std::optional<RankCondition> condition;
  Statement statement;
  std::optional<Statement> otherwise;

  /// What `rank` runs here; null if it skips the line.
  const Statement* statement_for(int rank) const;
};

using Program = std::vector<Line>;

/// Whether `return a, b` is allowed, as in an op's body. It binds `kReturned` to the value or the list.
enum class Returns : bool { no, yes };
inline constexpr const char* kReturned = "return";

/// Rejects bad syntax, naming the line, the column and the cause. `file_lines`, if given, holds each
/// line's place in the file.
Program parse_program(const std::vector<std::string>& lines, Returns returns = Returns::no,
                      const std::vector<int>& file_lines = {});

/// Whether a program can use `name` for a variable.
bool is_variable_name(std::string_view name);

/// The names that an expression reads.
void for_each_name(const Expression& expression, FunctionRef<void(const std::string&)> visit);
void collect_names(const Expression& expression, std::vector<std::string>& found);

/// The line's statement, and that of its `else`.
std::vector<const Statement*> statements_of(const Line& line);

}  // namespace shardsim
