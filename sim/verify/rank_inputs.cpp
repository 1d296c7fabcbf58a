#include "sim/verify/rank_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "sim/runtime/split.hpp"
#include "sim/verify/assemble.hpp"
#include "tensor/layout.hpp"
#include "tensor/parallel.hpp"
#include "tensor/random.hpp"

namespace shardsim {

Tensors input_pieces(const TensorInput& input, uint64_t seed, const std::vector<int>& ranks) {
  const TensorSpec& spec = input.spec;
  const uint64_t key = mix(seed, hash_text(input.name));
  // Replicas that this cohort hosts share one tensor.
  std::unordered_map<int, size_t> maker_of_part;
  std::vector<size_t> makers;
  for (size_t i = 0; i < ranks.size(); ++i)
    makers.push_back(maker_of_part.try_emplace(first_replica(spec, ranks[i]), i).first->second);
  const double zero_size = has_partial(spec.placements) ? size_of_zeros(input.domain, spec.meta.dtype()) : 0;
  Tensors pieces(ranks.size());
  parallel_for(std::ssize(ranks), spec.meta.numel(), [&](int64_t i) {
    if (!input.locals.empty()) {
      pieces[i] = input.locals[ranks[i]];
    } else if (std::cmp_equal(makers[i], i)) {
      const Tensor part = generate_piece(spec.meta, input.domain, key,
                                         layout_of(spec.meta.shape(), spec.mesh, spec.placements, ranks[i]));
      pieces[i] = sized_contribution(part, spec, key, ranks[i], zero_size);
    }
  });
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (!pieces[i].defined()) pieces[i] = pieces[makers[i]];
  }
  return pieces;
}

Tensor corrupted(const Tensor& piece, const Placements& placements) {
  if (is_complex(piece.dtype())) return as_complex(corrupted(as_real(piece), placements));
  Tensor changed = piece.clone();
  const DType dtype = piece.dtype();
  const double value = piece.at(0).to_double();
  const bool downwards = std::any_of(placements.begin(), placements.end(),
                                     [](const Placement& p) { return p.is_partial(Reduction::min); });
  // The other ranks' pieces may be of any size, and the rounding of their sum with them.
  const double least = is_floating(dtype) && has_partial(placements) ? std::min(highest_value(dtype) / 2, 0x1p100) : 32;
  const double far = (std::abs(value) * 2 + least) * (downwards ? -1 : 1);
  changed.set(0, dtype == DType::boolean
                     ? Scalar(value == 0)
                     : Scalar(std::isfinite(value) ? std::clamp(far, lowest_value(dtype), highest_value(dtype)) : 0.0));
  if (identical(changed, piece)) changed.set(0, 1);
  return changed;
}

Failure simulated_stop(const Fault& fault) {
  const bool dies = fault.kind == Fault::Kind::crash;
  return {dies ? FailureKind::crash : FailureKind::hang,
          fault.line,
          {fault.rank},
          fmt::format("rank {} {} on reaching line {}", fault.rank, dies ? "died" : "stopped for good", fault.line)};
}

}  // namespace shardsim
