#include "sim/scenario/node.hpp"

#include <algorithm>
#include <cmath>

#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {

void throw_invalid_at(int line, fmt::string_view format, fmt::format_args args) {
  throw InvalidAt(line, fmt::vformat(format, args));
}

void at_line(int line, std::string_view context, FunctionRef<void()> work) {
  try {
    work();
  } catch (const InvalidAt&) {
    throw;
  } catch (const Error& error) {
    reject_at(line, "{}{}{}", context, context.empty() ? "" : ": ", error.what());
  }
}

struct Node::Contents {
  std::string text = {};
  std::vector<Node> items = {};
  std::vector<Entry> entries = {};
};

Node::Node(std::string text) : kind_(Kind::string) { spelled(std::move(text)); }

Node Node::list(std::vector<Node> items) {
  Node node;
  node.kind_ = Kind::list;
  node.contents_ = std::make_shared<Contents>();
  node.contents_->items = std::move(items);
  return node;
}

Node Node::map() {
  Node node;
  node.kind_ = Kind::map;
  node.contents_ = std::make_shared<Contents>();
  return node;
}

Node& Node::add(Node item) {
  contents_->items.push_back(std::move(item));
  return *this;
}

Node& Node::set(std::string key, Node value, int key_line) {
  contents_->entries.push_back({std::move(key), key_line, std::move(value)});
  return *this;
}

Node& Node::on_line(int line) {
  line_ = line;
  return *this;
}

Node& Node::spelled(std::string text) {
  contents_ = std::make_shared<Contents>();
  contents_->text = std::move(text);
  return *this;
}

Node& Node::as_block() {
  block_ = true;
  return *this;
}

void Node::reject_kind(std::string_view what, std::string_view wanted) const {
  if (is_null()) reject_at(line_, "{} must be {}, but is empty", what, wanted);
  const std::string found = is_list() ? "a list" : is_map() ? "a map" : fmt::format("'{}'", excerpt(text(what)));
  reject_at(line_, "{} must be {}, not {}", what, wanted, found);
}

std::string Node::text(std::string_view what) const {
  if (!is_string() && !is_number()) reject_kind(what, "text");
  return contents_ ? contents_->text : to_json(*this);
}

Scalar Node::number(std::string_view what) const {
  if (kind_ == Kind::real) return real_;
  if (kind_ == Kind::integer) return integer_;
  if (kind_ == Kind::boolean) return integer_ != 0;
  if (!is_string()) reject_kind(what, "a number");
  const std::string_view typed = trimmed(contents_->text);
  if (const std::optional<Scalar> number = parse_number(typed)) return *number;
  const bool only_digits = !typed.empty() && typed.find_first_not_of("0123456789", 1) == std::string_view::npos &&
                           typed.find_first_of("+-0123456789") == 0;
  reject_kind(what, only_digits ? "a number of at most 64 bits with no leading zero" : "a number");
}

int64_t Node::integer(std::string_view what) const {
  const Scalar value = number(what);
  const double real = value.to_double();
  const bool whole = value.is_floating() ? real == std::trunc(real) && std::abs(real) < 0x1p63 : kind_ != Kind::boolean;
  if (!whole) reject_kind(what, "a whole number of at most 64 bits");
  return value.to_int();
}

const std::vector<Node>& Node::items(std::string_view what) const {
  if (!is_list()) reject_kind(what, "a list");
  return contents_->items;
}

const std::vector<Node::Entry>& Node::entries(std::string_view what) const {
  if (!is_map()) reject_kind(what, "a map of 'key: value' pairs");
  return contents_->entries;
}

const Node* Node::find(std::string_view key) const {
  if (!is_map()) return nullptr;
  for (const Entry& entry : contents_->entries) {
    if (entry.key == key) return entry.value.is_null() ? nullptr : &entry.value;
  }
  return nullptr;
}

const Node& Node::require(std::string_view key, std::string_view what) const {
  const Node* value = find(key);
  if (value == nullptr) reject_at(line_, "{} needs '{}'", what, key);
  return *value;
}

void Node::check_keys(const std::vector<std::string>& known, std::string_view what) const {
  for (const Entry& entry : entries(what)) {
    if (std::find(known.begin(), known.end(), entry.key) != known.end()) continue;
    std::string advice = did_you_mean(entry.key, known);
    if (advice.empty() && entry.value.is_null()) advice = "; if it is part of a list, put the list in [ ]";
    if (entry.key.find(':') != std::string::npos) advice = "; YAML needs a space after the colon";
    if (advice.empty()) advice = "; its keys are " + joined(known, ", ");
    reject_at(entry.line, "unknown key '{}' in {}{}", excerpt(entry.key), what, advice);
  }
}

}  // namespace shardsim
