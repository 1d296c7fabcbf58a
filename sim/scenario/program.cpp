#include "sim/scenario/program.hpp"

#include "sim/scenario/line_parser.hpp"
#include "sim/scenario/node.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {

bool RankCondition::holds(int rank) const {
  switch (comparison) {
    case Comparison::equal:
      return rank == bound;
    case Comparison::not_equal:
      return rank != bound;
    case Comparison::less:
      return rank < bound;
    case Comparison::at_least:
      return rank >= bound;
  }
  return false;
}

const Statement* Line::statement_for(int rank) const {
  if (!condition || condition->holds(rank)) return &statement;
  return otherwise ? &*otherwise : nullptr;
}

Program parse_program(const std::vector<std::string>& lines, Returns returns, const std::vector<int>& file_lines) {
  Program program;
  program.reserve(lines.size());
  for (size_t index = 0; index < lines.size(); ++index) {
    const int number = static_cast<int>(index) + 1;
    const int file_line = index < file_lines.size() ? file_lines[index] : 0;
    Line line;
    line.number = number;
    line.file_line = file_line;
    line.text = trimmed(lines[index]);
    try {
      parse_line(std::move(line), returns, program);
    } catch (const InvalidInput& error) {
      reject_at(file_line, "program line {}, {}", number, error.what());
    }
  }
  return program;
}

void for_each_name(const Expression& expression, FunctionRef<void(const std::string&)> visit) {
  if (expression.kind == Expression::Kind::name) visit(expression.name);
  for (const Expression& operand : expression.operands) for_each_name(operand, visit);
}

void collect_names(const Expression& expression, std::vector<std::string>& found) {
  for_each_name(expression, [&](const std::string& name) { found.push_back(name); });
}

std::vector<const Statement*> statements_of(const Line& line) {
  if (line.otherwise) return {&line.statement, &*line.otherwise};
  return {&line.statement};
}

}  // namespace shardsim
