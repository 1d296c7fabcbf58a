#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "propagator/propagator.hpp"
#include "sim/checker/check.hpp"

namespace shardsim {

/// An argument that changes the propagator's answer, but is left out of the op's cache key.
struct KeyFault {
  std::string argument;
  std::string message;
};

struct StrategyReport {
  /// The one-axis rules that the strategy used, then any whole-mesh strategy or run that went wrong.
  std::vector<RuleReport> rules;
  std::vector<KeyFault> key_faults;
  /// Sampled calls, and how often one ran as a whole program under random placements.
  int64_t calls = 0;
  int64_t runs = 0;
  std::vector<Unchecked> unchecked = {};
};

struct StrategyOptions {
  uint64_t seed = 0;
  /// By default, small ones of one to three axes.
  std::vector<Mesh> meshes = {};
  int calls = 64;
  /// For each call, strategy and mesh.
  int trials = 4;
  bool shrink = true;
};

/// Checks the strategy that an op has, of whichever kind, on its samples.
StrategyReport check_strategy(const Registry& registry, const Op& op, const StrategyOptions& options = {});
/// The same on one call, which is tried `options.calls` times. Rejects a call that the op refuses.
StrategyReport check_strategy(const Registry& registry, const Example& example, const StrategyOptions& options = {});

/// Whether the propagator knows this strategy for inputs that lie as it needs them.
bool offers(Propagator& propagator, const Call& call, const Mesh& mesh, const Strategy& strategy);

/// Compares cached with uncached answers while each argument varies. `examples` are calls of one base op.
std::vector<KeyFault> check_cache_key(const Registry& registry, const std::vector<Example>& examples, uint64_t key);

}  // namespace shardsim
