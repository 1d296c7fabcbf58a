#include "sim/scenario/program.hpp"

#include <algorithm>
#include <cctype>
#include <limits>

#include "sim/scenario/limits.hpp"
#include "sim/scenario/node.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

Expression literal(Value value) {
  Expression expression;
  expression.literal = std::move(value);
  return expression;
}

Expression list_expression() {
  Expression expression;
  expression.kind = Expression::Kind::list;
  return expression;
}

/// The value of `True`, `inf`, `torch.float32` and their like.
std::optional<Value> named_literal(std::string_view name) {
  constexpr Constant kConstants[] = {Constant::strided, Constant::contiguous_format, Constant::preserve_format,
                                     Constant::channels_last, Constant::channels_last_3d};
  if (name == "True" || name == "False") return Value(name == "True");
  if (name == "None") return Value();
  if (name == "inf" || name == "math.inf" || name == "torch.inf") return Value(std::numeric_limits<double>::infinity());
  if (name == "nan" || name == "math.nan" || name == "torch.nan")
    return Value(std::numeric_limits<double>::quiet_NaN());
  if (!name.starts_with("torch.")) return std::nullopt;
  if (const std::optional<DType> dtype = parse_dtype(name)) return Value(*dtype);
  for (const Constant constant : kConstants) {
    if (to_string(Value(constant)) == name) return Value(constant);
  }
  return std::nullopt;
}

/// Parses one line by recursive descent.
class LineParser {
 public:
  LineParser(std::string_view text, Returns returns) : text_(text), returns_(returns) {}

  /// Whether only space or a comment is left.
  bool at_end() {
    skip_space();
    return at_ == text_.size() || text_[at_] == '#';
  }

  bool take_word(std::string_view word) {
    const size_t start = at_;
    if (name() == word) return true;
    at_ = start;
    return false;
  }

  void expect(std::string_view symbol) {
    if (!take(symbol)) fail_expecting(fmt::format("'{}'", symbol));
  }

  /// What follows `if`, up to the colon.
  RankCondition condition() {
    using enum RankCondition::Comparison;
    if (!take_word("rank")) fail_expecting("'rank'");
    if (take("==")) return {equal, rank()};
    if (take("!=")) return {not_equal, rank()};
    if (take(">=")) return {at_least, rank()};
    if (take("<=")) return {less, rank() + 1};
    if (take("<")) return {less, rank()};
    if (take(">")) return {at_least, rank() + 1};
    fail_expecting("a comparison such as '==' or '<'");
  }

  /// The rest of the line.
  Statement statement() {
    if (at_end()) fail_expecting("a statement on the same line");
    const size_t start = at_;
    Statement statement;
    if (take_word("return")) {
      if (returns_ == Returns::no) fail("'return' belongs in the body of an op");
      statement.targets = {kReturned};
      statement.value = returned();
    } else {
      targets(statement);
      statement.value = expression();
      const bool calls =
          statement.value.kind == Expression::Kind::call || statement.value.kind == Expression::Kind::redistribute;
      if (statement.targets.empty() && !calls && at_end()) fail("the line neither calls an op nor binds a name");
    }
    statement.text = trimmed(text_.substr(start, at_ - start));
    take(";");
    if (!at_end()) fail_expecting("the end of the line");
    return statement;
  }

  [[noreturn]] void fail(const std::string& cause) const { reject("column {}: {}", at_ + 1, cause); }

 private:
  [[noreturn]] void fail_expecting(const std::string& wanted) {
    if (at_end()) fail(fmt::format("expected {}, but the line ends", wanted));
    std::string_view advice;
    if (std::string_view("+-*/@").find(peek()) != std::string_view::npos)
      advice = "; write operators as calls, such as add(a, b)";
    if (peek() == '[') advice = "; use select or slice to index, and 'a, b = ...' to unpack";
    fail(fmt::format("expected {}, but found '{}'{}", wanted, excerpt(text_.substr(at_)), advice));
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  void skip_space() {
    while (peek() == ' ' || peek() == '\t') ++at_;
  }

  bool take(std::string_view symbol) {
    skip_space();
    if (!text_.substr(at_).starts_with(symbol)) return false;
    at_ += symbol.size();
    return true;
  }

  /// A name, dotted or not; empty if none comes next.
  std::string_view name() {
    skip_space();
    const size_t start = at_;
    if (is_digit(peek()) || peek() == '.') return {};
    while (is_name_character(peek()) || peek() == '.') ++at_;
    return text_.substr(start, at_ - start);
  }

  int64_t rank() {
    const Scalar value = number();
    if (value.is_floating() || value.to_int() < 0 || value.to_int() > kMaxRanks) {
      fail(fmt::format("a rank is a whole number from 0 to {}", kMaxRanks));
    }
    return value.to_int();
  }

  /// Takes `a =`, `a, b =` or `(a, b) =`, if the statement starts so.
  void targets(Statement& statement) {
    const size_t start = at_;
    const bool enclosed = take("(");
    std::vector<std::string> names;
    bool unpacks = false;
    for (std::string_view target = name(); !target.empty(); target = name()) {
      names.emplace_back(target);
      if (!take(",")) break;
      unpacks = true;
    }
    if (names.empty() || (enclosed && !take(")")) || !take("=")) {
      at_ = start;
      return;
    }
    for (const std::string& target : names) {
      if (!is_variable_name(target)) fail(fmt::format("cannot assign to '{}'", excerpt(target)));
    }
    statement.targets = std::move(names);
    statement.unpacks = unpacks;
  }

  Expression returned() {
    if (at_end()) return literal({});
    Expression first = expression();
    if (!take(",")) return first;
    Expression list = list_expression();
    list.operands.push_back(std::move(first));
    while (!at_end()) {
      list.operands.push_back(expression());
      if (!take(",")) break;
    }
    return list;
  }

  Expression expression() {
    if (++depth_ > kMaxNesting)
      fail(fmt::format("calls and lists are nested past the limit of {} levels", kMaxNesting));
    Expression parsed = operand();
    --depth_;
    return parsed;
  }

  Expression operand() {
    if (take("[")) return sequence("]");
    if (take("(")) return sequence(")");
    if (peek() == '"' || peek() == '\'') return literal(string());
    if (is_digit(peek()) || peek() == '-' || peek() == '+' || peek() == '.') return literal(number());

    const size_t start = at_;
    const std::string_view word = name();
    if (word.empty()) fail_expecting("a value");
    if (take("(")) return word == "redistribute" ? redistribution() : call(word);
    if (std::optional<Value> value = named_literal(word)) return literal(std::move(*value));
    if (!is_variable_name(word)) {
      at_ = start;
      std::vector<std::string> known = {"torch.strided", "torch.contiguous_format", "torch.preserve_format",
                                        "torch.channels_last"};
      for (const DType dtype : kAllDTypes) known.push_back(to_string(Value(dtype)));
      fail(fmt::format("'{}' is neither a variable nor a known constant{}", excerpt(word), did_you_mean(word, known)));
    }
    Expression variable;
    variable.kind = Expression::Kind::name;
    variable.name = word;
    return variable;
  }

  /// Calls `item` for each of the comma-separated items up to `closer`. Returns whether there was a comma.
  bool each_item(std::string_view closer, FunctionRef<void()> item) {
    bool comma = false;
    while (!take(closer)) {
      item();
      if (take(closer)) break;
      if (!take(",")) fail_expecting(fmt::format("',' or '{}'", closer));
      comma = true;
    }
    return comma;
  }

  Expression sequence(std::string_view closer) {
    Expression list = list_expression();
    const bool comma = each_item(closer, [&] { list.operands.push_back(expression()); });
    const bool only_parentheses = closer == ")" && !comma && !list.operands.empty();
    return only_parentheses ? std::move(list.operands[0]) : std::move(list);
  }

  /// The `name=` before an argument; empty if there is none.
  std::string_view keyword() {
    const size_t start = at_;
    const std::string_view word = name();
    if (!word.empty() && take("=")) return word;
    at_ = start;
    return {};
  }

  Expression call(std::string_view op) {
    Expression call;
    call.kind = Expression::Kind::call;
    call.name = op;
    each_item(")", [&] {
      if (const std::string_view word = keyword(); !word.empty()) {
        call.keywords.emplace_back(word);
      } else if (!call.keywords.empty()) {
        fail("a positional argument follows a keyword argument");
      }
      call.operands.push_back(expression());
    });
    if (call.operands.size() != 1) return call;

    // Values as Python prints them.
    Expression& only = call.operands[0];
    if (op == "torch.Size" || op == "torch.device" || op == "device") return std::move(only);
    if (op == "float" && only.literal.kind() == Value::Kind::string) {
      if (const std::optional<Scalar> number = parse_number(only.literal.string())) return literal(number->to_double());
    }
    return call;
  }

  Expression redistribution() {
    Expression call;
    call.kind = Expression::Kind::redistribute;
    call.name = "redistribute";
    call.operands.push_back(expression());
    if (!take(",")) fail_expecting("', [placements]'");
    if (const std::string_view word = keyword(); !word.empty() && word != "placements") {
      fail(fmt::format("redistribute has no argument '{}'", excerpt(word)));
    }
    std::string placements;
    for (int depth = 0; depth > 0 || peek() != ')'; ++at_) {
      if (at_ == text_.size()) fail_expecting("')'");
      depth += peek() == '(' ? 1 : peek() == ')' ? -1 : 0;
      if (peek() != '"' && peek() != '\'') placements += peek();
    }
    std::string_view list = trimmed(placements);
    if (list.ends_with(',')) list.remove_suffix(1);
    try {
      call.placements = parse_placements(list);
    } catch (const Error& error) {
      fail(error.what());
    }
    ++at_;
    return call;
  }

  Scalar number() {
    skip_space();
    const size_t start = at_;
    const bool negative = take("-");
    if (!negative) take("+");
    skip_space();
    const size_t digits = at_;
    while (is_name_character(peek()) || peek() == '.') {
      const bool exponent = peek() == 'e' || peek() == 'E';
      ++at_;
      if (exponent && (peek() == '-' || peek() == '+')) ++at_;
    }
    std::string_view word = text_.substr(digits, at_ - digits);
    if (word == "math.inf" || word == "torch.inf") word = "inf";
    if (const std::optional<Scalar> value = parse_number((negative ? "-" : "") + std::string(word))) return *value;
    at_ = start;
    fail_expecting("a decimal number of at most 64 bits");
  }

  std::string string() {
    const char quote = text_[at_++];
    std::string value;
    for (; peek() != quote; ++at_) {
      const bool escaped = peek() == '\\';
      if (escaped) ++at_;
      if (at_ == text_.size()) fail("the string is not closed");
      value += escaped && peek() == 'n' ? '\n' : escaped && peek() == 't' ? '\t' : peek();
    }
    ++at_;
    return value;
  }

  std::string_view text_;
  Returns returns_;
  size_t at_ = 0;
  int depth_ = 0;
};

/// Appends a line, or attaches an `else` to the one before.
void parse_line(Line line, LineParser parser, Program& program) {
  if (parser.at_end()) return;
  if (parser.take_word("else")) {
    if (program.empty() || !program.back().condition || program.back().otherwise) {
      parser.fail("'else' must follow an 'if rank' line");
    }
    parser.expect(":");
    program.back().otherwise = parser.statement();
    program.back().text += "\n" + line.text;
    return;
  }
  if (parser.take_word("if")) {
    line.condition = parser.condition();
    parser.expect(":");
  }
  line.statement = parser.statement();
  program.push_back(std::move(line));
}

}  // namespace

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
  for (size_t index = 0; index < lines.size(); ++index) {
    const int number = static_cast<int>(index) + 1;
    const int file_line = index < file_lines.size() ? file_lines[index] : 0;
    Line line;
    line.number = number;
    line.file_line = file_line;
    line.text = trimmed(lines[index]);
    try {
      parse_line(std::move(line), LineParser(trimmed(lines[index]), returns), program);
    } catch (const InvalidInput& error) {
      reject_at(file_line, "program line {}, {}", number, error.what());
    }
  }
  return program;
}

bool is_variable_name(std::string_view name) {
  if (name.empty() || is_digit(name[0]) || !std::all_of(name.begin(), name.end(), is_name_character)) return false;
  return !named_literal(name) && name != "if" && name != "else" && name != kReturned;
}

void collect_names(const Expression& expression, std::vector<std::string>& found) {
  if (expression.kind == Expression::Kind::name) found.push_back(expression.name);
  for (const Expression& operand : expression.operands) collect_names(operand, found);
}

std::vector<const Statement*> statements_of(const Line& line) {
  if (line.otherwise) return {&line.statement, &*line.otherwise};
  return {&line.statement};
}

}  // namespace shardsim
