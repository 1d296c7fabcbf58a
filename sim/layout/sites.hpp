#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/layout/wanted.hpp"

namespace shardsim {

// Where pieces lie in a whole tensor, found from the values alone. It needs no mesh, so a piece may as well be a
// microbatch, a pipeline stage's copy, or the share of a rank in any order.

inline constexpr int64_t kPadding = -1;

/// The elements that a piece holds: the product of one list of indices for each dim.
struct PieceSite {
  /// The shape in which the whole is read: its own, or with dims merged.
  Shape view;
  /// `kPadding` stands for a slice of the piece that is no part of the whole.
  std::vector<Shape> indices;

  /// The site of a piece that is the whole.
  static PieceSite all_of(const Shape& shape);
  int64_t numel() const;
  /// Whether it holds every element of a whole of `count`, in order.
  bool is_all(int64_t count) const;
  /// Calls `visit(position in the piece, position in the whole)`, but for padding, until it gives false.
  template <class Visit>
  bool all(const Visit& visit) const {
    return indices.empty() ? visit(int64_t{0}, int64_t{0}) : all_from(0, 0, 0, visit);
  }

  bool operator==(const PieceSite&) const = default;

 private:
  template <class Visit>
  bool all_from(size_t dim, int64_t in_piece, int64_t in_whole, const Visit& visit) const {
    const int64_t* held = indices[dim].data();
    const int64_t count = std::ssize(indices[dim]);
    const bool innermost = dim + 1 == indices.size();
    in_piece *= count;
    in_whole *= view[dim];
    for (int64_t i = 0; i < count; ++i) {
      if (held[i] == kPadding) continue;
      if (innermost ? !visit(in_piece + i, in_whole + held[i])
                    : !all_from(dim + 1, in_piece + i, in_whole + held[i], visit))
        return false;
    }
    return true;
  }
};

/// One for each piece; none for a piece that lies nowhere.
using Sites = std::vector<std::optional<PieceSite>>;

/// Finds each piece as a cut of any dims: a range of any length, blocks at even distances, a zigzag, or a last range
/// with padding. A piece with another number of dims is looked for in the flattened whole. With `any_order`, a piece
/// may also be any choice of the slices along one dim, or of the rows, with slices of zeros for padding.
/// Of places that fit alike, it takes one that no earlier piece has. It gives up on a piece after work that is linear
/// in the sizes.
Sites locate_pieces(const Wanted& wanted, const Tensors& pieces, bool any_order);

/// Pieces that make a part of the whole only when they are added up.
struct Summed {
  /// Each piece has the site of its group's sum.
  Sites sites;
  /// Which of the groupings.
  int grouping = 0;
  bool averaged = false;
};

/// Groups of positions in a list of pieces.
using Grouping = std::vector<std::vector<int>>;

/// The first grouping whose sums, or averages, all lie in the whole and cover it.
std::optional<Summed> locate_sums(const Wanted& wanted, const Tensors& pieces, const std::vector<Grouping>& groupings);

/// Whether the sites leave out none of `numel` elements.
bool covers(const Sites& sites, int64_t numel);

/// Rejects a site that is not for this piece in a whole of `numel` elements.
void check_site(const PieceSite& site, const Tensor& piece, int64_t numel);

/// A copy of `whole` with the pieces written to their sites.
Tensor overlay(const Tensor& whole, const Tensors& pieces, const Sites& sites);

/// `R`, `S(0)`, `_S(0, 3)`, `S(1) zigzag`, `S(0) padded`, `S(0) S(1)`, `flat`, `rows`, or `S(0) reordered`.
std::string describe_sites(const Sites& sites, const Shape& whole);

}  // namespace shardsim
