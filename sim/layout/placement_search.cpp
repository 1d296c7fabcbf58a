#include "sim/layout/placement_search.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <unordered_map>

#include "sim/layout/sites.hpp"
#include "tensor/error.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// `_S(d, k)` is tried for every k up to this, and beyond it for the divisors of the size.
constexpr int64_t kMostUnevenBlocks = 64;

/// The ranks that differ from `rank` only on pending axes, from the lowest.
std::vector<int> contributors(const Mesh& mesh, const Placements& placements, int rank) {
  std::vector<int> ranks = {rank};
  for (int axis = mesh.ndim(); axis-- > 0;) {
    if (!placements[axis].is_partial()) continue;
    std::vector<int> wider;
    for (int position = 0; position < mesh.size(axis); ++position) {
      for (const int member : ranks) wider.push_back(mesh.peer(member, axis, position));
    }
    ranks = std::move(wider);
  }
  return ranks;
}

/// `rank`, moved to position 0 on the axes of this kind.
int first_along(const Mesh& mesh, const Placements& placements, Placement::Kind kind, int rank) {
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (placements[axis].kind == kind) rank = mesh.peer(rank, axis, 0);
  }
  return rank;
}

double averaged_over(const Mesh& mesh, const Placements& placements) {
  double count = 1;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (placements[axis].is_partial(Reduction::avg)) count *= mesh.size(axis);
  }
  return count;
}

class Search {
 public:
  Search(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces)
      : wanted_(wanted), mesh_(mesh), pieces_(pieces) {
    if (std::ssize(pieces) != mesh.world_size() || mesh.copies() != 1)
      reject("a search on a mesh of {} needs one piece for each of its ranks, not {}", to_string(mesh), pieces.size());
    for (int rank = mesh.size(); rank-- > 0;) {
      if (!pieces[rank].defined()) continue;
      base_ = rank;
      work_left_ += 256 * (pieces[rank].numel() + 1);
    }
  }

  bool fits(const Placements& placements) {
    // What refuted the last candidate most likely refutes this one.
    verified_.clear();
    if (!group_fits(placements, first_along(mesh_, placements, Placement::Kind::partial, refuter_))) return false;
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      if (first_along(mesh_, placements, Placement::Kind::partial, rank) != rank) continue;
      if (group_fits(placements, rank)) continue;
      refuter_ = rank;
      return false;
    }
    return true;
  }

  std::optional<Placements> find() {
    if (base_ < 0) return std::nullopt;
    const auto other_dims = [&](const Tensor& t) { return t.defined() && t.ndim() != std::ssize(wanted_.shape()); };
    if (std::any_of(pieces_.begin(), pieces_.end(), other_dims)) return std::nullopt;
    refuter_ = base_;
    unsigned wide_axes = 0;
    for (int axis = 0; axis < mesh_.ndim(); ++axis) wide_axes |= mesh_.size(axis) > 1 ? 1U << axis : 0;
    for (int count = 0; count <= std::popcount(wide_axes); ++count) {
      for (unsigned pending = 0; pending <= wide_axes; ++pending) {
        if ((pending & ~wide_axes) == 0 && std::popcount(pending) == count && find_with(pending)) return trial_;
      }
    }
    return std::nullopt;
  }

 private:
  bool find_with(unsigned pending) {
    first_sums_.clear();
    for (unsigned averaged = 0; averaged <= pending; ++averaged) {
      if ((averaged & ~pending) != 0) continue;
      trial_ = replicated(mesh_);
      for (int axis = 0; axis < mesh_.ndim(); ++axis) {
        if ((pending >> axis & 1) != 0)
          trial_[axis] = Placement::partial((averaged >> axis & 1) != 0 ? Reduction::avg : Reduction::sum);
      }
      if (promises(-1) && settle(0)) return true;
    }
    return false;
  }

  /// Tries the placements of `axis` and of all later ones, which `trial_` holds as `R` unless they are pending.
  bool settle(int axis) {
    if (axis == mesh_.ndim()) {
      if (work_left_ < 0)
        throw LimitExceeded("the values are too uniform to find their placements within the limit of the search");
      return local_shape(wanted_.shape(), mesh_, trial_, base_) == pieces_[base_].shape() && fits(trial_);
    }
    if (trial_[axis].is_partial() || mesh_.size(axis) == 1) return settle(axis + 1);
    const Shape held = local_shape(wanted_.shape(), mesh_, trial_, base_);
    const auto works = [&](const Placement& placement) {
      trial_[axis] = placement;
      if (promises(axis) && settle(axis + 1)) return true;
      trial_[axis] = Placement::replicate();
      return false;
    };
    if (works(Placement::replicate())) return true;
    const int64_t longest = held.empty() ? 0 : *std::max_element(held.begin(), held.end());
    for (int64_t factor = 1; factor == 1 || factor <= longest; ++factor) {
      for (int dim = 0; dim < std::ssize(held); ++dim) {
        if (factor > 1 && (factor > held[dim] || (factor > kMostUnevenBlocks && held[dim] % factor != 0))) continue;
        const int64_t kept = cut_size(held[dim], factor, mesh_.size(axis), mesh_.coordinate(base_, axis));
        if (kept >= pieces_[base_].size(dim) && works(Placement::shard(dim, factor))) return true;
      }
    }
    return false;
  }

  /// Whether the axes up to `axis` put the first elements of a few pieces right. Position 0 of a later cut keeps the
  /// first element, so those need not be known yet.
  bool promises(int axis) {
    for (int later = axis + 1; later < mesh_.ndim(); ++later) {
      if (!trial_[later].is_partial() && mesh_.coordinate(base_, later) != 0) return true;
    }
    if (axis < 0) return first_element_fits(base_);
    return first_element_fits(base_) && first_element_fits(mesh_.peer(base_, axis, 1)) &&
           first_element_fits(mesh_.peer(base_, axis, mesh_.size(axis) - 1));
  }

  bool first_element_fits(int rank) {
    work_left_ -= 1;
    if (!pieces_[rank].defined() || pieces_[rank].numel() == 0) return true;
    const Layout layout = layout_of(wanted_.shape(), mesh_, trial_, rank);
    int64_t position = 0;
    for (size_t dim = 0; dim < layout.size(); ++dim) {
      if (layout[dim].empty()) return false;
      position = position * wanted_.shape()[dim] + layout[dim][0].start;
    }
    const auto [sum, is_new] = first_sums_.try_emplace(rank, 0);
    for (const int member : is_new ? contributors(mesh_, trial_, rank) : std::vector<int>()) {
      if (pieces_[member].defined() && pieces_[member].numel() > 0) sum->second += pieces_[member].at(0).to_double();
    }
    return wanted_.admits(position, sum->second / averaged_over(mesh_, trial_));
  }

  /// Compares the sum of the pieces that add up with that of `rank`.
  bool group_fits(const Placements& placements, int rank) {
    Tensors terms;
    for (const int member : contributors(mesh_, placements, rank)) {
      if (pieces_[member].defined()) terms.push_back(pieces_[member]);
    }
    if (terms.empty()) return true;
    work_left_ -= std::ssize(terms);
    Tensors& twins = verified_[first_along(mesh_, placements, Placement::Kind::replicate, rank)];
    if (std::equal(terms.begin(), terms.end(), twins.begin(), twins.end(), identical)) return true;

    const Layout layout = layout_of(wanted_.shape(), mesh_, placements, rank);
    const Shape shape = local_shape(layout);
    if (std::any_of(terms.begin(), terms.end(), [&](const Tensor& term) { return term.shape() != shape; }))
      return false;
    work_left_ -= terms[0].numel() * std::ssize(terms);
    std::vector<double> sum = terms[0].to_doubles();
    for (size_t i = 1; i < terms.size(); ++i) {
      const std::vector<double> term = terms[i].to_doubles();
      std::transform(sum.begin(), sum.end(), term.begin(), sum.begin(), std::plus<>());
    }
    PieceSite site{wanted_.shape(), {}};
    for (const IndexSet& set : layout) site.indices.push_back(list_indices(set));
    const double count = averaged_over(mesh_, placements);
    if (!site.all([&](int64_t i, int64_t position) { return wanted_.admits(position, sum[i] / count); })) return false;
    if (count == 1 && !integers_fit(terms, layout)) return false;
    twins = std::move(terms);
    return true;
  }

  /// Doubles drop the last digits of large integers.
  bool integers_fit(const Tensors& terms, const Layout& layout) const {
    const Closeness& closeness = wanted_.closeness();
    const bool exact = closeness.absolute == 0 && closeness.relative == 0 && !closeness.allowance.defined();
    const auto is_long = [](const Tensor& tensor) { return tensor.dtype() == DType::int64 && !tensor.is_meta(); };
    if (!exact || !is_long(wanted_.tensor()) || !std::all_of(terms.begin(), terms.end(), is_long)) return true;
    const std::vector<int64_t> want = take_piece(wanted_.tensor(), layout).to_integers();
    std::vector<uint64_t> rest(want.begin(), want.end());
    for (const Tensor& term : terms) {
      const std::vector<int64_t> values = term.to_integers();
      for (size_t i = 0; i < rest.size(); ++i) rest[i] -= static_cast<uint64_t>(values[i]);
    }
    return std::all_of(rest.begin(), rest.end(), [](uint64_t difference) { return difference == 0; });
  }

  const Wanted& wanted_;
  const Mesh& mesh_;
  const Tensors& pieces_;
  /// The lowest rank with a piece.
  int base_ = -1;
  int refuter_ = 0;
  int64_t work_left_ = int64_t{1} << 24;
  Placements trial_;
  /// By rank, the sum of its contributors' first elements.
  std::unordered_map<int, double> first_sums_;
  /// By first replica, terms that were found right.
  std::unordered_map<int, Tensors> verified_;
};

}  // namespace

bool lies_as(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces, const Placements& placements) {
  const auto is_other = [](const Placement& placement) {
    return placement.is_partial() && placement.reduction != Reduction::sum && placement.reduction != Reduction::avg;
  };
  return std::none_of(placements.begin(), placements.end(), is_other) && Search(wanted, mesh, pieces).fits(placements);
}

std::optional<Placements> find_placements(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces) {
  return Search(wanted, mesh, pieces).find();
}

}  // namespace shardsim
