#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "propagator/propagator.hpp"

namespace shardsim {

/// Sums of traffic stop here, so that they cannot overflow.
inline constexpr int64_t kMaxScoredTraffic = int64_t{1} << 61;

/// What strategies are ranked by, the weightiest first. Less is better.
struct Score {
  /// Only with `PropagatorOptions::strict`.
  bool moves_inputs = false;
  bool moves_written = false;
  double seconds = 0;
  int64_t traffic = 0;
  int64_t collectives = 0;
  /// Shards and pending values given up on axes of one rank, where that is free but would not be on a larger mesh.
  int64_t given_up = 0;
  int64_t changed = 0;
  int64_t made_pending = 0;

  Score& operator+=(const Score& other);
  Score& operator+=(const Cost& cost);
  Cost cost() const { return {traffic, collectives, seconds}; }
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the comparison with 0 for a pointer.
  auto operator<=>(const Score&) const = default;
};

/// A strategy and its rank among the others.
struct Choice {
  Strategy strategy;
  /// The same placements, by mesh axis.
  Rules rules;
  Score score;
};

/// Whether the pieces are the same under both: `MaskP` reads as `P(sum)`.
inline bool lies_alike(const Placement& a, const Placement& b) {
  return a.kind == b.kind && a.dim == b.dim && a.factor == b.factor && a.reduction == b.reduction && a.order == b.order;
}
bool lies_alike(const Placements& a, const Placements& b);

/// Whether the propagator may bring an input from one placement to the other unasked.
bool may_become(const Placement& from, const Placement& to);

/// The outputs that are not `None`, which are those that rules and strategies place.
Tensors placed_outputs(const Tensors& outputs);

/// One query as a problem of choosing: what its strategies must satisfy, and what they cost.
class Selection {
 public:
  /// An output that the runtime converts after the call: a written one, or a number, which ends as `R`.
  struct Conversion {
    /// Among `outputs()`.
    size_t output = 0;
    Placements target;
    bool written = false;
    /// The slot in which the call reads the written tensor, or -1.
    int slot = -1;
  };

  /// `outputs` are the call's meta outputs, `None` ones included.
  Selection(const Query& query, const Tensors& outputs, const PropagatorOptions& options);

  const Query& query() const { return query_; }
  const Tensors& inputs() const { return query_.call.tensors(); }
  /// Without the `None` ones.
  const Tensors& outputs() const { return outputs_; }
  const std::vector<Conversion>& conversions() const { return conversions_; }

  Rule all_replicated() const;
  /// The part of the score that `rule` earns on `axis` whatever the other axes do: all but the cost.
  Score score_on_axis(const Rule& rule, int axis) const;
  Cost cost_between(const Tensor& tensor, const Placements& from, const Placements& to) const;

  /// One rule for each axis as a strategy; nothing where they do not hold together.
  std::optional<Strategy> combine(const Rules& rule_per_axis) const;
  /// Scores a whole-mesh strategy, with its own cost if it states one.
  Choice assess(Strategy strategy) const;

 private:
  const Query& query_;
  Tensors outputs_;
  PropagatorOptions options_;
  std::vector<Conversion> conversions_;
};

}  // namespace shardsim
