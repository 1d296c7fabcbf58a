#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/monitor/heartbeat.hpp"
#include "sim/runtime/failure.hpp"

namespace shardsim::monitor {

/// What one process knows of another, or of itself.
struct Sighting {
  enum class Link : uint8_t { none, open, closed, said_goodbye };

  Link link = Link::none;
  double silent_seconds = 0;
  /// The last one heard.
  Heartbeat heartbeat = {};
};

/// Why a job cannot go on.
struct Incident {
  enum class Cause : uint8_t {
    /// Its connection closed.
    died,
    /// It raised an error that the others cannot know of.
    gave_up,
    /// It alone received SIGTERM.
    terminated,
    /// Its heartbeats stopped.
    silent,
    /// It lives and waits for nobody, but neither gets further nor computes.
    stuck,
    /// Every process waits, so none is to blame.
    all_waiting,
    interrupted,
  };

  Cause cause = Cause::died;
  /// In ascending order.
  std::vector<int> culprits = {};
  /// One for each process of the job.
  std::vector<Sighting> sightings = {};

  int exit_status() const;
  /// The culprits' ranks, as their last heartbeats gave them.
  std::vector<int> last_known_ranks() const;
  /// A `hang` or `crash` of `ranks`, whose details say where everyone was. Its line is the furthest reached in `task`.
  Failure as_failure(int64_t task, std::vector<int> ranks) const;
};

/// The incident that the sightings show, if any. No process may be silent or idle for more than `limit` seconds.
std::optional<Incident> diagnose(const std::vector<Sighting>& sightings, double limit);

/// The failure as lines for standard error.
std::string picture(const Failure& failure);

}  // namespace shardsim::monitor
