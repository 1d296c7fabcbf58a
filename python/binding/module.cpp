#include "collectives/launcher.hpp"
#include "collectives/transport.hpp"
#include "python/binding/binding.hpp"

PYBIND11_MODULE(_engine, module) {
  using namespace shardsim::python;
  module.attr("__version__") = SHARDSIM_VERSION;
  bind_ops(module);
  bind_audit(module);
  bind_commands(module);
  bind_ranks(module);
  bind_values(module);
  module.def("launched_by_mpi", &shardsim::launched_by_mpi);
  module.def("is_one_of_launched_copies", &shardsim::is_one_of_launched_copies);
}
