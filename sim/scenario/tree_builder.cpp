#include "sim/scenario/tree_builder.hpp"

#include <unordered_map>

#include "sim/scenario/limits.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

void check_unique_keys(const Node& map) {
  std::unordered_map<std::string_view, int> lines;
  for (const Node::Entry& entry : map.entries("a map")) {
    const auto [first, is_new] = lines.emplace(entry.key, entry.line);
    if (!is_new) reject_at(entry.line, "duplicate key '{}', first given on line {}", excerpt(entry.key), first->second);
  }
}

}  // namespace

void TreeBuilder::open(Node container) {
  if (open_.size() == kMaxNesting) {
    reject_at(container.line(), "lists and maps are nested past the limit of {} levels", kMaxNesting);
  }
  open_.push_back({std::move(container)});
}

Node TreeBuilder::close() {
  Node container = std::move(open_.back().container);
  open_.pop_back();
  if (container.is_map()) check_unique_keys(container);
  return container;
}

void TreeBuilder::add(Node value) {
  if (++values_ > kMaxRecordValues) {
    reject_at(value.line(), "the record holds more than the limit of {} values", kMaxRecordValues);
  }
  if (open_.empty()) {
    root_ = std::move(value);
    return;
  }
  Open& parent = open_.back();
  if (parent.container.is_list()) {
    parent.container.add(std::move(value));
    return;
  }
  // YAML places a missing value at whatever follows it.
  if (value.is_null()) value.on_line(parent.key_line);
  parent.container.set(std::move(*parent.key), std::move(value), parent.key_line);
  parent.key.reset();
}

void TreeBuilder::key(std::string key, int line) {
  open_.back().key = std::move(key);
  open_.back().key_line = line;
}

}  // namespace shardsim
