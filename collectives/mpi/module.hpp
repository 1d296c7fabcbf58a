#pragma once

#include <memory>
#include <string>

#include "collectives/transport.hpp"

namespace shardsim {

/// What the one library that links MPI offers. It is loaded on demand, so that shardsim runs where there is no MPI.
struct MpiModule {
  /// Starts MPI, unless the program has, and gives its world.
  std::unique_ptr<Transport> (*join)();
  bool (*is_running)();
  /// `Open MPI v4.1.4`
  std::string (*library_name)();
};

}  // namespace shardsim

extern "C" [[gnu::visibility("default")]] const shardsim::MpiModule shardsim_mpi_module;
