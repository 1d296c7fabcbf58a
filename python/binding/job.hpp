#pragma once

#include <memory>
#include <optional>

#include "sim/monitor/monitor.hpp"

namespace shardsim::python {

/// The processes that `mpirun` started, or this one alone, for the length of one command. Between commands nothing
/// watches them, since the user's own code may wait for as long as it likes.
class Job {
 public:
  explicit Job(double timeout);

  Transport& all() { return *all_; }
  /// The first `processes` processes; null on the others.
  std::unique_ptr<Transport> team(int processes);
  /// Null in a process that runs alone.
  monitor::Tracker* tracker() { return tracker_; }

 private:
  std::optional<Monitor> monitor_;
  Transport* all_;
  monitor::Tracker* tracker_ = nullptr;
};

/// Shuts MPI down, if a job has started it.
void end_job();

}  // namespace shardsim::python
