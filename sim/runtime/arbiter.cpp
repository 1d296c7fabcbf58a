#include "sim/runtime/arbiter.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/runtime/minority.hpp"

namespace shardsim {
namespace {

using Kind = Waiter::Kind;

constexpr size_t kActivitiesShown = 12;

int group_size(const Waiter& waiter) {
  int size = 1;
  for (const Waiter::Axis& axis : waiter.group) size *= axis.size;
  return size;
}

int group_leader(const Waiter& waiter, int rank) {
  int leader = rank;
  for (const Waiter::Axis& axis : waiter.group) leader -= rank / axis.stride % axis.size * axis.stride;
  return leader;
}

std::vector<int> group_members(const Waiter& waiter, int rank) {
  std::vector<int> members = {group_leader(waiter, rank)};
  for (const Waiter::Axis& axis : waiter.group) {
    const size_t count = members.size();
    for (int position = 1; position < axis.size; ++position) {
      for (size_t i = 0; i < count; ++i) members.push_back(members[i] + position * axis.stride);
    }
  }
  std::sort(members.begin(), members.end());
  return members;
}

/// Joins those that wait for the same thing, in an order that does not depend on the hosting.
std::vector<Waiter> merged(std::vector<Waiter> waiters) {
  std::map<std::tuple<Kind, uint64_t, bool>, size_t> positions;
  std::vector<Waiter> distinct;
  for (Waiter& waiter : waiters) {
    const auto [found, is_new] =
        positions.try_emplace({waiter.kind, waiter.signature, waiter.cause.has_value()}, distinct.size());
    if (is_new) {
      distinct.push_back(std::move(waiter));
    } else {
      std::vector<int>& ranks = distinct[found->second].ranks;
      ranks.insert(ranks.end(), waiter.ranks.begin(), waiter.ranks.end());
    }
  }
  for (Waiter& waiter : distinct) std::sort(waiter.ranks.begin(), waiter.ranks.end());
  std::sort(distinct.begin(), distinct.end(), [](const Waiter& a, const Waiter& b) { return a.ranks < b.ranks; });
  return distinct;
}

std::vector<int> ranks_in_complete_groups(const Waiter& waiter) {
  std::map<int, int> present;
  for (const int rank : waiter.ranks) ++present[group_leader(waiter, rank)];
  std::vector<int> ranks = waiter.ranks;
  std::erase_if(ranks, [&](int rank) { return present[group_leader(waiter, rank)] != group_size(waiter); });
  return ranks;
}

/// Finds out why no group can go on.
class Standstill {
 public:
  Standstill(const std::vector<Waiter>& waiters, int world_size) : waiter_of_(static_cast<size_t>(world_size)) {
    for (const Waiter& waiter : waiters) {
      for (const int rank : waiter.ranks) waiter_of_[rank] = &waiter;
    }
  }

  /// Follows who waits for whom from `rank`, to a group that disagrees or around a cycle.
  Failure explain(int rank) const {
    std::vector<int> path;
    while (std::find(path.begin(), path.end(), rank) == path.end()) {
      path.push_back(rank);
      const Waiter& own = *waiter_of_[rank];
      const std::vector<int> members = group_members(own, rank);
      const auto absent = [&](int member) { return waiter_of_[member] != &own; };
      const auto held_up = [&](int member) {
        return waiter_of_[member]->kind == Kind::meeting && waiter_of_[member]->group != own.group;
      };
      if (std::any_of(members.begin(), members.end(), [&](int m) { return absent(m) && !held_up(m); }))
        return mismatch(members);
      rank = *std::find_if(members.begin(), members.end(), absent);
    }
    path.erase(path.begin(), std::find(path.begin(), path.end(), rank));
    return deadlock(path);
  }

 private:
  Failure mismatch(const std::vector<int>& members) const {
    std::map<const Waiter*, std::vector<int>> by_activity;
    for (const int member : members) by_activity[waiter_of_[member]].push_back(member);
    Failure failure{.kind = FailureKind::divergence, .line = earliest_line(members)};
    std::vector<std::vector<int>> groups;
    for (const auto& [waiter, ranks] : by_activity) {
      groups.push_back(ranks);
      if (groups.size() <= kActivitiesShown) failure.details.emplace_back(describe_ranks(ranks), waiter->activity);
    }
    failure.ranks = minority_ranks(groups);
    const std::vector<int>& usual = groups[majority_group(groups)];
    const int odd = (groups[0] == usual ? groups[1] : groups[0]).front();
    failure.message = fmt::format("ranks disagree: rank {} {}, but rank {} {}", odd, waiter_of_[odd]->activity,
                                  usual.front(), waiter_of_[usual.front()]->activity);
    return failure;
  }

  Failure deadlock(const std::vector<int>& cycle) const {
    Failure failure{.kind = FailureKind::divergence,
                    .line = earliest_line(cycle),
                    .ranks = cycle,
                    .message = fmt::format("deadlock: rank {}", cycle[0])};
    for (size_t i = 0; i < cycle.size(); ++i) {
      failure.message += fmt::format("{} waits for rank {}", i > 0 ? ", which" : "", cycle[(i + 1) % cycle.size()]);
      failure.details.emplace_back(describe_ranks({cycle[i]}), waiter_of_[cycle[i]]->activity);
    }
    std::sort(failure.ranks.begin(), failure.ranks.end());
    return failure;
  }

  int earliest_line(const std::vector<int>& ranks) const {
    int earliest = 0;
    for (const int rank : ranks) {
      const Waiter& waiter = *waiter_of_[rank];
      if (waiter.kind != Kind::finished && (earliest == 0 || waiter.line < earliest)) earliest = waiter.line;
    }
    return earliest;
  }

  std::vector<const Waiter*> waiter_of_;
};

}  // namespace

Failure first_cause(std::vector<Failure> causes) {
  std::sort(causes.begin(), causes.end(), [](const Failure& a, const Failure& b) {
    return std::tie(a.line, a.kind, a.ranks) < std::tie(b.line, b.kind, b.ranks);
  });
  Failure first = causes[0];
  for (size_t i = 1; i < causes.size() && causes[i].line == first.line && causes[i].kind == first.kind; ++i) {
    first.ranks.insert(first.ranks.end(), causes[i].ranks.begin(), causes[i].ranks.end());
  }
  std::sort(first.ranks.begin(), first.ranks.end());
  first.ranks.erase(std::unique(first.ranks.begin(), first.ranks.end()), first.ranks.end());
  return first;
}

Ruling arbitrate(std::vector<Waiter> waiters, int world_size) {
  std::vector<Failure> causes;
  for (const Waiter& waiter : waiters) {
    if (waiter.cause) causes.push_back(*waiter.cause);
  }
  waiters = merged(std::move(waiters));
  Ruling ruling;
  if (!causes.empty()) {
    ruling.failure = first_cause(std::move(causes));
    for (size_t i = 0; i < std::min(waiters.size(), kActivitiesShown); ++i) {
      if (!waiters[i].cause)
        ruling.failure->details.emplace_back(describe_ranks(waiters[i].ranks), waiters[i].activity);
    }
    return ruling;
  }
  const Waiter* earliest = nullptr;
  for (const Waiter& waiter : waiters) {
    if (waiter.kind == Kind::finished) continue;
    if (earliest == nullptr || std::tie(waiter.kind, waiter.line) < std::tie(earliest->kind, earliest->line))
      earliest = &waiter;
    if (waiter.kind != Kind::meeting) continue;
    if (std::vector<int> ready = ranks_in_complete_groups(waiter); !ready.empty())
      ruling.batches.push_back(std::move(ready));
  }
  if (ruling.batches.empty() && earliest != nullptr)
    ruling.failure = Standstill(waiters, world_size).explain(earliest->ranks.front());
  return ruling;
}

}  // namespace shardsim
