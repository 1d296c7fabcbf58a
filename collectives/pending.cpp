#include "collectives/pending.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim {
namespace {

/// Neighbours that share a tensor go on sharing.
void transform(Tensors& pieces, FunctionRef<double(double)> change) {
  Tensor last_input;
  Tensor last_output;
  for (Tensor& piece : pieces) {
    if (!last_input.defined() || piece.data() != last_input.data() || piece.shape() != last_input.shape() ||
        piece.strides() != last_input.strides()) {
      const Tensor parts = as_real(piece);
      std::vector<double> values = parts.to_doubles();
      std::transform(values.begin(), values.end(), values.begin(), change);
      last_input = piece;
      last_output = Tensor::of(parts.shape(), values, parts.dtype());
      if (is_complex(piece.dtype())) last_output = as_complex(last_output);
    }
    piece = last_output;
  }
}

}  // namespace

PendingArithmetic::PendingArithmetic(const Move& move) {
  bool was_norm = false;
  bool is_norm = false;
  bool norm_stays = false;
  for (int axis = 0; axis < move.mesh.ndim(); ++axis) {
    const Placement& before = move.from[axis];
    const Placement& after = move.to[axis];
    was_norm |= before.is_partial(Reduction::norm);
    is_norm |= after.is_partial(Reduction::norm);
    norm_stays |= before.is_partial(Reduction::norm) && before == after;

    if (!contains(move.apart | move.padded, axis) || before.is_replicate()) continue;
    const bool is_average = after.is_partial(Reduction::avg);
    if (before.is_partial(Reduction::avg) != is_average) (is_average ? multiplier_ : divisor_) *= move.mesh.size(axis);
  }
  drops_signs_ = was_norm && !norm_stays && move.reduced == 0;
  becomes_norm_ = is_norm && !norm_stays;
}

void PendingArithmetic::before(Tensors& pieces) const {
  if (drops_signs_) transform(pieces, [](double value) { return std::abs(value); });
}

void PendingArithmetic::after(Tensors& pieces) const {
  if (multiplier_ != divisor_) transform(pieces, [&](double value) { return value * multiplier_ / divisor_; });
}

bool PendingArithmetic::admits(const Tensors& pieces) const {
  return !becomes_norm_ || std::all_of(pieces.begin(), pieces.end(), [](const Tensor& piece) {
    const std::vector<double> values = piece.to_doubles();
    return std::none_of(values.begin(), values.end(), [](double value) { return value < 0; });
  });
}

}  // namespace shardsim
