#pragma once

// The arbiter's books, which its matching keeps and its diagnosis reads.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/runtime/call_arbiter.hpp"

namespace shardsim::arbitration {

struct Entry {
  Post post;
  uint64_t agreement = 0;
  int position = 0;
  /// Of a collective: how many its rank had posted in the group before.
  int64_t sequence = 0;
  /// See `TimelineCall::step`; 0 until it is matched.
  int64_t step = 0;
};
using EntryPtr = std::shared_ptr<Entry>;

/// The n-th collective of a group's members, or a send with its receive.
struct Slot {
  std::vector<EntryPtr> entries;
  bool differs = false;
};

struct GroupQueue {
  /// Collectives so far, by position.
  std::vector<int64_t> posted;
  int64_t matched = 0;
  std::deque<Slot> slots;
};

struct RankBook {
  std::map<int64_t, EntryPtr> outstanding;
  const Entry* awaited = nullptr;
  std::shared_ptr<const CallOrigin> resting;
  std::vector<EntryPtr> recent;
  int64_t step = 0;

  bool runs() const { return awaited == nullptr && !resting; }
};

struct Books {
  std::vector<RankBook> ranks;
  std::unordered_map<uint64_t, GroupQueue> groups;
  /// Sends with receives that do not fit them.
  std::vector<Slot> misfits;
};

/// In an all-to-all with all members present: a giver and a taker who count the rows between them differently.
std::optional<std::pair<const Entry*, const Entry*>> find_miscount(const Slot& slot);

std::string activity_of(const RankBook& rank);
std::optional<Divergence> diagnose(const Books& books);

}  // namespace shardsim::arbitration
