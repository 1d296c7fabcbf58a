#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sim/scenario/program.hpp"

namespace shardsim {

// Both reject bad syntax, naming the column and the cause.

/// Parses `line.text` in the plain grammar. Appends the line, or attaches an `else` to the one before.
void parse_line(Line line, Returns returns, Program& program);

/// A line of a program written by hand. A blank one has neither a header nor a statement.
struct HandLine {
  enum class Header : uint8_t { none, if_, elif, else_, for_ };

  Header header = Header::none;
  /// The condition, or the call of `range`.
  Expression test;
  /// Of a loop.
  std::string variable;
  /// A header without one has a block.
  std::optional<Statement> statement;
};

HandLine parse_hand_line(std::string_view text);

}  // namespace shardsim
