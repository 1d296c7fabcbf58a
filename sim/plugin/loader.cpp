#include "sim/plugin/loader.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "sim/plugin/plugin.hpp"

namespace shardsim {
namespace {

void check_stamp(void* library, const std::string& path) {
  const auto* stamp = static_cast<const PluginStamp*>(dlsym(library, "shardsim_plugin_stamp"));
  if (stamp == nullptr) reject("'{}' is no shardsim plugin: it lacks SHARDSIM_PLUGIN(registry)", path);
  if (std::string_view(stamp->version) != kVersion) {
    reject("plugin '{}' was built for shardsim {}, but this is {}; build it again", path, stamp->version, kVersion);
  }
  if (stamp->layout != PluginStamp().layout) {
    reject("plugin '{}' was built with other headers or library settings than this shardsim; build it again", path);
  }
}

void* open_library(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) reject("plugin '{}': no such file", path);
  // A bare name would be searched for among the system's libraries.
  const std::string file = std::filesystem::absolute(path).string();
  if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string cause = dlerror();
  // Another version is the likely reason for a missing symbol, and the more useful one to tell.
  if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) check_stamp(library, path);
  reject("plugin '{}' cannot be loaded: {}", path, cause);
}

}  // namespace

void load_plugin(const std::string& path, Registry& registry) {
  void* library = open_library(path);
  check_stamp(library, path);
  const auto fill = reinterpret_cast<void (*)(Registry&)>(dlsym(library, "shardsim_plugin_register"));
  if (fill == nullptr) reject("'{}' is no shardsim plugin: it lacks SHARDSIM_PLUGIN(registry)", path);
  try {
    fill(registry);
  } catch (const std::exception& error) {
    reject("plugin '{}' failed to register its ops: {}", path, error.what());
  } catch (...) {
    reject("plugin '{}' failed to register its ops: it threw something that is no std::exception", path);
  }
  registry.derive_variants();
}

}  // namespace shardsim
