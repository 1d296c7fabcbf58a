#include "sim/verify/assemble.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "sim/runtime/local_shape.hpp"
#include "sim/runtime/minority.hpp"
#include "sim/verify/reduce.hpp"
#include "tensor/layout.hpp"
#include "tensor/parallel.hpp"
#include "tensor/pieces.hpp"

namespace shardsim {
namespace {

/// The ranks reached from `rank` by moving along the axes whose placement is of `kind`.
std::vector<int> ranks_along(const TensorSpec& spec, Placement::Kind kind, int rank) {
  size_t total = 1;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    if (spec.placements[axis].kind == kind) total *= static_cast<size_t>(spec.mesh.size(axis));
  }
  std::vector<int> ranks;
  ranks.reserve(total);
  ranks.push_back(rank);
  for (int axis = spec.mesh.ndim(); axis-- > 0;) {
    if (spec.placements[axis].kind != kind) continue;
    const size_t count = ranks.size();
    for (int position = 1; position < spec.mesh.size(axis); ++position) {
      for (size_t i = 0; i < count; ++i) ranks.push_back(ranks[i] + position * spec.mesh.stride(axis));
    }
  }
  return ranks;
}

void add_first_difference(Failure& failure, const Tensor& odd, const Tensor& usual, int odd_rank, int usual_rank) {
  // Of a large replica in another process, only a digest is at hand.
  if (odd.shape() != usual.shape() || odd.dtype() != usual.dtype()) return;
  if (is_complex(odd.dtype())) return add_first_difference(failure, as_real(odd), as_real(usual), odd_rank, usual_rank);
  for (int64_t i = 0; i < odd.numel(); ++i) {
    if (odd.at(i) == usual.at(i)) continue;
    failure.details = {{"element", fmt::format("{} of the piece", to_string(unravel(i, odd.shape())))},
                       {"got", fmt::format("{} on rank {}", to_string(odd.at(i)), odd_rank)},
                       {"want", fmt::format("{}, as on rank {}", to_string(usual.at(i)), usual_rank)}};
    return;
  }
}

/// Adds the elements in which `rank`'s piece differs from `usual`, by their positions in the whole tensor.
void mark_differences(std::vector<bool>& marked, const TensorSpec& spec, int rank, const Tensor& piece,
                      const Tensor& usual) {
  if (!is_piece_of(piece, spec, rank) || !is_piece_of(usual, spec, rank)) return;
  std::vector<std::vector<int64_t>> indices;
  for (const IndexSet& set : layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank))
    indices.push_back(list_indices(set));
  const Tensor odd_elements = piece.contiguous();
  const Tensor usual_elements = usual.contiguous();
  const int64_t width = item_size(piece.dtype());
  for (int64_t i = 0; i < piece.numel(); ++i) {
    const std::byte* odd = odd_elements.data() + i * width;
    if (std::equal(odd, odd + width, usual_elements.data() + i * width)) continue;
    const Shape local = unravel(i, piece.shape());
    int64_t position = 0;
    for (size_t dim = 0; dim < local.size(); ++dim)
      position = position * spec.meta.shape()[dim] + indices[dim][local[dim]];
    marked[position] = true;
  }
}

Failure replica_mismatch(const TensorSpec& spec, const Tensors& pieces) {
  std::map<int, std::map<uint64_t, std::vector<int>>> versions_by_part;
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    versions_by_part[first_replica(spec, rank)][digest(pieces[rank])].push_back(rank);
  }
  Failure failure{.kind = FailureKind::replica_mismatch};
  std::vector<bool> marked(static_cast<size_t>(spec.meta.numel()));
  for (const auto& [part, versions] : versions_by_part) {
    if (versions.size() == 1) continue;
    std::vector<std::vector<int>> groups;
    for (const auto& [hash, ranks] : versions) groups.push_back(ranks);
    const std::vector<int> blamed = minority_ranks(groups);
    const std::vector<int>& usual = groups[majority_group(groups)];
    for (const std::vector<int>& group : groups) {
      if (&group != &usual) mark_differences(marked, spec, group.front(), pieces[group.front()], pieces[usual.front()]);
    }
    if (failure.ranks.empty()) {
      const int odd = *std::find_if(blamed.begin(), blamed.end(),
                                    [&](int rank) { return !std::binary_search(usual.begin(), usual.end(), rank); });
      failure.message =
          fmt::format("rank {} holds other values than {}, though they are replicas", odd, describe_ranks(usual));
      add_first_difference(failure, pieces[odd], pieces[usual.front()], odd, usual.front());
    }
    failure.ranks.insert(failure.ranks.end(), blamed.begin(), blamed.end());
  }
  std::sort(failure.ranks.begin(), failure.ranks.end());
  WrongElements wrong{spec, 0, {}};
  for (size_t position = 0; position < marked.size(); ++position) {
    if (marked[position] && ++wrong.count <= kWrongPositionsKept)
      wrong.positions.push_back(static_cast<int64_t>(position));
  }
  if (wrong.count > 0) failure.wrong = std::move(wrong);
  return failure;
}

std::optional<Failure> check_local_shapes(const TensorSpec& spec, const Tensors& pieces) {
  if (!reductions_commute(spec.placements)) {
    return Failure{.message = fmt::format("the reductions in {} do not commute", to_string(spec.placements))};
  }
  Failure failure;
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    if (is_piece_of(pieces[rank], spec, rank)) continue;
    if (failure.ranks.empty()) failure.message = describe_misfit(pieces[rank], spec, rank);
    failure.ranks.push_back(rank);
  }
  return failure.ranks.empty() ? std::nullopt : std::optional(std::move(failure));
}

/// Puts together one tensor for each distinct shard.
Tensor join(const TensorSpec& spec, const std::vector<int>& ranks, const Tensors& parts) {
  if (parts.size() == 1) return parts[0];
  DType dtype = parts[0].dtype();
  for (const Tensor& part : parts) dtype = part.dtype() == dtype ? dtype : promote_types(dtype, part.dtype());
  Tensor whole = Tensor::uninitialised(spec.meta.shape(), dtype);
  parallel_for(std::ssize(parts), whole.numel(), [&](int64_t i) {
    if (parts[i].numel() > 0) put_piece_of(whole, spec.mesh, spec.placements, ranks[i], parts[i]);
  });
  return whole;
}

}  // namespace

bool has_pending_product(const Placements& placements) {
  return std::any_of(placements.begin(), placements.end(),
                     [](const Placement& placement) { return placement.is_partial(Reduction::product); });
}

int first_replica(const TensorSpec& spec, int rank) {
  int first = 0;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    if (!spec.placements[axis].is_replicate()) first += spec.mesh.coordinate(rank, axis) * spec.mesh.stride(axis);
  }
  return first;
}

std::optional<Failure> check_pieces(const TensorSpec& spec, const Tensors& pieces) {
  const bool all_defined =
      std::all_of(pieces.begin(), pieces.end(), [](const Tensor& piece) { return piece.defined(); });
  for (int rank = 1; all_defined && rank < spec.mesh.world_size(); ++rank) {
    const int first = first_replica(spec, rank);
    if (first != rank && !identical(pieces[rank], pieces[first])) return replica_mismatch(spec, pieces);
  }
  return check_local_shapes(spec, pieces);
}

Assembled assemble(const TensorSpec& spec, const Tensors& pieces) {
  const bool pending = has_partial(spec.placements);
  const bool is_product = pending && has_pending_product(spec.placements);
  const auto part_of = [&](int first) {
    if (!pending) return Assembled{pieces[first]};
    if (spec.mesh.ndim() == 1 && spec.mesh.size() == std::ssize(pieces)) return reduce_contributions(spec, pieces);
    const std::vector<int> holders = ranks_along(spec, Placement::Kind::partial, first);
    Tensors contributions;
    contributions.reserve(holders.size());
    for (const int rank : holders) contributions.push_back(pieces[rank]);
    return reduce_contributions(spec, contributions);
  };
  if (std::none_of(spec.placements.begin(), spec.placements.end(), [](const Placement& p) { return p.is_shard(); })) {
    Assembled whole = part_of(0);
    return {std::move(whole.value), std::move(whole.magnitude), pending, is_product};
  }
  const std::vector<int> ranks = ranks_along(spec, Placement::Kind::shard, 0);
  Tensors values(ranks.size());
  Tensors magnitudes(ranks.size());
  parallel_for(std::ssize(ranks), pending ? spec.meta.numel() : 0, [&](int64_t i) {
    Assembled part = part_of(ranks[i]);
    values[i] = std::move(part.value);
    magnitudes[i] = std::move(part.magnitude);
  });
  return {join(spec, ranks, values), magnitudes[0].defined() ? join(spec, ranks, magnitudes) : Tensor(), pending,
          is_product};
}

void require_shape(const TensorSpec& spec, const Tensor& want) {
  if (want.defined() && want.shape() == spec.meta.shape() && want.dtype() == spec.meta.dtype()) return;
  throw RunFailed(
      {.message = fmt::format("the result is {}, but unsharded it is {}", describe(spec.meta), describe(want))});
}

Assembled read_pieces(const TensorSpec& spec, const Tensors& pieces, const Tensor& likely) {
  if (std::optional<Failure> failure = check_pieces(spec, pieces)) throw RunFailed(std::move(*failure));
  if (likely.defined()) require_shape(spec, likely);
  return likely.defined() && pieces_are_parts_of(spec, pieces, likely) ? Assembled{likely} : assemble(spec, pieces);
}

bool pieces_are_parts_of(const TensorSpec& spec, const Tensors& pieces, const Tensor& whole) {
  if (has_partial(spec.placements) || whole.shape() != spec.meta.shape()) return false;
  const std::vector<int> ranks = ranks_along(spec, Placement::Kind::shard, 0);
  std::atomic<bool> same = true;
  parallel_for(std::ssize(ranks), whole.numel(), [&](int64_t i) {
    if (same && !identical(pieces[ranks[i]], piece_of(whole, spec.mesh, spec.placements, ranks[i]))) same = false;
  });
  return same;
}

std::vector<int> holders_of(const TensorSpec& spec, const std::vector<int64_t>& positions) {
  std::vector<Shape> elements;
  for (const int64_t position : positions) elements.push_back(unravel(position, spec.meta.shape()));
  const auto holds_index = [](const IndexSet& set, int64_t i) {
    return std::any_of(set.begin(), set.end(),
                       [i](const IndexRange& r) { return r.start <= i && i < r.start + r.length; });
  };
  std::vector<int> holders;
  for (int index = 0; index < spec.mesh.size(); ++index) {
    const int rank = spec.mesh.member(0, index);
    const Layout layout = layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank);
    const auto holds = [&](const Shape& element) {
      return std::equal(layout.begin(), layout.end(), element.begin(), holds_index);
    };
    if (std::any_of(elements.begin(), elements.end(), holds)) holders.push_back(rank);
  }
  return holders;
}

}  // namespace shardsim
