#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/scenario/node.hpp"

namespace shardsim {

/// Builds a tree from a parser's events. Rejects repeated keys, and trees past the limits.
class TreeBuilder {
 public:
  /// Starts a list or a map, which takes what is added until `close`.
  void open(Node container);
  /// Ends the innermost container and returns it, for the caller to `add`.
  Node close();
  void add(Node value);

  /// Whether the innermost container is a map, and a key comes next.
  bool wants_key() const { return !open_.empty() && open_.back().container.is_map() && !open_.back().key; }
  void key(std::string key, int line);

  const Node& root() const { return root_; }

 private:
  struct Open {
    Node container;
    std::optional<std::string> key = {};
    int key_line = 0;
  };

  std::vector<Open> open_;
  Node root_;
  int64_t values_ = 0;
};

}  // namespace shardsim
