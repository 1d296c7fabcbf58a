#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "propagator/registry.hpp"
#include "propagator/rule.hpp"

namespace shardsim {

/// The propagator's answer.
struct Decision {
  /// What runs once the inputs lie as `inputs` says.
  enum class Route : uint8_t {
    /// `evaluate_local` on each rank.
    local,
    /// The op's decomposition or its expansion, call by call on the real mesh.
    decomposition,
    expansion,
  };

  Route route = Route::local;
  /// What each slot must be brought to. `MaskP` stays where `P(sum)` would do.
  std::vector<Placements> inputs;
  /// One for each output; a `None` output has an undefined `meta`. Empty for a decomposition that
  /// reads data. A written output may lie otherwise than its target, and must then be converted back.
  std::vector<TensorSpec> outputs;
  /// Of the input redistributions, the collectives inside a decomposition, and converting back.
  Cost cost;
  /// The rule on each mesh axis.
  Rules rules;
  /// Whether those are given rules, which run with the plain kernel.
  bool plain_kernel = false;
  /// Whether an axis of one rank gives up a shard or a pending value, which would move bytes on a larger one.
  bool gives_up_placements = false;
};

struct PropagatorOptions {
  Planner planner = Planner::direct;
  /// Prefers a strategy that takes the inputs as they lie, whatever else is as cheap.
  bool strict = false;
  /// Cached answers kept at most.
  size_t cache_capacity = size_t{1} << 16;
};

/// Chooses strategies. It sees metadata only, so every rank reaches the same answer.
/// One thread uses it at a time. Queries are about the calls that `lower` gives.
class Propagator {
 public:
  explicit Propagator(const Registry& registry, PropagatorOptions options = {});
  Propagator(const Propagator&) = delete;
  Propagator& operator=(const Propagator&) = delete;
  ~Propagator();

  const Registry& registry() const;
  const PropagatorOptions& options() const;

  /// Refuses a call that cannot run.
  std::shared_ptr<const Decision> propagate(const Query& query);
  Decision propagate_uncached(const Query& query);
  /// The choice for a call whose results will be read. Where `propagate` moves bytes and leaves a result pending, what
  /// completing that will cost counts too.
  std::shared_ptr<const Decision> propagate_for_use(const Query& query);

  /// The cheapest `limit` strategies, the chosen one first.
  std::vector<Decision> candidates(const Query& query, size_t limit);

  /// The op's one-axis rules for this call, all-`R` aside: given, registered, or derived from its
  /// decomposition, with the shard kinds that the inputs show filled in. Empty for the other two ways.
  Rules one_axis_rules(const Query& query);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// One rule for each mesh axis as a strategy; nothing where they do not hold together.
std::optional<Strategy> combine_rules(const Query& query, const Tensors& outputs, const Rules& rule_per_axis);

/// Whether the argument at `position` counts in the op's cache key.
bool in_cache_key(const Op& op, int position);

/// The rank on whose behalf a user's rule is being asked. A right rule has no use for it.
int asking_rank();
void set_asking_rank(int rank);

}  // namespace shardsim
