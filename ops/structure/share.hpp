#pragma once

#include "propagator/registry.hpp"

namespace shardsim::ops::structure {

/// One rank's share of a call, or all of it. An op that needs global positions is written once over
/// this, and serves as both kernel and local step.
class Share {
 public:
  explicit Share(const Call& whole) : call(whole), global(whole) {}
  explicit Share(const LocalCall& local) : call(local.call), global(local.global), local_(&local) {}

  /// The global indices held of each dim of a tensor argument. A 0-d tensor counts as a vector.
  Layout held(Arg arg) const;
  IndexSet held_along(const Arg& arg, int dim) const;

  /// On the tensors at hand.
  const Call& call;
  /// With global shapes.
  const Call& global;

 private:
  const LocalCall* local_ = nullptr;
};

/// The first `size` indices.
IndexSet leading_indices(int64_t size);

/// Defines an op with one result, which `step` computes from any share.
OpBuilder define_by_share(Registry& registry, std::string_view schema, const Kernel& shapes,
                          Tensor (*step)(const Share&));

}  // namespace shardsim::ops::structure
