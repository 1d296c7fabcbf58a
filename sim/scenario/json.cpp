// The only file that sees nlohmann/json.

#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>

#include "sim/scenario/node.hpp"
#include "sim/scenario/text.hpp"
#include "sim/scenario/tree_builder.hpp"

namespace shardsim {
namespace {

using Json = nlohmann::json;

/// Walks the text and shows how far it has come, since the parser's events carry no position.
class WatchedIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  WatchedIterator(const char* at, const char** last_read) : at_(at), last_read_(last_read) {}

  const char& operator*() const { return *at_; }
  WatchedIterator& operator++() {
    *last_read_ = at_++;
    return *this;
  }
  bool operator==(const WatchedIterator& other) const { return at_ == other.at_; }

 private:
  const char* at_;
  const char** last_read_;
};

/// Takes the parser's events; the library fixes the method names.
class JsonReader {
 public:
  JsonReader(std::string_view text, int first_line) : text_(text), line_(first_line) {}

  Node read() {
    Json::sax_parse(WatchedIterator(text_.data(), &last_read_), WatchedIterator(text_.data() + text_.size(), nullptr),
                    this, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
    return tree_.root();
  }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return value > INT64_MAX ? add(static_cast<double>(value)) : add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*typed*/) { return add(value); }
  bool string(std::string& text) { return add(text); }
  bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Node::map()); }
  bool start_array(size_t /*size*/) { return open(Node::list()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& key) {
    tree_.key(key, line());
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& token, const Json::exception& error) {
    // The library's message starts with its own error number and position, and may quote a long token.
    std::string cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.erase(0, dash != std::string::npos ? dash + 3 : cause.find("] ") + 2);
    const size_t quoted = token.empty() ? std::string::npos : cause.rfind(token);
    if (quoted != std::string::npos) cause.replace(quoted, token.size(), excerpt(token));
    if (cause.ends_with("expected end of input")) cause += " (several records go in a .jsonl file, one a line)";
    const std::string_view before(text_.data(), last_read_);
    if (trimmed(before).ends_with(',') && (*last_read_ == '}' || *last_read_ == ']'))
      cause = "a comma follows the last item";
    reject_at(line(), "not valid JSON at column {}: {}", before.size() - (before.rfind('\n') + 1) + 1, cause);
  }

 private:
  int line() {
    for (; counted_ < last_read_; ++counted_) line_ += *counted_ == '\n' ? 1 : 0;
    return line_;
  }
  bool add(Node value) {
    tree_.add(std::move(value.on_line(line())));
    return true;
  }
  bool open(Node container) {
    tree_.open(std::move(container.on_line(line())));
    return true;
  }
  bool close() {
    tree_.add(tree_.close());
    return true;
  }

  std::string_view text_;
  const char* last_read_ = text_.data();
  const char* counted_ = text_.data();
  int line_;
  TreeBuilder tree_;
};

/// Python writes `NaN` and `Infinity` bare, which is not JSON. In quotes they read as numbers here.
std::string with_special_floats_quoted(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !text.substr(at).starts_with(word)) continue;
      quoted += fmt::format("\"{}\"", word);
      at += word.size();
    }
    if (at == text.size()) break;
    quoted += text[at];
    if (text[at] == '"') in_string = !in_string;
    if (text[at] == '\\' && at + 1 < text.size()) quoted += text[++at];
  }
  return quoted;
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void append_json(const Node& node, std::string& json) {
  const char* separator = "";
  switch (node.kind()) {
    case Node::Kind::null:
      json += "null";
      break;
    case Node::Kind::boolean:
      json += node.number("").to_bool() ? "true" : "false";
      break;
    case Node::Kind::integer:
      json += std::to_string(node.integer(""));
      break;
    case Node::Kind::real: {
      const double value = node.number("").to_double();
      json += std::isfinite(value) ? Json(value).dump()
              : std::isnan(value)  ? "\"nan\""
              : value > 0          ? "\"inf\""
                                   : "\"-inf\"";
      break;
    }
    case Node::Kind::string:
      json += json_string(node.text(""));
      break;
    case Node::Kind::list:
      json += '[';
      for (const Node& item : node.items("")) {
        json += std::exchange(separator, ", ");
        append_json(item, json);
      }
      json += ']';
      break;
    case Node::Kind::map:
      json += '{';
      for (const Node::Entry& entry : node.entries("")) {
        json += std::exchange(separator, ", ") + json_string(entry.key) + ": ";
        append_json(entry.value, json);
      }
      json += '}';
      break;
  }
}

}  // namespace

Node parse_json(std::string_view text, int first_line) {
  if (text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos) {
    return JsonReader(text, first_line).read();
  }
  return JsonReader(with_special_floats_quoted(text), first_line).read();
}

std::string to_json(const Node& node) {
  std::string json;
  append_json(node, json);
  return json;
}

}  // namespace shardsim
