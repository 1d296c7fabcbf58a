#include "cli/commands.hpp"

#include "collectives/together.hpp"
#include "sim/plugin/loader.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::cli {

int dispatch(const Options& options, Registry& registry, Transport& job, const Embedding* embedding) {
  if (options.threads) set_thread_count(*options.threads);
  run_together(job, [&] {
    for (const std::string& path : options.plugins) load_plugin(path, registry);
  });
  return options.action({options, registry, job, embedding});
}

std::vector<std::string> plugin_flags(const Options& options) {
  std::vector<std::string> flags;
  for (const std::string& plugin : options.plugins) flags.insert(flags.end(), {"--plugin", plugin});
  return flags;
}

}  // namespace shardsim::cli
