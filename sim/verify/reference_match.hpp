#pragma once

#include <optional>
#include <string>

#include "sim/runtime/failure.hpp"

namespace shardsim {

// Comparisons of what ranks hold with a value that was computed without them, within the tolerance of `expect` for
// the coarser of the two dtypes. `pieces` holds a tensor for each rank, undefined where it has none.

struct ReferenceMatch {
  /// A `wrong-result` with the likeliest cause; it lacks its line.
  std::optional<Failure> failure = {};
  /// The placements under which the pieces are the reference.
  std::optional<Placements> layout = {};
  /// Why a pass proves little; empty if it is sound.
  std::string doubt = {};
};

/// For a distributed tensor, whose pieces make `whole`.
ReferenceMatch match_distributed(const std::string& name, const Tensor& reference, const TensorSpec& spec,
                                 const Tensors& pieces, const Tensor& whole);
/// For local tensors, which may be the reference under any placements.
ReferenceMatch match_local(const std::string& name, const Tensor& reference, const Mesh& mesh, const Tensors& pieces);

bool lies_as_claimed(const Tensor& reference, const TensorSpec& claim, const Tensors& pieces);
/// `becomes right when summed over tp`; empty if no cause fits.
std::string likely_cause(const Tensor& reference, const TensorSpec& claim, const Tensors& pieces);

}  // namespace shardsim
