#include "sim/runtime/call_arbiter.hpp"

#include <algorithm>
#include <list>
#include <tuple>
#include <utility>

#include "sim/runtime/call_diagnosis.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim {

using arbitration::Entry;
using arbitration::EntryPtr;
using arbitration::RankBook;
using arbitration::Slot;

struct CallArbiter::State {
  /// The group's hash, the receiver's position, the tag, and the sender's position or `kAnySource`.
  using ChannelKey = std::tuple<uint64_t, int64_t, int64_t, int64_t>;
  using Channels = std::map<ChannelKey, std::list<EntryPtr>>;

  static constexpr size_t kRecentCalls = 6;

  void change(int rank, FunctionRef<void(RankBook&)> how) {
    RankBook& book = books.ranks.at(static_cast<size_t>(rank));
    running -= book.runs() ? 1 : 0;
    how(book);
    running += book.runs() ? 1 : 0;
  }

  void complete(const Slot& slot) {
    int64_t step = 0;
    for (const EntryPtr& entry : slot.entries) step = std::max(step, books.ranks[entry->post.rank].step + 1);
    Match& match = matches.emplace_back();
    match.reserve(slot.entries.size());
    for (const EntryPtr& entry : slot.entries) {
      change(entry->post.rank, [&](RankBook& book) {
        book.step = entry->step = step;
        book.outstanding.erase(entry->post.ticket);
        if (book.awaited == entry.get()) book.awaited = nullptr;
      });
      match.push_back(entry->post);
    }
  }

  void post_collective(const EntryPtr& entry) {
    const Group& group = entry->post.call.group;
    arbitration::GroupQueue& queue = books.groups[group.hash()];
    queue.posted.resize(static_cast<size_t>(group.size()));
    entry->sequence = queue.posted[entry->position]++;
    if (entry->sequence - queue.matched == std::ssize(queue.slots)) queue.slots.emplace_back();
    Slot& slot = queue.slots[entry->sequence - queue.matched];
    slot.entries.push_back(entry);
    slot.differs |= entry->agreement != slot.entries[0]->agreement;
    const bool full = std::ssize(slot.entries) == group.size();
    if (full) {
      std::sort(slot.entries.begin(), slot.entries.end(),
                [](const EntryPtr& a, const EntryPtr& b) { return a->position < b->position; });
      slot.differs = slot.differs || arbitration::find_miscount(slot).has_value();
    }
    mismatched |= slot.differs;
    // Nothing passes a collective on which the group disagrees.
    if (!full || slot.differs || entry->sequence != queue.matched) return;
    complete(slot);
    queue.slots.pop_front();
    ++queue.matched;
    if (queue.slots.empty()) books.groups.erase(group.hash());
  }

  static EntryPtr take_first(Channels& channels, Channels::iterator channel) {
    EntryPtr first = std::move(channel->second.front());
    channel->second.pop_front();
    if (channel->second.empty()) channels.erase(channel);
    return first;
  }

  void pair_up(EntryPtr send, EntryPtr receive) {
    const bool differs = send->agreement != receive->agreement;
    Slot slot{{std::move(send), std::move(receive)}, differs};
    if (!differs) return complete(slot);
    mismatched = true;
    books.misfits.push_back(std::move(slot));
  }

  void post_point_to_point(const EntryPtr& entry) {
    const GroupCall& call = entry->post.call;
    const bool is_send = call.kind == GroupCall::Kind::send;
    const int64_t own = entry->position;
    const ChannelKey key{call.group.hash(), is_send ? call.peer : own, call.tag, is_send ? own : call.peer};
    if (call.peer == GroupCall::kAnySource) return receives_from_any[key].push_back(entry);
    Channels& other_side = is_send ? receives : sends;
    const auto channel = other_side.find(key);
    if (channel == other_side.end()) return (is_send ? sends : receives)[key].push_back(entry);
    const EntryPtr other = take_first(other_side, channel);
    pair_up(is_send ? entry : other, is_send ? other : entry);
  }

  void match_receives_from_any() {
    for (auto channel = receives_from_any.begin(); channel != receives_from_any.end();) {
      const auto sender = sends.lower_bound(channel->first);
      ChannelKey wanted = channel->first;
      if (sender != sends.end()) std::get<3>(wanted) = std::get<3>(sender->first);
      if (sender == sends.end() || sender->first != wanted) {
        ++channel;
        continue;
      }
      const auto taken = channel->second.size() == 1 ? channel++ : channel;
      pair_up(take_first(sends, sender), take_first(receives_from_any, taken));
    }
  }

  arbitration::Books books;
  Channels sends;
  Channels receives;
  Channels receives_from_any;
  std::vector<Match> matches;
  int running = 0;
  bool mismatched = false;
};

CallArbiter::CallArbiter(int world_size) : state_(std::make_unique<State>()) {
  state_->books.ranks.resize(static_cast<size_t>(world_size));
  state_->running = world_size;
}

CallArbiter::~CallArbiter() = default;

void CallArbiter::post(Post post) {
  const uint64_t agreement = agreement_hash(post.call);
  const int position = post.call.group.position_of(post.rank);
  const auto entry = std::make_shared<Entry>(Entry{std::move(post), agreement, position});
  RankBook& book = state_->books.ranks.at(static_cast<size_t>(entry->post.rank));
  book.outstanding[entry->post.ticket] = entry;
  if (book.recent.size() == State::kRecentCalls) book.recent.erase(book.recent.begin());
  book.recent.push_back(entry);
  if (entry->post.call.is_point_to_point()) {
    state_->post_point_to_point(entry);
  } else {
    state_->post_collective(entry);
  }
}

void CallArbiter::wait(int rank, int64_t ticket) {
  state_->change(rank, [&](RankBook& book) {
    const auto found = book.outstanding.find(ticket);
    book.awaited = found == book.outstanding.end() ? nullptr : found->second.get();
  });
}

void CallArbiter::rest(int rank, std::shared_ptr<const CallOrigin> why) {
  state_->change(rank, [&](RankBook& book) {
    book.awaited = nullptr;
    book.resting = std::move(why);
  });
}

void CallArbiter::resume(int rank) { rest(rank, nullptr); }

std::vector<Match> CallArbiter::take_matches() {
  if (at_standstill()) state_->match_receives_from_any();
  return std::exchange(state_->matches, {});
}

bool CallArbiter::at_standstill() const { return state_->running == 0; }

bool CallArbiter::has_mismatch() const { return state_->mismatched; }

std::optional<Divergence> CallArbiter::diagnose() const { return arbitration::diagnose(state_->books); }

std::string CallArbiter::activity(int rank) const {
  return arbitration::activity_of(state_->books.ranks.at(static_cast<size_t>(rank)));
}

}  // namespace shardsim
