#include "collectives/blocks.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "collectives/cuts.hpp"

namespace shardsim {

/// Walks the cells of one block.
class Blocks::Walker {
 public:
  Walker(const Blocks& blocks, int64_t block) : stretches_(blocks.stretches_), ndim_(blocks.dims_.size()) {
    Level inner{.size = 1, .source = 1, .target = 1};
    for (size_t dim = ndim_; dim-- > 0;) {
      const std::vector<Cell>& cells = blocks.dims_[dim];
      const Cell& cell = cells[block % std::ssize(cells)];
      block /= std::ssize(cells);
      inner.cell = &cell;
      levels_[dim] = inner;
      inner.size *= cell.ranks.size;
      inner.source *= cell.source_extent;
      inner.target *= cell.target_extent;
    }
  }

  /// Visits elements `begin` to `end - 1` of what lies within one index of each dim before `dim`.
  void walk(size_t dim, int64_t source, int64_t target, int64_t begin, int64_t end,
            FunctionRef<void(const Stretch&)> visit) const {
    const Level& level = levels_[dim];
    int64_t passed = 0;
    for (size_t i = level.cell->first; i < level.cell->end && passed < end; ++i) {
      const Stretch& stretch = stretches_[i];
      const int64_t from = std::max<int64_t>(begin - passed, 0);
      const int64_t to = std::min(end - passed, stretch.length * level.size);
      passed += stretch.length * level.size;
      if (from >= to) continue;
      if (dim + 1 == ndim_) {
        visit({source + stretch.source + from, target + stretch.target + from, to - from});
        continue;
      }
      for (int64_t index = from / level.size; index * level.size < to; ++index) {
        walk(dim + 1, source + (stretch.source + index) * level.source,
             target + (stretch.target + index) * level.target, from - index * level.size, to - index * level.size,
             visit);
      }
    }
  }

  /// Where one element lies.
  Stretch locate(int64_t element) const {
    Stretch found;
    walk(0, 0, 0, element, element + 1, [&](const Stretch& stretch) { found = stretch; });
    return found;
  }

 private:
  struct Level {
    const Cell* cell;
    /// The distance between this dim's indices in the block, the source piece and the target piece.
    int64_t size;
    int64_t source;
    int64_t target;
  };

  const std::vector<Stretch>& stretches_;
  size_t ndim_;
  /// Each axis cuts at most two dims, and uncut dims may come first.
  std::array<Level, 2 * kMaxMeshAxes + 1> levels_;
};

int origin_of(const Move& move, int rank) {
  return rank - offset_along(move.mesh, move.source_shards | move.replicas | move.reduced, rank);
}

Blocks::Blocks(const Move& move) {
  if (move.meta.numel() == 0) {
    count_ = 0;
    return;
  }
  const Shape& shape = move.meta.shape();
  int64_t inner = 1;
  for (int dim = move.meta.ndim() - 1; dim >= 0; --dim) {
    const bool cut = Cuts(move.mesh, move.from, dim, move.source_shards).axes() != 0 ||
                     Cuts(move.mesh, move.to, dim, move.target_shards).axes() != 0;
    if (cut) add_dim(move, dim, shape[dim], inner);
    inner = cut ? 1 : inner * shape[dim];
  }
  constexpr int kUncutDim = -1;
  if (inner > 1 || dims_.empty()) add_dim(move, kUncutDim, 1, inner);
  std::reverse(dims_.begin(), dims_.end());
}

void Blocks::add_dim(const Move& move, int dim, int64_t size, int64_t inner) {
  const Cuts source(move.mesh, move.from, dim, move.source_shards);
  const Cuts target(move.mesh, move.to, dim, move.target_shards);
  struct Segment {
    Location held;
    Location needed;
    int64_t length;
  };
  std::vector<Segment> segments;
  for (int64_t index = 0; index < size; index += segments.back().length) {
    const Location held = source.locate(size, index);
    const Location needed = target.locate(size, index);
    segments.push_back({held, needed, std::min(held.run, needed.run)});
  }
  const auto key = [](const Segment& s) { return std::tuple(s.held.holder, s.needed.holder); };
  std::stable_sort(segments.begin(), segments.end(),
                   [&](const Segment& a, const Segment& b) { return key(a) < key(b); });

  std::vector<Cell>& cells = dims_.emplace_back();
  for (size_t i = 0; i < segments.size(); ++i) {
    const auto& [held, needed, length] = segments[i];
    if (i == 0 || key(segments[i - 1]) != key(segments[i])) {
      const Block ranks{.holder = held.holder,
                        .needer = needed.holder + offset_along(move.mesh, move.padded, held.holder),
                        .nearest = offset_along(move.mesh, move.gathered, held.holder),
                        .size = 0};
      cells.push_back({ranks, held.extent * inner, needed.extent * inner, stretches_.size()});
    }
    stretches_.push_back({held.position * inner, needed.position * inner, length * inner});
    cells.back().ranks.size += length * inner;
    cells.back().end = stretches_.size();
  }
  count_ *= std::ssize(cells);
}

Block Blocks::operator[](int64_t index) const {
  Block block;
  for (auto cells = dims_.rbegin(); cells != dims_.rend(); ++cells) {
    const Block& cell = (*cells)[index % std::ssize(*cells)].ranks;
    index /= std::ssize(*cells);
    block.holder += cell.holder;
    block.needer += cell.needer;
    block.nearest += cell.nearest;
    block.size *= cell.size;
  }
  return block;
}

void Blocks::for_each_stretch(const Slice& slice, FunctionRef<void(const Stretch&)> visit) const {
  Walker(*this, slice.block).walk(0, 0, 0, slice.begin, slice.end, visit);
}

Stretch Blocks::as_one_stretch(const Slice& slice) const {
  // Positions ascend on both sides, so the ends tell whether anything lies between.
  const Walker walker(*this, slice.block);
  const Stretch first = walker.locate(slice.begin);
  const Stretch last = walker.locate(slice.end - 1);
  return {last.source - first.source + 1 == slice.size() ? first.source : -1,
          last.target - first.target + 1 == slice.size() ? first.target : -1, slice.size()};
}

}  // namespace shardsim
