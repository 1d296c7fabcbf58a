#pragma once

#include <cstdint>
#include <vector>

#include "sim/checker/check.hpp"

// Adversarial values for a call's tensors.

namespace shardsim {

/// Whole tensors that reduce to one input: one for each position on its pending mesh axes, in row-major order.
using Terms = Tensors;

/// The numbers that an input and each of its terms must stay between.
struct Bounds {
  double low = 0;
  double high = 0;
  /// Whether an output of a narrower dtype sets them. A cast out of range says nothing about a rule.
  bool narrowed = false;

  bool contain(double value) const { return low <= value && value <= high; }
};

Bounds bounds_of(const Example& example, size_t slot, const Tensors& outputs);

/// A value for each slot. One draw is mostly of one flavour: ties, zeros, one sign, fractions, large
/// values, the call's own thresholds, or integers about to wrap. Slots of one name get the same value.
Tensors draw_values(const Example& example, const Tensors& outputs, uint64_t key);

/// The numbers at which a call may change its behaviour.
struct Constants {
  /// Never empty. The more telling ones are repeated.
  std::vector<double> finite;
  /// Whether the call asks for an infinity, as a mask does.
  bool infinite = false;
};

/// Those among the call's arguments, in its op's body, and in the tensors whose values are given.
Constants constants_of(const Registry& registry, const Example& example);

/// A value for each slot: around the constants, or at any magnitude from 1e-8 to the dtype's limit.
Tensors draw_far_values(const Example& example, const Tensors& outputs, const Constants& constants, uint64_t key);

/// Splits a value into unequal terms of both signs, without rounding wherever that can be done.
Terms draw_terms(const Tensor& value, const Mesh& mesh, const Placements& placements, const Bounds& bounds,
                 uint64_t key);

/// Each rank's piece.
Tensors deal_pieces(const Terms& terms, const Mesh& mesh, const Placements& placements);

/// Whether all elements are among those that the domain allows.
bool in_domain(const Tensor& value, const Domain& domain);

/// Whether the elements are equal as numbers, whatever the signs of zeros.
bool same_values(const Tensor& a, const Tensor& b);

/// The element at a row-major position, as a tensor without dims.
Tensor element_of(const Tensor& tensor, int64_t position);

bool all_finite(const Tensor& tensor);

}  // namespace shardsim
