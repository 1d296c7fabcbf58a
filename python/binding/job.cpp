#include "python/binding/job.hpp"

#include <cstdio>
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
  const std::string warning = agree_on_kernels(*started);
  if (!warning.empty() && started->process() == 0) fmt::print(stderr, "shardsim: {}\n", warning);
  share_cores(*started, std::nullopt);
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

Transport* Job::team(int processes) {
  if (all_->process() >= processes) return nullptr;
  std::unique_ptr<Transport>& team = teams_[processes];
  if (!team) team = all_->team(0, processes);
  return team.get();
}

void end_job() { delete std::exchange(started, nullptr); }

}  // namespace shardsim::python
