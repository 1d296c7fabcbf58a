#include "sim/runtime/call_diagnosis.hpp"

#include <algorithm>
#include <tuple>

#include "sim/runtime/minority.hpp"
#include "tensor/random.hpp"

namespace shardsim::arbitration {
namespace {

constexpr size_t kActivitiesShown = 12;
constexpr size_t kTimelineRanks = 16;

const CallOrigin& origin_of(const Entry& entry) {
  static const CallOrigin unknown;
  return entry.post.origin ? *entry.post.origin : unknown;
}

std::string activity_of(const Entry& entry) {
  const CallOrigin& origin = origin_of(entry);
  if (!origin.activity.empty()) return origin.activity;
  const std::string text = "enters " + describe(entry.post.call);
  if (origin.line == 0) return text;
  return fmt::format("{} at {}{}", text, origin.file.empty() ? "line " : origin.file + ":", origin.line);
}

/// A rank with the call that it is blamed for or waits in. Without one, it rests.
struct Party {
  int rank = 0;
  const Entry* entry = nullptr;
};

bool is_earlier(const Entry& a, const Entry* b) {
  return b == nullptr || std::tie(origin_of(a).line, a.post.rank) < std::tie(origin_of(*b).line, b->post.rank);
}

bool has_unequal_parts(const Slot& slot) {
  return std::any_of(slot.entries.begin(), slot.entries.end(),
                     [](const EntryPtr& entry) { return !entry->post.call.send_splits.empty(); });
}

class Detective {
 public:
  explicit Detective(const Books& books) : books_(books) {}

  std::optional<Divergence> diagnose() const {
    if (const Slot* slot = earliest_disagreement()) return disagreement(*slot);
    const Entry* awaited = nullptr;
    const Entry* abandoned = nullptr;
    for (const RankBook& rank : books_.ranks) {
      if (rank.runs()) return std::nullopt;
      if (rank.awaited != nullptr && is_earlier(*rank.awaited, awaited)) awaited = rank.awaited;
      if (rank.outstanding.empty()) continue;
      const Entry& oldest = *rank.outstanding.begin()->second;
      if (is_earlier(oldest, abandoned)) abandoned = &oldest;
    }
    if (abandoned == nullptr) return std::nullopt;
    return follow(awaited != nullptr ? *awaited : *abandoned);
  }

 private:
  const Slot* earliest_disagreement() const {
    const Slot* found = nullptr;
    const Entry* earliest = nullptr;
    const auto consider = [&](const Slot& slot) {
      for (const EntryPtr& entry : slot.entries) {
        if (!is_earlier(*entry, earliest)) continue;
        earliest = entry.get();
        found = &slot;
      }
    };
    for (const Slot& slot : books_.misfits) consider(slot);
    for (const auto& [hash, queue] : books_.groups) {
      const auto first = std::find_if(queue.slots.begin(), queue.slots.end(), [](const Slot& s) { return s.differs; });
      if (first != queue.slots.end()) consider(*first);
    }
    return found;
  }

  /// The ranks that have yet to join the call.
  std::vector<int> missing_from(const Entry& entry) const {
    const GroupCall& call = entry.post.call;
    if (call.is_point_to_point() && call.peer >= 0) return {call.group.rank(static_cast<int>(call.peer))};
    const GroupQueue* queue = call.is_point_to_point() ? nullptr : &books_.groups.at(call.group.hash());
    std::vector<int> missing;
    for (int position = 0; position < call.group.size(); ++position) {
      const bool lacks = queue != nullptr ? queue->posted[position] <= entry.sequence
                                          : position != entry.position || call.group.size() == 1;
      if (lacks) missing.push_back(call.group.rank(position));
    }
    return missing;
  }

  bool rests(int rank) const { return books_.ranks[rank].resting != nullptr; }

  /// Those that are in the call, and those that should be but rest.
  std::vector<Party> parties_to(const Entry& entry) const {
    std::vector<Party> parties;
    if (entry.post.call.is_point_to_point()) {
      parties.push_back({entry.post.rank, &entry});
    } else {
      const GroupQueue& queue = books_.groups.at(entry.post.call.group.hash());
      for (const EntryPtr& member : queue.slots[entry.sequence - queue.matched].entries)
        parties.push_back({member->post.rank, member.get()});
    }
    for (const int rank : missing_from(entry)) {
      if (rests(rank)) parties.push_back({rank});
    }
    return parties;
  }

  /// Follows who waits for whom, to a rank that rests or around a cycle.
  Divergence follow(const Entry& start) const {
    std::vector<Party> path;
    std::unordered_map<int, size_t> place_on_path;
    const Entry* entry = &start;
    while (place_on_path.try_emplace(entry->post.rank, path.size()).second) {
      path.push_back({entry->post.rank, entry});
      std::vector<int> missing = missing_from(*entry);
      const size_t count = missing.size();
      std::erase_if(missing, [&](int rank) { return rests(rank); });
      // A receive from any source needs only one of them.
      if (missing.empty() || (missing.size() < count && !entry->post.call.is_point_to_point()))
        return mismatch(parties_to(*entry));
      entry = books_.ranks[missing.front()].awaited;
    }
    path.erase(path.begin(), path.begin() + static_cast<int64_t>(place_on_path[entry->post.rank]));
    return deadlock(path);
  }

  Divergence disagreement(const Slot& slot) const {
    const Entry& first = *slot.entries[0];
    if (first.post.call.is_point_to_point()) {
      const Entry& second = *slot.entries[1];
      return mismatch({{first.post.rank, &first}, {second.post.rank, &second}});
    }
    const auto agrees = [&](const EntryPtr& entry) { return entry->agreement == first.agreement; };
    if (!std::all_of(slot.entries.begin(), slot.entries.end(), agrees) || !has_unequal_parts(slot))
      return mismatch(parties_to(first), !has_unequal_parts(slot));
    const auto [giver, taker] = find_miscount(slot).value();
    std::vector<Party> parties = {{giver->post.rank, giver}};
    if (taker != giver) parties.push_back({taker->post.rank, taker});
    Divergence divergence = involving(parties);
    divergence.failure.message = fmt::format(
        "ranks disagree: in an all_to_all, rank {} sends {} rows to rank {}, which expects {}", giver->post.rank,
        rows_to(giver->post.call, taker->position), taker->post.rank, rows_from(taker->post.call, giver->position));
    return divergence;
  }

  /// Sorts the parties by what they do, and blames those that are fewer.
  Divergence mismatch(std::vector<Party> parties, bool rows_count = false) const {
    std::stable_sort(parties.begin(), parties.end(), [](const Party& a, const Party& b) { return a.rank < b.rank; });
    std::unordered_map<uint64_t, size_t> kinds;
    std::vector<std::vector<int>> groups;
    std::vector<Party> speakers;
    for (const Party& party : parties) {
      uint64_t kind = party.entry != nullptr ? party.entry->agreement : hash_text(origin(party).activity);
      if (rows_count && party.entry != nullptr && exchanges_rows(party.entry->post.call))
        kind = mix(kind, static_cast<uint64_t>(party.entry->post.call.meta.size(0)));
      const auto [known, is_new] = kinds.try_emplace(kind, groups.size());
      if (is_new) {
        groups.emplace_back();
        speakers.push_back(party);
      }
      groups[known->second].push_back(party.rank);
    }
    const size_t usual = majority_group(groups);
    const Party& odd = speakers.at(usual == 0 ? 1 : 0);

    // The odd ones come first, so that a timeline which is cut short has them.
    std::vector<int> blamed = minority_ranks(groups);
    blamed.erase(std::unique(blamed.begin(), blamed.end()), blamed.end());
    std::stable_partition(parties.begin(), parties.end(), [&](const Party& party) {
      return party.rank == odd.rank || party.rank == speakers[usual].rank;
    });
    Divergence divergence = involving(parties);
    Failure& failure = divergence.failure;
    failure.ranks = std::move(blamed);
    failure.message = fmt::format("ranks disagree: rank {} {}, but rank {} {}", odd.rank, activity(odd),
                                  speakers[usual].rank, activity(speakers[usual]));
    failure.details.clear();
    for (size_t i = 0; i < std::min(groups.size(), kActivitiesShown); ++i)
      failure.details.emplace_back(describe_ranks(groups[i]), activity(speakers[i]));
    divergence.culprit = origin(origin(odd).line != 0 ? odd : speakers[usual]);
    return divergence;
  }

  Divergence deadlock(const std::vector<Party>& cycle) const {
    Divergence divergence = involving(cycle);
    std::string& message = divergence.failure.message = fmt::format("deadlock: rank {}", cycle[0].rank);
    for (size_t i = 0; i < std::min(cycle.size(), kActivitiesShown); ++i)
      message += fmt::format("{} waits for rank {}", i > 0 ? ", which" : "", cycle[(i + 1) % cycle.size()].rank);
    if (cycle.size() > kActivitiesShown) message += fmt::format(", and so on around a cycle of {} ranks", cycle.size());
    return divergence;
  }

  /// A divergence that blames all the parties; it lacks its message.
  Divergence involving(const std::vector<Party>& parties) const {
    Divergence divergence{.failure = {.kind = FailureKind::divergence}, .origin = {}, .culprit = origin(parties[0])};
    Failure& failure = divergence.failure;
    for (const Party& party : parties) {
      const CallOrigin& place = origin(party);
      if (place.line != 0 && (failure.line == 0 || place.line < failure.line)) {
        failure.line = place.line;
        divergence.origin = place;
      }
      failure.ranks.push_back(party.rank);
      if (failure.details.size() < kActivitiesShown)
        failure.details.emplace_back(describe_ranks({party.rank}), activity(party));
      if (failure.timeline.size() < kTimelineRanks) failure.timeline.push_back(timeline_of(party));
    }
    std::sort(failure.ranks.begin(), failure.ranks.end());
    return divergence;
  }

  RankTimeline timeline_of(const Party& party) const {
    RankTimeline row{.rank = party.rank, .activity = activity(party)};
    for (const EntryPtr& entry : books_.ranks[party.rank].recent) {
      const CallOrigin& place = origin_of(*entry);
      row.calls.push_back(
          {place.activity.empty() ? describe(entry->post.call) : place.activity, place.file, place.line, entry->step});
    }
    if (party.entry != nullptr) row.waits_for = missing_from(*party.entry);
    row.waits_for.resize(std::min(row.waits_for.size(), kTimelineRanks));
    return row;
  }

  const CallOrigin& origin(const Party& party) const {
    return party.entry != nullptr ? origin_of(*party.entry) : *books_.ranks[party.rank].resting;
  }
  std::string activity(const Party& party) const {
    return party.entry != nullptr ? activity_of(*party.entry) : origin(party).activity;
  }

  const Books& books_;
};

}  // namespace

std::optional<std::pair<const Entry*, const Entry*>> find_miscount(const Slot& slot) {
  if (!exchanges_rows(slot.entries[0]->post.call)) return std::nullopt;
  const bool unequal = has_unequal_parts(slot);
  for (const EntryPtr& giver : slot.entries) {
    for (const EntryPtr& taker : slot.entries) {
      if (rows_to(giver->post.call, taker->position) != rows_from(taker->post.call, giver->position))
        return std::pair(giver.get(), taker.get());
    }
    if (!unequal) break;
  }
  return std::nullopt;
}

std::string activity_of(const RankBook& rank) {
  return rank.resting ? rank.resting->activity : rank.awaited != nullptr ? activity_of(*rank.awaited) : "";
}

std::optional<Divergence> diagnose(const Books& books) { return Detective(books).diagnose(); }

}  // namespace shardsim::arbitration
