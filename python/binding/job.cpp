#include "python/binding/job.hpp"

#include <utility>

#include "sim/suite/job_setup.hpp"

namespace shardsim::python {
namespace {

/// Not a static object: after an exception, shutting MPI down at exit would wait for the other processes.
Transport* started = nullptr;

/// MPI starts only once in a process.
Transport& processes() {
  if (started != nullptr) return *started;
  started = job_transport().release();
  prepare_job(*started);
  return *started;
}

}  // namespace

Job::Job(double timeout) : all_(&processes()) {
  if (!(timeout > 0)) reject("the timeout must be a positive number of seconds, not {}", timeout);
  if (all_->processes() == 1) return;
  // Signals stay Python's.
  Monitor& monitor = monitor_.emplace(*all_, MonitorOptions{.timeout = timeout, .catch_signals = false});
  all_ = &monitor.transport();
  tracker_ = &monitor.add_tracker();
}

std::unique_ptr<Transport> Job::team(int processes) {
  return all_->process() < processes ? all_->team(0, processes) : nullptr;
}

void end_job() { delete std::exchange(started, nullptr); }

}  // namespace shardsim::python
