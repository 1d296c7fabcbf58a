#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/runtime/failure.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

/// A distributed tensor read by its placements.
struct Assembled {
  /// The whole tensor. Pending pieces are reduced in a wider type and rounded once. A pending average
  /// of integers that is no integer comes as float64.
  Tensor value;
  /// Where pieces were added or multiplied, the magnitude that rounding errors scale with; else undefined.
  Tensor magnitude = {};
  bool was_pending = false;
  /// Whether the pieces were factors.
  bool was_product = false;
};

bool has_pending_product(const Placements& placements);

/// How many positions of wrong elements a failure lists.
inline constexpr int64_t kWrongPositionsKept = 4096;

/// The lowest rank that must hold the same piece as `rank`.
int first_replica(const TensorSpec& spec, int rank);

/// Finds replicas that differ, then pieces of the wrong shape or dtype. `pieces` holds one for each
/// rank of the whole mesh.
std::optional<Failure> check_pieces(const TensorSpec& spec, const Tensors& pieces);

/// Reads pieces that passed `check_pieces`.
Assembled assemble(const TensorSpec& spec, const Tensors& pieces);

/// Throws RunFailed unless `want` has the spec's shape and dtype.
void require_shape(const TensorSpec& spec, const Tensor& want);

/// Throws RunFailed unless the pieces have the right shapes and replicas agree. Then reads them;
/// where they are exactly the parts of `likely`, without copying.
Assembled read_pieces(const TensorSpec& spec, const Tensors& pieces, const Tensor& likely = {});

/// Whether nothing is pending and such pieces are, bit for bit, the parts of `whole`. Copies nothing.
bool pieces_are_parts_of(const TensorSpec& spec, const Tensors& pieces, const Tensor& whole);

/// The ranks, of the mesh's first copy, that hold or add to any of the elements at these row-major positions.
std::vector<int> holders_of(const TensorSpec& spec, const std::vector<int64_t>& positions);

}  // namespace shardsim
