#include "sim/ranks/launch.hpp"

#include <bit>
#include <cmath>
#include <memory>
#include <utility>

namespace shardsim::ranks {

void Tally::write(WireWriter& out) const {
  out.integer(std::ssize(entries_));
  for (const auto& [key, entry] : entries_) {
    const auto& [file, line, call] = key;
    out.text(file);
    out.integer(line);
    out.text(call);
    out.integer(std::bit_cast<int64_t>(entry.calls));
    out.integer(entry.traffic);
  }
}

void Tally::read(WireReader& in) {
  for (int64_t left = in.integer(); left > 0; --left) {
    Entry& own = entries_[{in.text(), static_cast<int>(in.integer()), in.text()}];
    own.calls += std::bit_cast<double>(in.integer());
    own.traffic += in.integer();
  }
}

std::vector<LineTraffic> Tally::lines() const {
  // A line that only some members of a group stand on still made the call.
  constexpr double kRounding = 1e-4;
  std::vector<LineTraffic> lines;
  for (const auto& [key, entry] : entries_) {
    const auto& [file, line, call] = key;
    const auto count = static_cast<int64_t>(std::ceil(entry.calls - kRounding));
    if (count > 0) lines.push_back({call, file, line, count, entry.traffic});
  }
  return lines;
}

HostedLaunch::HostedLaunch(Transport& hosts, int size, ForkedRanks& processes, int first_child)
    : board_(hosts, size),
      processes_(processes),
      first_child_(first_child),
      first_rank_(board_.hosting().first_rank(hosts.process())),
      ranks_(static_cast<size_t>(board_.hosting().rank_count(hosts.process()))) {}

bool HostedLaunch::is_busy() const {
  for (int child = first_child_; child < first_child_ + count(); ++child) {
    if (processes_.is_running(child)) return true;
  }
  return false;
}

bool HostedLaunch::take(int rank, Frame& frame) {
  using Type = Frame::Type;
  Rank& own = state_of(rank);
  WireReader in(frame.body);
  switch (frame.type) {
    case Type::group: {
      std::vector<int> members = in.ranks();
      own.groups.emplace_back(std::move(members), in.text());
      return false;
    }
    case Type::post:
      post(rank, in);
      return false;
    case Type::wait:
      own.awaited = in.integer();
      own.place = read_place(in);
      if (own.pending.contains(*own.awaited)) board_.wait(rank, *own.awaited);
      return false;
    case Type::store: {
      const StoreRequest request = decode_store_request(frame.body);
      own.place = request.place;
      rest(rank, fmt::format("waits for the store's key '{}'", request.key));
      return true;
    }
    case Type::end: {
      Ending ending = decode_ending(frame.body);
      // One that could not say where it was is placed at its last call.
      if (ending.is_fault() && ending.place.line == 0) ending.place = own.place;
      frame.body = encode(ending);
      own.awaited.reset();
      own.place = ending.place;
      rest(rank, ending.message);
      return true;
    }
    case Type::tell:
      return true;
    default:
      // It is not held up by the script, so it has no line to show.
      board_.rest(rank, std::make_shared<CallOrigin>(CallOrigin{.activity = "runs on"}));
      return true;
  }
}

void HostedLaunch::post(int rank, WireReader& in) {
  Rank& own = state_of(rank);
  const int64_t ticket = in.integer();
  const Group& group = own.groups.at(static_cast<size_t>(in.integer()));
  GroupCall call = read_call(in, group);
  const std::string name = in.text();
  std::string activity = in.text();
  own.place = read_place(in);
  own.pending[ticket] = {name.empty() ? nullptr : &tally_.entry(own.place.file, own.place.line, name),
                         call.is_point_to_point() ? 1.0 : 1.0 / group.size()};
  auto origin = std::make_shared<CallOrigin>(CallOrigin{own.place.file, own.place.line, std::move(activity)});
  board_.post({rank, ticket, std::move(call), std::move(origin)}, in.tensor());
}

void HostedLaunch::rest(int rank, std::string activity) {
  const Place& place = state_of(rank).place;
  board_.rest(rank, std::make_shared<CallOrigin>(CallOrigin{place.file, place.line, std::move(activity)}));
}

void HostedLaunch::run_calls() {
  Switchboard::Round round = board_.round();
  for (Switchboard::Completion& done : round.completions) {
    Rank& own = state_of(done.rank);
    if (const Pending pending = own.pending.extract(done.ticket).mapped(); pending.entry != nullptr) {
      pending.entry->calls += pending.share;
      pending.entry->traffic += done.traffic;
    }
    own.completions.push_back({done.ticket, done.source, std::move(done.result)});
  }
}

void HostedLaunch::wake() {
  for (int rank = first_rank_; rank < first_rank_ + count(); ++rank) {
    const Rank& own = state_of(rank);
    if (own.awaited && !own.pending.contains(*own.awaited)) reply(rank, {}, false, {});
  }
}

void HostedLaunch::answer(int rank, std::string_view message, bool dismisses, std::vector<Attachment> attachments) {
  board_.resume(rank);
  reply(rank, message, dismisses, std::move(attachments));
}

void HostedLaunch::reply(int rank, std::string_view message, bool dismisses, std::vector<Attachment> attachments) {
  Rank& own = state_of(rank);
  own.awaited.reset();
  processes_.reply(child_of(rank), encode_reply(message, dismisses, std::exchange(own.completions, {})),
                   std::move(attachments));
}

void HostedLaunch::kill() {
  for (int child = first_child_; child < first_child_ + count(); ++child) processes_.kill(child);
}

}  // namespace shardsim::ranks
