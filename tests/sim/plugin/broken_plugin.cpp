// Libraries that the loader must turn down, one for each macro.

#include "sim/plugin/plugin.hpp"

#if defined(THROWS)
SHARDSIM_PLUGIN(registry) {
  registry.define("broken::fine(Tensor x) -> Tensor");
  throw std::runtime_error("no licence file");
}
#elif defined(OUTDATED)
extern "C" const shardsim::PluginStamp shardsim_plugin_stamp{.version = "0.0.1"};
#endif
