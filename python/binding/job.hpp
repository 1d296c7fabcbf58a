#pragma once

#include "collectives/transport.hpp"

namespace shardsim::python {

/// The processes that `mpirun` started, or this one alone. The first call starts MPI, which ends with the program.
/// Between commands nothing watches them, since the user's own code may wait for as long as it likes.
Transport& processes();

/// `processes()`, once all of them have made this call. Throws if one has ended its program instead.
Transport& assembled_processes();

}  // namespace shardsim::python
