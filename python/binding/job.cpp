#include "python/binding/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>

#include "collectives/launcher.hpp"
#include "collectives/together.hpp"
#include "sim/suite/job_setup.hpp"
#include "tensor/error.hpp"

namespace shardsim::python {
namespace {

/// How long a process that has failed waits for the others to finish printing, before it has `mpirun` end them.
constexpr std::chrono::seconds kPatienceAfterFailure{5};
constexpr const char* kLeaving = "leaving";

/// Not a static object: `leave_job` decides whether and when MPI ends.
Transport* started = nullptr;
pid_t starter = 0;
std::optional<int> first_to_leave;

/// Each process answers before a command and at its exit, so none waits for one that is gone.
void call_roll(const char* answer) {
  if (first_to_leave || started->processes() == 1) return;
  const std::vector<Bytes> answers = share_with_all(*started, answer);
  const auto leaver = std::find(answers.begin(), answers.end(), kLeaving);
  if (leaver != answers.end()) first_to_leave = static_cast<int>(leaver - answers.begin());
}

void leave_job(int status, void* /*unused*/) {
  if (getpid() != starter || !mpi_is_running()) return;
  if (status != 0) {
    std::thread([status] {
      std::this_thread::sleep_for(kPatienceAfterFailure);
      _exit(status);
    }).detach();
  }
  try {
    call_roll(kLeaving);
    delete started;
  } catch (const Error&) {
    // MPI is broken, and `mpirun` ends a job that a process leaves without ending it.
  }
}

}  // namespace

Transport& processes() {
  if (started != nullptr) return *started;
  started = job_transport().release();
  starter = getpid();
  // Python's own `atexit` is not told the exit status.
  if (mpi_is_running()) on_exit(leave_job, nullptr);
  prepare_job(*started);
  return *started;
}

Transport& assembled_processes() {
  Transport& job = processes();
  call_roll("");
  if (first_to_leave) throw Error(fmt::format("process {} has exited, so the job cannot go on", *first_to_leave));
  return job;
}

}  // namespace shardsim::python
