#include "sim/monitor/incident.hpp"

#include <algorithm>
#include <csignal>
#include <map>

#include "tensor/function_ref.hpp"

namespace shardsim::monitor {
namespace {

using Cause = Incident::Cause;
using Link = Sighting::Link;

constexpr size_t kMaxPlaces = 32;

/// `process 2`, or `processes 0-3, 7`.
std::string describe_processes(const std::vector<int>& processes) {
  const std::string ranks = describe_ranks(processes);
  return (processes.size() == 1 ? "process" : "processes") + ranks.substr(ranks.find(' '));
}

void add_ranks(std::vector<int>& ranks, const IndexSet& more) {
  for (const int64_t rank : list_indices(more)) ranks.push_back(static_cast<int>(rank));
}

void sort_unique(std::vector<int>& numbers) {
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

std::string what_happened(const Incident& incident, const std::vector<int>& ranks) {
  if (incident.cause == Cause::interrupted) return "interrupted";
  if (incident.cause == Cause::all_waiting) return "every process waits for another, and no message arrives";
  std::string who = describe_processes(incident.culprits);
  if (!ranks.empty()) who += fmt::format(" ({})", describe_ranks(ranks));
  const Sighting& first = incident.sightings[incident.culprits.front()];
  if (incident.cause == Cause::died) return who + " died";
  if (incident.cause == Cause::gave_up) return fmt::format("{} gave up: {}", who, first.heartbeat.error);
  if (incident.cause == Cause::terminated) return who + " received SIGTERM";
  if (incident.cause == Cause::silent)
    return fmt::format("{} stopped: no heartbeat for {:.1f} s", who, first.silent_seconds);
  return fmt::format("{} got stuck: no progress and no computing for {:.1f} s", who, first.heartbeat.idle_seconds);
}

std::string_view state_of(const Incident& incident, int process) {
  const Sighting& sighting = incident.sightings[process];
  if (sighting.link == Link::said_goodbye) return "finished";
  if (std::binary_search(incident.culprits.begin(), incident.culprits.end(), process))
    return "at its last heartbeat, was";
  return sighting.heartbeat.waiting ? "waiting" : "working";
}

/// Ranks that are in the same place share a line, and so do processes that run none.
std::vector<std::pair<std::string, std::string>> list_places(const Incident& incident) {
  struct Place {
    std::vector<int> ranks;
    std::vector<int> processes;
  };
  std::map<std::string, Place> places;
  for (int process = 0; process < std::ssize(incident.sightings); ++process) {
    const Sighting& sighting = incident.sightings[process];
    if (sighting.link == Link::none) continue;
    const std::string_view state = state_of(incident, process);
    if (sighting.heartbeat.positions.empty())
      places[fmt::format("{} outside any program", state)].processes.push_back(process);
    for (const Position& position : sighting.heartbeat.positions) {
      Place& place = places[fmt::format("{} {}", state, position.text)];
      place.processes.push_back(process);
      add_ranks(place.ranks, position.ranks);
    }
  }
  std::vector<std::pair<std::string, std::string>> lines;
  for (auto& [text, place] : places) {
    if (lines.size() == kMaxPlaces) {
      lines.emplace_back("others", fmt::format("in {} more places", places.size() - kMaxPlaces));
      break;
    }
    sort_unique(place.ranks);
    sort_unique(place.processes);
    lines.emplace_back(place.ranks.empty() ? describe_processes(place.processes) : describe_ranks(place.ranks), text);
  }
  return lines;
}

}  // namespace

int Incident::exit_status() const {
  if (cause != Cause::interrupted) return 1;
  const auto by_user = [](const Sighting& sighting) { return sighting.heartbeat.signal == SIGINT; };
  // As a shell reports a death by that signal.
  return 128 + (std::any_of(sightings.begin(), sightings.end(), by_user) ? SIGINT : SIGTERM);
}

std::vector<int> Incident::last_known_ranks() const {
  std::vector<int> ranks;
  for (const int culprit : culprits) {
    for (const Position& position : sightings[culprit].heartbeat.positions) add_ranks(ranks, position.ranks);
  }
  return ranks;
}

Failure Incident::as_failure(int64_t task, std::vector<int> ranks) const {
  sort_unique(ranks);
  const bool crash = cause == Cause::died || cause == Cause::gave_up || cause == Cause::terminated;
  Failure failure{.kind = crash ? FailureKind::crash : FailureKind::hang,
                  .ranks = ranks,
                  .message = what_happened(*this, ranks),
                  .details = list_places(*this)};
  for (const Sighting& sighting : sightings) {
    for (const Position& position : sighting.heartbeat.positions) {
      if (position.task == task) failure.line = std::max(failure.line, position.line);
    }
  }
  return failure;
}

std::optional<Incident> diagnose(const std::vector<Sighting>& sightings, double limit) {
  const auto those = [&](Link link, FunctionRef<bool(const Sighting&)> test) {
    std::vector<int> processes;
    for (int process = 0; process < std::ssize(sightings); ++process) {
      if (sightings[process].link == link && test(sightings[process])) processes.push_back(process);
    }
    return processes;
  };
  const auto living = [&](FunctionRef<bool(const Sighting&)> test) { return those(Link::open, test); };
  const auto any = [](const Sighting&) { return true; };
  const auto incident = [&](Cause cause, std::vector<int> culprits = {}) {
    return Incident{cause, std::move(culprits), sightings};
  };

  // A death comes first: it makes the others fail, and the launcher then signals them.
  if (auto dead = those(Link::closed, any); !dead.empty()) return incident(Cause::died, dead);
  if (auto failed = living([](const Sighting& s) { return !s.heartbeat.error.empty(); }); !failed.empty()) {
    return incident(Cause::gave_up, failed);
  }
  if (!living([&](const Sighting& s) { return s.silent_seconds > limit; }).empty()) {
    // Those that stopped at about the same time are named too.
    return incident(Cause::silent, living([&](const Sighting& s) { return s.silent_seconds > limit / 2; }));
  }

  if (!living([](const Sighting& s) { return s.heartbeat.signal == SIGINT; }).empty())
    return incident(Cause::interrupted);
  if (auto signalled = living([](const Sighting& s) { return s.heartbeat.signal != 0; }); !signalled.empty()) {
    return signalled == living(any) ? incident(Cause::interrupted) : incident(Cause::terminated, signalled);
  }

  const auto idle = [&](const Sighting& s) { return s.heartbeat.idle_seconds > limit; };
  if (auto stuck = living([&](const Sighting& s) { return idle(s) && !s.heartbeat.waiting; }); !stuck.empty()) {
    return incident(Cause::stuck, stuck);
  }
  if (those(Link::none, any).empty() && living(idle) == living(any)) return incident(Cause::all_waiting);
  return std::nullopt;
}

std::string picture(const Failure& failure) {
  std::string text = fmt::format("shardsim: {}\n", failure.message);
  for (const auto& [label, detail] : failure.details) text += fmt::format("  {}: {}\n", label, detail);
  return text;
}

}  // namespace shardsim::monitor
