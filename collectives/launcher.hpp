#pragma once

#include <string>

namespace shardsim {

/// What the environment says of the launcher that started this process, or one of its ancestors.
struct Launch {
  /// 0 where the launcher does not say.
  int processes = 1;
  int process = 0;
  /// The variable that tells, with its value.
  std::string evidence = {};
};

Launch launch_in_environment();

/// Whether a launcher itself started this process as one of several. Not so for a process that a shell in a
/// Slurm step or a program under `mpirun` starts, which only inherits their environment.
bool is_one_of_launched_copies();

/// Whether MPI has started and not ended.
bool mpi_is_running();

}  // namespace shardsim
