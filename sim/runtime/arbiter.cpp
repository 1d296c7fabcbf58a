#include "sim/runtime/arbiter.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/runtime/call_arbiter.hpp"

namespace shardsim {
namespace {

using Kind = Waiter::Kind;

constexpr size_t kActivitiesShown = 12;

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

/// Posts what a waiter's ranks wait in, as a call that moves nothing. The waiter's position is its ticket.
void post_meeting(const Waiter& waiter, int64_t ticket, const std::shared_ptr<const CallOrigin>& origin,
                  CallArbiter& arbiter) {
  std::map<int, Group> by_leader;
  for (const int rank : waiter.ranks) {
    Group& group = by_leader[group_leader(waiter, rank)];
    if (group.size() == 0) group = Group(group_members(waiter, rank));
    arbiter.post({rank, ticket, {.group = group, .signature = waiter.signature}, origin});
    arbiter.wait(rank, ticket);
  }
}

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
  // Ranks at the end of a line wait for all others, so they hold up any meeting that they are missing from.
  const bool some_meet =
      std::any_of(waiters.begin(), waiters.end(), [](const Waiter& waiter) { return waiter.kind == Kind::meeting; });
  CallArbiter arbiter(world_size);
  for (size_t i = 0; i < waiters.size(); ++i) {
    const Waiter& waiter = waiters[i];
    const auto origin = std::make_shared<const CallOrigin>(
        CallOrigin{.line = waiter.kind == Kind::finished ? 0 : waiter.line, .activity = waiter.activity});
    if (waiter.kind == (some_meet ? Kind::meeting : Kind::checkpoint)) {
      post_meeting(waiter, static_cast<int64_t>(i), origin, arbiter);
    } else {
      for (const int rank : waiter.ranks) arbiter.rest(rank, origin);
    }
  }
  ruling.batches.resize(waiters.size());
  for (const Match& match : arbiter.take_matches()) {
    for (const Post& post : match) ruling.batches[post.ticket].push_back(post.rank);
  }
  std::erase_if(ruling.batches, [](const std::vector<int>& batch) { return batch.empty(); });
  for (std::vector<int>& batch : ruling.batches) std::sort(batch.begin(), batch.end());
  if (!ruling.batches.empty()) return ruling;
  if (std::optional<Divergence> divergence = arbiter.diagnose()) ruling.failure = std::move(divergence->failure);
  return ruling;
}

}  // namespace shardsim
