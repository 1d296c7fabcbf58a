#include <dlfcn.h>

#include <filesystem>

#include "collectives/launcher.hpp"
#include "collectives/mpi/module.hpp"
#include "tensor/error.hpp"

namespace shardsim {
namespace {

/// The module lies beside this library, whose own path may be relative to where the program started.
const std::string kModulePath = [] {
  Dl_info self{};
  dladdr(&kModulePath, &self);
  std::error_code ignored;
  return std::filesystem::absolute(self.dli_fname, ignored).replace_filename(SHARDSIM_MPI_MODULE).string();
}();

/// Null if it cannot be loaded. MPI's own plugins look for its symbols among the global ones.
const MpiModule* load_module() {
  void* library = dlopen(kModulePath.c_str(), RTLD_NOW | RTLD_GLOBAL);
  return library == nullptr ? nullptr : static_cast<const MpiModule*>(dlsym(library, "shardsim_mpi_module"));
}

}  // namespace

bool mpi_is_running() {
  const MpiModule* mpi = dlsym(RTLD_DEFAULT, "MPI_Initialized") == nullptr ? nullptr : load_module();
  return mpi != nullptr && mpi->is_running();
}

std::unique_ptr<Transport> job_transport() {
  if (!launched_by_mpi()) return single_process_transport();
  const Launch launch = launch_in_environment();
  const MpiModule* mpi = load_module();
  if (mpi == nullptr) {
    reject(
        "a launcher started several processes ({}), but the MPI that shardsim was built with cannot be loaded: {}. "
        "To run alone, set OMPI_COMM_WORLD_SIZE=1",
        launch.evidence, dlerror());
  }
  std::unique_ptr<Transport> world = mpi->join();
  const int joined = world->processes();
  // Under a launcher that it does not understand, MPI makes each process a world of its own.
  if (launch.processes > 0 ? launch.processes == joined : launch.process < joined) return world;
  world.reset();
  reject(
      "a launcher started several processes ({}), but MPI joins {}; use the mpirun of {}, which shardsim "
      "was built with, or srun --mpi=pmix. To run alone, set OMPI_COMM_WORLD_SIZE=1",
      launch.evidence, joined, mpi->library_name());
}

}  // namespace shardsim

#ifdef __SANITIZE_ADDRESS__
/// Read at the start, since MPI changes the environment.
static const bool kLaunchedByMpi = shardsim::launched_by_mpi();
/// Open MPI leaks from modules that it has unloaded by then, so no suppression could name them.
extern "C" int __lsan_is_turned_off() { return kLaunchedByMpi ? 1 : 0; }
#endif
