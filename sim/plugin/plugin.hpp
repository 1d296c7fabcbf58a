#pragma once

// All that a plugin needs. A plugin is a shared library with one entry point:
//
//     SHARDSIM_PLUGIN(registry) {
//       registry.define("my::twice(Tensor x) -> Tensor").decomposition([](const shardsim::TracedCall& call) {
//         return std::vector{call.input("x") * 2};
//       });
//     }

#include <cstddef>

#include "propagator/evaluate.hpp"
#include "propagator/registry.hpp"
#include "propagator/tracer.hpp"

namespace shardsim {

/// A plugin loads only into the version whose headers it was built with.
inline constexpr const char* kVersion = "0.2.0";

/// What a plugin was built against. Its layout never changes.
struct PluginStamp {
  const char* version = kVersion;
  /// Differs where headers or the standard library's settings do, though the version is the same.
  size_t layout = sizeof(Op) * 1000 + sizeof(Value);
};

}  // namespace shardsim

/// Starts the definition of the function that fills `registry`, a child of the built-in one.
#define SHARDSIM_PLUGIN(registry)                                                                \
  extern "C" [[gnu::visibility("default")]] const shardsim::PluginStamp shardsim_plugin_stamp{}; \
  extern "C" [[gnu::visibility("default")]] void shardsim_plugin_register(shardsim::Registry&(registry))
