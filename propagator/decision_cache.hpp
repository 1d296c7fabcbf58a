#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "propagator/propagator.hpp"

namespace shardsim {

/// Remembers the answers to the queries that were asked most recently.
class DecisionCache {
 public:
  explicit DecisionCache(size_t capacity) : capacity_(capacity) {}

  /// Null if there is none. It allocates nothing.
  std::shared_ptr<const Decision> find(const Query& query);
  void insert(const Query& query, std::shared_ptr<const Decision> decision);

 private:
  struct Entry {
    uint64_t hash = 0;
    Query query;
    std::shared_ptr<const Decision> decision;
  };

  size_t capacity_;
  /// The most recently used comes first.
  std::list<Entry> entries_;
  /// One entry for each hash: of two queries that collide, the later one stays.
  std::unordered_map<uint64_t, std::list<Entry>::iterator> by_hash_;
};

}  // namespace shardsim
