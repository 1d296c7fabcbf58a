#include "propagator/schema.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <utility>

#include "propagator/arguments.hpp"
#include "tensor/error.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

using Type = Parameter::Type;

constexpr size_t kMaxParameters = 256;

constexpr std::pair<std::string_view, Type> kTypes[] = {
    {"Tensor", Type::tensor},    {"Scalar", Type::scalar},      {"int", Type::integer},
    {"SymInt", Type::integer},   {"bool", Type::boolean},       {"SymBool", Type::boolean},
    {"float", Type::real},       {"SymFloat", Type::real},      {"str", Type::string},
    {"ScalarType", Type::dtype}, {"Layout", Type::layout},      {"MemoryFormat", Type::memory_format},
    {"Device", Type::device},    {"Generator", Type::generator}};

/// ATen prints the default of an enum argument as its number.
Value enum_default(Type type, const Value& value) {
  constexpr std::pair<int, DType> kDTypes[] = {{0, DType::uint8},   {1, DType::int8},     {3, DType::int32},
                                               {4, DType::int64},   {5, DType::float16},  {6, DType::float32},
                                               {7, DType::float64}, {11, DType::boolean}, {15, DType::bfloat16}};
  constexpr Constant kFormats[] = {Constant::contiguous_format, Constant::preserve_format, Constant::channels_last,
                                   Constant::channels_last_3d};
  if (!value.is_number()) return value;
  const int64_t code = value.number().to_int();
  if (type == Type::memory_format && code >= 0 && code < 4) return kFormats[code];
  if (type == Type::layout && code == 0) return Constant::strided;
  if (type != Type::dtype) return value;
  for (const auto& [number, dtype] : kDTypes) {
    if (number == code) return dtype;
  }
  return value;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' || is_digit(letter);
}

class SchemaParser {
 public:
  explicit SchemaParser(std::string_view text) : text_(text) {}

  Schema parse() {
    Schema schema;
    schema.text = text_;
    schema.space = "aten";
    schema.name = word("the op's name");
    if (accept("::")) schema.space = std::exchange(schema.name, word("the op's name"));
    schema.overload = accept(".") ? word("the overload's name") : "default";
    expect("(");
    read_arguments(schema);
    expect("->");
    read_results(schema);
    if (peek() != '\0' || at_ < text_.size()) fail("expected the end");
    return schema;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    reject("schema '{}', column {}: {}", text_.substr(0, 400), at_ + 1, cause);
  }

  char peek() {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\n' || text_[at_] == '\t')) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool accept(std::string_view token) {
    if (peek() != token[0] || !text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("expected '{}'", token));
  }

  std::string_view word(const char* what) {
    if (!is_word_letter(peek()) || is_digit(peek())) fail(fmt::format("expected {}", what));
    const size_t start = at_;
    while (at_ < text_.size() && is_word_letter(text_[at_])) ++at_;
    return text_.substr(start, at_ - start);
  }

  void read_arguments(Schema& schema) {
    if (accept(")")) return;
    const std::string_view rest = text_.substr(at_, text_.rfind("->") - at_);
    schema.arguments.reserve(std::min<size_t>(
        1 + std::ranges::count(rest, ',') - (rest.find("*,") != std::string_view::npos ? 1 : 0), kMaxParameters));
    bool keyword_only = false;
    do {
      if (!keyword_only && accept("*")) {
        keyword_only = true;
        expect(",");
      }
      if (schema.arguments.size() == kMaxParameters) fail(fmt::format("more than {} arguments", kMaxParameters));
      Parameter parameter = type();
      parameter.keyword_only = keyword_only;
      parameter.name = word("the argument's name");
      if (schema.find(parameter.name) >= 0) fail(fmt::format("there are two arguments '{}'", parameter.name));
      if (accept("=")) parameter.default_value = default_of(parameter);
      schema.arguments.push_back(std::move(parameter));
    } while (accept(","));
    expect(")");
  }

  void read_results(Schema& schema) {
    const bool several = accept("(");
    if (several && accept(")")) return;
    do {
      if (schema.results.size() == kMaxParameters) fail(fmt::format("more than {} results", kMaxParameters));
      Parameter& result = schema.results.emplace_back(type());
      if (result.type > Type::boolean) fail("a result must be a tensor or a number");
      if (is_word_letter(peek())) result.name = word("the result's name");
    } while (several && accept(","));
    if (several) expect(")");
  }

  Type base_type() {
    const std::string_view name = word("a type");
    for (const auto& [spelling, type] : kTypes) {
      if (spelling == name) return type;
    }
    std::vector<std::string> known;
    for (const auto& entry : kTypes) known.emplace_back(entry.first);
    at_ -= name.size();
    fail(fmt::format("unknown type '{}'{}", name, did_you_mean(name, known)));
  }

  Parameter type() {
    Parameter parameter;
    parameter.type = base_type();
    if (parameter.type == Type::tensor) read_alias(parameter);
    parameter.optional = accept("?");
    if (!accept("[")) return parameter;
    parameter.list = true;
    parameter.optional_items = parameter.optional;
    if (is_digit(peek())) {
      const Scalar length = number();
      if (length.is_floating() || length.to_int() > kMaxDims) fail(fmt::format("a length is at most {}", kMaxDims));
      parameter.fixed_length = static_cast<int>(length.to_int());
    }
    expect("]");
    parameter.optional = accept("?");
    return parameter;
  }

  void read_alias(Parameter& parameter) {
    parameter.written = accept("!");
    if (parameter.written || !accept("(")) return;
    parameter.alias = word("an alias name");
    parameter.written = accept("!");
    if (accept("->")) expect("*");
    expect(")");
  }

  Value default_of(const Parameter& parameter) {
    Value value;
    if (accept("[")) {
      Values items;
      while (!accept("]")) {
        if (!items.empty()) expect(",");
        items.push_back(literal());
      }
      value = Value::list(std::move(items));
    } else {
      value = enum_default(parameter.type, literal());
    }
    if (!fit_distance(parameter, value)) fail(fmt::format("the default of '{}' is not of its type", parameter.name));
    return converted(parameter, value);
  }

  Value literal() {
    const char first = peek();
    if (first == '"' || first == '\'') {
      const size_t end = text_.find(first, at_ + 1);
      if (end == std::string_view::npos) fail("the string does not end");
      const size_t start = std::exchange(at_, end + 1) + 1;
      return std::string(text_.substr(start, end - start));
    }
    if (is_digit(first) || first == '-' || first == '.' || text_.substr(at_).starts_with("inf")) return number();
    const std::string_view name = word("a default value");
    if (name == "None") return {};
    if (name == "True" || name == "False") return name == "True";
    if (name == "Mean") return 1;
    if (name == "strided") return Constant::strided;
    if (name == "contiguous_format") return Constant::contiguous_format;
    if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
    fail(fmt::format("unknown default value '{}'", name));
  }

  Scalar number() {
    const char* start = text_.data() + at_;
    const char* end = text_.data() + text_.size();
    double real = 0;
    int64_t integer = 0;
    const auto as_real = std::from_chars(start, end, real);
    const auto as_integer = std::from_chars(start, end, integer);
    if (as_real.ec != std::errc()) fail("expected a number");
    at_ += static_cast<size_t>(as_real.ptr - start);
    return as_integer.ec == std::errc() && as_integer.ptr == as_real.ptr ? Scalar(integer) : Scalar(real);
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

std::string Schema::qualified_name() const { return space + '.' + name + '.' + overload; }

int Schema::find(std::string_view argument) const {
  // Kernels ask at every call, and for names this short a loop is quicker than `memcmp`.
  for (const Parameter& parameter : arguments) {
    if (std::ranges::equal(parameter.name, argument, std::equal_to<>()))
      return static_cast<int>(&parameter - arguments.data());
  }
  return -1;
}

Schema parse_schema(std::string_view text) { return SchemaParser(text).parse(); }

}  // namespace shardsim
