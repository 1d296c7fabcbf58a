#include "sim/verify/plain_split.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "sim/verify/rank_inputs.hpp"

namespace shardsim {
namespace {

bool is_split_by_harness(const TensorInput& input) {
  const DType dtype = input.spec.meta.dtype();
  return input.locals.empty() && has_partial(input.spec.placements) && (dtype == DType::float16 || is_float8(dtype));
}

/// All ranks hold the value of an average or an extreme. Of any other reduction, the first rank does.
Tensors plain_pieces(const TensorInput& input, uint64_t seed) {
  const Mesh& mesh = input.spec.mesh;
  TensorInput complete = input;
  std::replace_if(
      complete.spec.placements.begin(), complete.spec.placements.end(),
      [](const Placement& placement) { return placement.is_partial(); }, Placement::replicate());
  std::vector<int> ranks(static_cast<size_t>(mesh.world_size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  Tensors pieces = input_pieces(complete, seed, ranks);
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const Placement& placement = input.spec.placements[axis];
    if (!placement.is_partial() || placement.is_partial(Reduction::avg) || placement.is_partial(Reduction::max) ||
        placement.is_partial(Reduction::min))
      continue;
    const double neutral = placement.is_partial(Reduction::product) ? 1 : placement.order < 0 ? INFINITY : 0;
    for (const int rank : ranks) {
      if (mesh.coordinate(rank, axis) > 0)
        pieces[rank] = Tensor::full(pieces[rank].shape(), neutral, pieces[rank].dtype());
    }
  }
  return pieces;
}

}  // namespace

std::optional<Scenario> with_plain_pieces(const Scenario& scenario, uint64_t seed) {
  if (std::none_of(scenario.tensors.begin(), scenario.tensors.end(), is_split_by_harness)) return std::nullopt;
  Scenario plain = scenario;
  for (TensorInput& input : plain.tensors) {
    if (is_split_by_harness(input)) input.locals = plain_pieces(input, seed);
  }
  return plain;
}

}  // namespace shardsim
