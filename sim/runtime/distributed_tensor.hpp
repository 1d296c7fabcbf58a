#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "propagator/propagator.hpp"

namespace shardsim {

/// What a cohort's tensors have in common, kept as long as any of them lives.
struct TensorLedger {
  /// Bytes that the live tensors stand for, and the most so far.
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  /// The ids of tensors that have died, where steps are recorded.
  std::optional<std::vector<int>> released;
};

/// A tensor as one cohort holds it. Its pieces are never written: a write replaces them.
struct DistributedTensor {
  using Ptr = std::shared_ptr<DistributedTensor>;

  struct Shortcut;

  /// How a view came from the tensor before it in its chain.
  struct View {
    Ptr parent;
    /// The parent as the view op took it: itself, or a redistributed copy.
    Ptr source;
    Call call;
    std::shared_ptr<const Decision> decision;
    int output = 0;

    // What holds of the chain up to here, so that nothing need walk it.
    const DistributedTensor* base = nullptr;
    int64_t depth = 0;
    bool repeats = false;
    bool hides_repeats = false;
    /// Found when it is first needed.
    std::shared_ptr<const Shortcut> shortcut = {};
  };

  DistributedTensor() = default;
  DistributedTensor(const DistributedTensor&) = delete;
  DistributedTensor& operator=(const DistributedTensor&) = delete;
  ~DistributedTensor();

  bool is_stale() const { return view && version != *writes; }
  /// The tensor at the start of the chain of views.
  const DistributedTensor& base() const;

  int id = 0;
  TensorSpec spec;
  /// One for each rank of the cohort; none where only metadata is traced.
  Tensors pieces;
  /// What collectives' signatures call it.
  std::string label;
  /// Made from factories alone, so it is replicated on whichever mesh it meets.
  bool on_any_mesh = false;
  /// A shard was padded to make it a pending max or min, so pieces may hold the dtype's extremes.
  /// Arithmetic would overflow on those. For a view, its base's flag counts.
  bool holds_extremes = false;

  std::optional<View> view;
  /// Counts the writes to a base and its views, who share it; `version` is the count that `pieces` reflect.
  std::shared_ptr<int64_t> writes;
  int64_t version = 0;

  std::shared_ptr<TensorLedger> ledger;
  int64_t charged_bytes = 0;
};

inline bool is_pending_extreme(const Placement& placement) {
  return placement.is_partial(Reduction::max) || placement.is_partial(Reduction::min);
}

/// Whether converting between the placements pads a shard to a pending max or min.
inline bool pads_with_extremes(const Placements& from, const Placements& to) {
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis].is_shard() && is_pending_extreme(to[axis])) return true;
  }
  return false;
}

}  // namespace shardsim
