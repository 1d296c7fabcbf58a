#include "sim/ranks/referee.hpp"

#include <algorithm>
#include <utility>

namespace shardsim::ranks {
namespace {

using How = Ending::How;

constexpr size_t kActivitiesShown = 6;
constexpr int kMostSettlingRounds = 10;

FailureKind kind_of(How how) {
  if (how == How::silent) return FailureKind::hang;
  if (how == How::misused) return FailureKind::divergence;
  return how == How::unsupported ? FailureKind::refused : FailureKind::crash;
}

/// Adds what the ranks that have not ended do, those that do the same in one line.
void add_activities(Failure& failure, const CallArbiter& arbiter, int size, const std::map<int, Ending>& endings) {
  std::map<std::string, std::vector<int>> doing;
  for (int rank = 0; rank < size; ++rank) {
    if (!endings.contains(rank)) doing[arbiter.activity(rank)].push_back(rank);
  }
  doing.erase("");
  for (const auto& [activity, ranks] : doing) {
    if (failure.details.size() < kActivitiesShown) failure.details.emplace_back(describe_ranks(ranks), activity);
  }
}

}  // namespace

Referee::Referee(const std::vector<int>& sizes, Checks& checks) : checks_(checks) {
  for (const int size : sizes) launches_.push_back({size});
}

void Referee::hear(int launch, int rank, Frame frame) {
  Launch& own = launches_[static_cast<size_t>(launch)];
  if (frame.type == Frame::Type::poll) {
    replies_.push_back({launch, rank});
  } else if (frame.type == Frame::Type::store) {
    own.waiting_for_keys[rank] = decode_store_request(frame.body);
  } else if (frame.type == Frame::Type::end) {
    const Ending& ending = own.endings[rank] = decode_ending(frame.body);
    own.has_faulty_ending |= ending.is_fault();
    own.has_stopped_rank |= ending.how == How::stopped;
    own.waiting_for_keys.erase(rank);
    if (!ending.is_fault()) checks_.ended(launch, rank);
  } else {
    own.askers += frame.type == Frame::Type::ask ? 1 : 0;
    checks_.hear(launch, rank, std::move(frame));
  }
}

std::vector<Checks::Answer> Referee::decide(const std::vector<Standing>& standings) {
  take_answers(false);
  const bool busy = std::any_of(standings.begin(), standings.end(), [](const Standing& one) { return one.busy; });
  bool stalled = true;
  for (int launch = 0; launch < std::ssize(launches_); ++launch) {
    Launch& own = launches_[static_cast<size_t>(launch)];
    if (own.over) continue;
    const CallArbiter* arbiter = standings[static_cast<size_t>(launch)].arbiter;
    serve_keys(launch);
    const bool still = arbiter->at_standstill() && !has_reply_for(launch);
    if (own.has_faulty_ending || arbiter->has_mismatch()) {
      // Ranks that still run may be about to do the same, or to tell the checks of an earlier fault.
      if (++own.settling_rounds > kMostSettlingRounds || !busy) close(launch, *arbiter);
    } else if (still && own.askers == 0) {
      own.has_stopped_rank&& std::ssize(own.endings) < own.size ? dismiss(launch) : close(launch, *arbiter);
    }
    stalled &= still && own.askers > 0 && !is_settling(launch);
  }
  if (stalled && !is_done()) {
    take_answers(true);
    if (replies_.empty() && !checks_failed_) throw Error("the checks answer none of the ranks that wait for them");
  }
  return std::exchange(replies_, {});
}

bool Referee::is_done() const {
  if (checks_failed_ || (launches_[kSubject].fault && !checks_.awaits_reference())) return true;
  return std::all_of(launches_.begin(), launches_.end(), [](const Launch& launch) { return launch.over; });
}

void Referee::serve_keys(int launch) {
  Launch& own = launches_[static_cast<size_t>(launch)];
  // Twice, since a later rank may set what an earlier one gets.
  for (int pass = 0; pass < 2; ++pass) {
    for (auto next = own.waiting_for_keys.begin(); next != own.waiting_for_keys.end();) {
      std::optional<Bytes> answer = own.store.serve(next->second);
      if (answer) replies_.push_back({launch, next->first, std::move(*answer)});
      next = answer ? own.waiting_for_keys.erase(next) : std::next(next);
    }
  }
}

void Referee::take_answers(bool stalled) {
  for (Checks::Answer& answer : checks_.answers(stalled)) {
    Launch& own = launches_.at(static_cast<size_t>(answer.launch));
    if (own.over) continue;
    --own.askers;
    replies_.push_back(std::move(answer));
  }
  checks_failed_ = checks_.failed();
}

bool Referee::has_reply_for(int launch) const {
  return std::any_of(replies_.begin(), replies_.end(), [&](const auto& reply) { return reply.launch == launch; });
}

void Referee::dismiss(int launch) {
  Launch& own = launches_[static_cast<size_t>(launch)];
  own.waiting_for_keys.clear();
  for (int rank = 0; rank < own.size; ++rank) {
    if (!own.endings.contains(rank)) replies_.push_back({.launch = launch, .rank = rank, .dismisses = true});
  }
}

void Referee::close(int launch, const CallArbiter& arbiter) {
  Launch& own = launches_[static_cast<size_t>(launch)];
  own.over = true;
  own.fault = fault_of(own, arbiter);
  if (!own.fault || launch == kSubject) return;
  checks_.reference_failed(launch, *own.fault);
  for (int rank = 0; rank < own.size; ++rank) {
    const auto ending = own.endings.find(rank);
    if (ending == own.endings.end() || ending->second.is_fault()) checks_.ended(launch, rank);
  }
}

Fault Referee::fault_of_ending(const Launch& launch, int first, const CallArbiter& arbiter) {
  const Ending& cause = launch.endings.at(first);
  Fault fault{{.kind = kind_of(cause.how), .line = cause.place.line}, cause.place, cause.traceback};
  for (const auto& [rank, ending] : launch.endings) {
    const bool same_line = ending.place.line == cause.place.line || cause.how == How::silent;
    if (ending.how == cause.how && same_line) fault.failure.ranks.push_back(rank);
  }
  fault.failure.message = fmt::format("{} {}", describe_ranks(fault.failure.ranks), cause.message);
  add_activities(fault.failure, arbiter, launch.size, launch.endings);
  return fault;
}

std::optional<Fault> Referee::fault_of(const Launch& launch, const CallArbiter& arbiter) {
  const auto first_that = [&](auto holds) {
    const auto found = std::find_if(launch.endings.begin(), launch.endings.end(),
                                    [&](const auto& entry) { return holds(entry.second); });
    return found == launch.endings.end() ? -1 : found->first;
  };
  if (const int rank = first_that([](const Ending& ending) { return ending.is_fault(); }); rank >= 0)
    return fault_of_ending(launch, rank, arbiter);
  if (!arbiter.has_mismatch()) {
    // What a stopped rank would have done next is not known.
    if (launch.has_stopped_rank) return {};
    const int rank = first_that([](const Ending& ending) { return ending.how == How::exited; });
    if (rank >= 0 && std::ssize(launch.endings) < launch.size) return fault_of_ending(launch, rank, arbiter);
  }
  if (arbiter.has_mismatch() || launch.waiting_for_keys.empty()) {
    const std::optional<Divergence> divergence = arbiter.diagnose();
    if (!divergence) return {};
    const CallOrigin& origin = divergence->culprit.line > 0 ? divergence->culprit : divergence->origin;
    return Fault{divergence->failure, {origin.file, origin.line}};
  }
  const StoreRequest& first = launch.waiting_for_keys.begin()->second;
  Fault fault{{.kind = FailureKind::divergence, .line = first.place.line}, first.place};
  for (const auto& [rank, request] : launch.waiting_for_keys) {
    if (request.key == first.key) fault.failure.ranks.push_back(rank);
  }
  fault.failure.message = fmt::format("no rank can go on to set the store's key '{}', which is awaited by {}",
                                      first.key, describe_ranks(fault.failure.ranks));
  add_activities(fault.failure, arbiter, launch.size, {});
  return fault;
}

}  // namespace shardsim::ranks
