#pragma once

#include <cstdint>
#include <vector>

#include "collectives/move.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim {

/// All the elements that the same ranks hold and the same ranks need. Ranks are offsets from an origin.
struct Block {
  /// The first rank that holds them; the others lie along `Move::replicas` and `Move::reduced`.
  int holder = 0;
  /// The first rank that needs them; the others lie along `Move::gathered`.
  int needer = 0;
  /// From that rank to the first needer nearest the holder.
  int nearest = 0;
  int64_t size = 1;
};

/// Elements `begin` to `end - 1` of a block, in row-major order.
struct Slice {
  int64_t block = 0;
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Elements that follow each other in the holder's piece and in the needer's, both dense.
struct Stretch {
  int64_t source = 0;
  int64_t target = 0;
  int64_t length = 0;
};

/// The rank that differs from `rank` by being at position 0 on every axis that bytes could cross.
int origin_of(const Move& move, int rank);

/// A move's tensor, cut wherever its source or its target placements cut. No block is empty.
class Blocks {
 public:
  explicit Blocks(const Move& move);

  int64_t count() const { return count_; }
  Block operator[](int64_t index) const;

  /// Visits a slice in order, in stretches as long as both layouts allow.
  void for_each_stretch(const Slice& slice, FunctionRef<void(const Stretch&)> visit) const;

  /// Where a slice starts in the source and in the target piece; -1 where it has gaps.
  Stretch as_one_stretch(const Slice& slice) const;

 private:
  /// The indices of one dim that have the same holder and the same needer. A block is one cell of each dim.
  struct Cell {
    Block ranks;
    int64_t source_extent = 0;
    int64_t target_extent = 0;
    /// Its stretches are `stretches_[first]` to `stretches_[end - 1]`.
    size_t first = 0;
    size_t end = 0;
  };
  class Walker;

  void add_dim(const Move& move, int dim, int64_t size, int64_t inner);

  /// A dim that neither side cuts is folded into the one before it.
  std::vector<std::vector<Cell>> dims_;
  std::vector<Stretch> stretches_;
  int64_t count_ = 1;
};

}  // namespace shardsim
