#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/layout/sites.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

enum class Cause : uint8_t { unknown, missing_sum, missing_average, scaled, permuted, one_rank, stale };

/// `missing-sum`; empty for `unknown`.
std::string_view to_string(Cause cause);

/// The likeliest reason why pieces are not the wanted tensor.
struct Diagnosis {
  Cause cause = Cause::unknown;
  /// Completes a sentence about the tensor: `is exactly 2 times the reference`, `becomes right when summed over tp`,
  /// `holds the right blocks in the wrong order`, or for an unknown cause `is not the reference under any layout`.
  std::string text = {};
  /// The ranks to blame, in ascending order; empty where none is more to blame than another.
  std::vector<int> ranks = {};
  /// The pieces, summed or averaged if that is the cause, are this many times the wanted tensor.
  double factor = 1;
};

/// For pieces on a mesh, as in `find_placements`, that are not the wanted tensor under the `claimed` placements, or
/// with no claim under any. `earlier` holds values that the tensor had before, to tell a stale one.
Diagnosis diagnose(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces,
                   const std::optional<Placements>& claimed = std::nullopt, const Tensors& earlier = {});

/// Pieces whose sites are known. A piece without one counts as wrong.
struct SitedPieces {
  Tensors pieces;
  Sites sites;
  /// The ranks that hold each piece.
  std::vector<std::vector<int>> holders;
};

/// How pieces differ from the whole at their sites.
struct Misfits {
  /// Positions in the list of pieces. Empty if all fit.
  std::vector<int> pieces;
  /// The element that is furthest off: its row-major position in the whole, or -1, and its value in the piece.
  int64_t position = -1;
  double got = 0;
};

Misfits misfits(const Wanted& wanted, const Tensors& pieces, const Sites& sites);

/// For pieces that have misfits.
Diagnosis diagnose(const Wanted& wanted, const SitedPieces& held, const Tensors& earlier = {});

}  // namespace shardsim
