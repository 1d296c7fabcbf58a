#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/error.hpp"
#include "tensor/function_ref.hpp"
#include "tensor/scalar.hpp"

namespace shardsim {

/// Bad input whose line is known. The message holds neither file nor line.
class InvalidAt : public InvalidInput {
 public:
  InvalidAt(int line, const std::string& message) : InvalidInput(message), line_(line) {}

  int line() const { return line_; }

 private:
  int line_;
};

[[noreturn]] void throw_invalid_at(int line, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void reject_at(int line, fmt::string_view format, const Args&... args) {
  throw_invalid_at(line, format, fmt::make_format_args(args...));
}

/// Runs `work`. An error that it raises without a line gets `line`, and `context: ` before its message.
void at_line(int line, std::string_view context, FunctionRef<void()> work);

/// A value read from YAML or JSON, or to be written as JSON. Copies share their contents.
///
///     to_json(Node::map().set("name", name).set("ranks", Node::list().add(0).add(2)))
class Node {
 public:
  enum class Kind : uint8_t { null, boolean, integer, real, string, list, map };
  struct Entry;

  Node() = default;
  Node(bool value) : kind_(Kind::boolean), integer_(value ? 1 : 0) {}
  Node(int value) : kind_(Kind::integer), integer_(value) {}
  Node(int64_t value) : kind_(Kind::integer), integer_(value) {}
  Node(double value) : kind_(Kind::real), real_(value) {}
  Node(std::string text);
  Node(std::string_view text) : Node(std::string(text)) {}
  Node(const char* text) : Node(std::string(text)) {}
  static Node list(std::vector<Node> items = {});
  static Node map();

  /// Appends to a list, or to a map.
  Node& add(Node item);
  Node& set(std::string key, Node value, int key_line = 0);
  Node& on_line(int line);
  /// Keeps how a YAML number or bool was typed, for places that want text.
  Node& spelled(std::string text);
  /// Marks a YAML `|` block, whose lines are lines of the file, from the one after `line()`.
  Node& as_block();

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  bool is_number() const { return kind_ == Kind::boolean || kind_ == Kind::integer || kind_ == Kind::real; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_map() const { return kind_ == Kind::map; }
  bool is_block() const { return block_; }
  /// Its line in the file, or 0.
  int line() const { return line_; }

  // Each rejects a node of another kind at its line; `what` names it in the message.
  /// A number comes as it was typed.
  std::string text(std::string_view what) const;
  /// Also reads numbers in quotes, `nan`, `inf` and `-inf`.
  Scalar number(std::string_view what) const;
  /// Also reads whole floats such as `1e6`.
  int64_t integer(std::string_view what) const;
  const std::vector<Node>& items(std::string_view what) const;
  /// In the file's order.
  const std::vector<Entry>& entries(std::string_view what) const;

  /// Null if this is no map, or the key is missing or has no value.
  const Node* find(std::string_view key) const;
  /// Rejects a missing key.
  const Node& require(std::string_view key, std::string_view what) const;
  /// Rejects anything but a map of known keys, and suggests the nearest.
  void check_keys(const std::vector<std::string>& known, std::string_view what) const;

 private:
  struct Contents;
  [[noreturn]] void reject_kind(std::string_view what, std::string_view wanted) const;

  Kind kind_ = Kind::null;
  bool block_ = false;
  int line_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<Contents> contents_;
};

struct Node::Entry {
  std::string key;
  int line = 0;
  Node value;
};

// Both reject bad syntax, repeated keys and input past the limits. `text` starts at `first_line` of its file.
Node parse_json(std::string_view text, int first_line = 1);
/// One document.
Node parse_yaml(std::string_view text, int first_line = 1);

/// On one line. NaN and infinities become the strings `nan`, `inf` and `-inf`.
std::string to_json(const Node& node);

}  // namespace shardsim
