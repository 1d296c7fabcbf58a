#include "sim/scenario/line_parser.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <limits>

#include "sim/scenario/limits.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/error.hpp"
#include "tensor/function_ref.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_arithmetic(char c) { return std::string_view("+-*/%").find(c) != std::string_view::npos; }
bool is_name_character(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_'; }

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

Expression operation(Expression::Kind kind, Expression first) {
  Expression expression;
  expression.kind = kind;
  expression.operands.push_back(std::move(first));
  return expression;
}

/// The plain grammar has calls alone, so none of the other's words is reserved in it.
enum class Grammar : bool { plain, by_hand };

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
  LineParser(std::string_view text, Returns returns, Grammar grammar)
      : text_(text), returns_(returns), by_hand_(grammar == Grammar::by_hand) {}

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

  /// Takes `if ...:`, `elif ...:`, `else:` or `for ... in range(...):`, if the line starts so.
  void header(HandLine& line) {
    using enum HandLine::Header;
    line.header = take_word("if")        ? if_
                  : take_word("else")    ? else_
                  : take_keyword("elif") ? elif
                  : take_keyword("for")  ? for_
                                         : none;
    if (line.header == none && take_keyword("while")) fail("there is no 'while'; use 'for i in range(...)'");
    if (line.header == none) return;
    if (line.header == for_) {
      line.variable = name();
      if (!is_variable_name(line.variable)) fail_expecting("the loop's variable");
      if (!take_word("in")) fail_expecting("'in'");
    }
    if (line.header != else_) line.test = expression();
    const Expression& range = line.test;
    if (line.header == for_ && (range.kind != Expression::Kind::call || range.name != "range" ||
                                !range.keywords.empty() || range.operands.empty() || range.operands.size() > 3))
      fail("a loop runs over range(stop), range(start, stop) or range(start, stop, step)");
    expect(":");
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
      const Expression::Kind kind = statement.value.kind;
      const bool calls = kind == Expression::Kind::call || kind == Expression::Kind::redistribute ||
                         kind == Expression::Kind::from_local;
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
    if (by_hand_ && text_.substr(at_).find('=') == 1 && is_arithmetic(peek())) advice = "; write 'a = a + b' in full";
    fail(fmt::format("expected {}, but found '{}'{}", wanted, excerpt(text_.substr(at_)), advice));
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  void skip_space() {
    while (peek() == ' ' || peek() == '\t') ++at_;
  }

  bool take(std::string_view symbol) {
    skip_space();
    if (peek() != symbol[0] || !text_.substr(at_).starts_with(symbol)) return false;
    at_ += symbol.size();
    return true;
  }

  /// An `=` that is not part of `==`.
  bool take_assignment() {
    skip_space();
    return !(by_hand_ && text_.substr(at_).starts_with("==")) && take("=");
  }

  /// Takes a word that may also be a tensor's name, unless what follows shows that it is one.
  bool take_keyword(std::string_view word) {
    const size_t start = at_;
    if (take_word(word) && !at_end() && std::string_view("=,)]:").find(peek()) == std::string_view::npos) return true;
    at_ = start;
    return false;
  }

  /// The first of the operators that comes next; empty if none does.
  std::string_view take_operator(std::initializer_list<std::string_view> operators) {
    for (const std::string_view symbol : operators) {
      const size_t start = at_;
      if (!(is_name_character(symbol[0]) ? take_word(symbol) : take(symbol))) continue;
      if (!is_arithmetic(symbol[0]) || (peek() != '=' && peek() != '*')) return symbol;
      at_ = start;
      break;
    }
    return {};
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
    if (names.empty() || (enclosed && !take(")")) || !take_assignment()) {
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

  Expression nested(FunctionRef<Expression()> parse) {
    if (++depth_ > kMaxNesting)
      fail(fmt::format("calls and lists are nested past the limit of {} levels", kMaxNesting));
    Expression parsed = parse();
    --depth_;
    return parsed;
  }

  Expression expression() {
    return nested([&] {
      if (!by_hand_) return operand();
      return chain(Expression::Kind::logic, {"or"},
                   [&] { return chain(Expression::Kind::logic, {"and"}, [&] { return negation(); }); });
    });
  }

  /// Operands of one precedence, kept flat so that a long sum is no deep tree.
  Expression chain(Expression::Kind kind, std::initializer_list<std::string_view> operators,
                   FunctionRef<Expression()> next) {
    Expression first = next();
    std::string_view symbol = take_operator(operators);
    if (symbol.empty()) return first;
    Expression all = operation(kind, std::move(first));
    for (; !symbol.empty(); symbol = take_operator(operators)) {
      all.keywords.emplace_back(symbol);
      all.operands.push_back(next());
    }
    return all;
  }

  Expression prefixed(std::string_view symbol, FunctionRef<Expression()> next) {
    Expression expression = operation(Expression::Kind::prefix, nested(next));
    expression.name = symbol;
    return expression;
  }

  Expression negation() {
    constexpr Expression::Kind kArithmetic = Expression::Kind::arithmetic;
    if (take_keyword("not")) return prefixed("not", [&] { return negation(); });
    const auto product = [&] { return chain(kArithmetic, {"*", "//", "/", "%"}, [&] { return factor(); }); };
    return chain(Expression::Kind::comparison, {"==", "!=", "<=", ">=", "<", ">"}, [&] {
      return chain(kArithmetic, {"+", "-"}, product);
    });
  }

  Expression factor() {
    const size_t start = at_;
    if (const std::string_view sign = take_operator({"-", "+"}); !sign.empty()) {
      skip_space();
      // A literal keeps its sign, since the lowest integer has no positive twin.
      if (!is_digit(peek())) return prefixed(sign, [&] { return factor(); });
      at_ = start;
    }
    Expression value = operand();
    if (!take("[")) return value;
    Expression item = operation(Expression::Kind::item, std::move(value));
    if (!take(":")) item.operands.push_back(expression());
    if (item.operands.size() < 2 || !take("]"))
      fail("only a list has items, as in parts[0]; use select or slice to index a tensor");
    return item;
  }

  Expression operand() {
    if (take("[")) return sequence("]");
    if (take("(")) return sequence(")");
    if (peek() == '"' || peek() == '\'') return literal(string());
    if (is_digit(peek()) || peek() == '-' || peek() == '+' || peek() == '.') return literal(number());

    const size_t start = at_;
    const std::string_view word = name();
    if (word.empty()) fail_expecting("a value");
    if (take("(")) {
      if (word == "redistribute") return placed(Expression::Kind::redistribute, word);
      return by_hand_ && word == "from_local" ? placed(Expression::Kind::from_local, word) : call(word);
    }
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
    if (!word.empty() && take_assignment()) return word;
    at_ = start;
    return {};
  }

  Expression call(std::string_view op) {
    Expression call;
    call.kind = Expression::Kind::call;
    call.name = op;
    call.operands.reserve(2);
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

  /// The arguments of `redistribute` or `from_local`.
  Expression placed(Expression::Kind kind, std::string_view function) {
    Expression call = operation(kind, expression());
    call.name = function;
    const auto take_name = [&](std::string_view wanted) {
      if (const std::string_view word = keyword(); !word.empty() && word != wanted)
        fail(fmt::format("{} has no argument '{}' here", function, excerpt(word)));
    };
    if (!take(",")) fail_expecting("', [placements]'");
    take_name("placements");
    const bool takes_shape = kind == Expression::Kind::from_local;
    call.placements = placements(takes_shape ? ",)" : ")");
    if (takes_shape && take(",")) {
      if (take(")")) return call;
      take_name("shape");
      call.operands.push_back(expression());
      take(",");
    }
    expect(")");
    return call;
  }

  /// Up to one of the `enders` that stands outside all brackets.
  Placements placements(std::string_view enders) {
    std::string text;
    const bool ends_at_comma = enders.starts_with(',');
    bool quoted = false;
    for (int depth = 0; depth > 0 || (quoted && peek() == ',') || enders.find(peek()) == std::string_view::npos;
         ++at_) {
      if (at_ == text_.size()) fail_expecting("')'");
      const char c = peek();
      depth += c == '(' || (ends_at_comma && c == '[') ? 1 : c == ')' || (ends_at_comma && c == ']') ? -1 : 0;
      if (c == '"' || c == '\'') {
        quoted = !quoted;
      } else {
        text += c;
      }
    }
    std::string_view list = trimmed(text);
    if (list.ends_with(',')) list.remove_suffix(1);
    try {
      return parse_placements(list);
    } catch (const Error& error) {
      fail(error.what());
    }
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
  bool by_hand_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

void parse_line(Line line, Returns returns, Program& program) {
  LineParser parser(line.text, returns, Grammar::plain);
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

HandLine parse_hand_line(std::string_view text) {
  LineParser parser(text, Returns::no, Grammar::by_hand);
  HandLine line;
  if (parser.at_end()) return line;
  parser.header(line);
  if (line.header == HandLine::Header::none || !parser.at_end()) line.statement = parser.statement();
  return line;
}

bool is_variable_name(std::string_view name) {
  if (name.empty() || is_digit(name[0]) || !std::all_of(name.begin(), name.end(), is_name_character)) return false;
  return !named_literal(name) && name != "if" && name != "else" && name != kReturned;
}

}  // namespace shardsim
