#include "collectives/overlap.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "collectives/cuts.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// Counts by a key, which is a size or a rank offset.
using Counts = std::vector<std::pair<int64_t, int64_t>>;

void merge_equal_keys(Counts& counts) {
  if (counts.size() < 2) return;
  std::sort(counts.begin(), counts.end());
  size_t last = 0;
  for (size_t i = 1; i < counts.size(); ++i) {
    if (counts[i].first == counts[last].first) {
      counts[last].second += counts[i].second;
    } else {
      counts[++last] = counts[i];
    }
  }
  counts.resize(last + 1);
}

/// Elements counted by their position along `axes`, each of which still has to be matched with another dim.
struct Tally {
  AxisSet axes = 0;
  Counts counts;
};

/// The axes from the first to the last of `axes`: later cuts do not change what those hold.
AxisSet up_to_last(AxisSet axes) { return axis_bit(std::bit_width(axes)) - 1; }

/// Takes out of `open` the axes where one side's position is uniform and independent of all else that
/// is open. Each of those matches one time in its size.
AxisSet take_independent_axes(const Move& move, AxisSet& open) {
  const AxisSet before = open;
  const auto take = [&](int axis, const Placements& side, AxisSet shards, const Placements& other) {
    const int dim = side[axis].dim;
    const Cuts cuts(move.mesh, side, dim, shards);
    if (Cuts(move.mesh, other, dim, open).axes() != 0 || !cuts.even(move.meta.shape()[dim])) return false;
    open &= ~cuts.axes();
    return true;
  };
  for (AxisSet untried = open; untried != 0;) {
    const int axis = first_axis(untried);
    const bool taken =
        take(axis, move.from, move.source_shards, move.to) || take(axis, move.to, move.target_shards, move.from);
    untried = taken ? open : without_first(untried);
  }
  return before & ~open;
}

/// The sizes that the cuts shared by both sides leave of `dim`, and how often. Both sides go on from there.
Counts shared_piece_sizes(const Move& move, int dim) {
  Counts sizes{{move.meta.shape()[dim], 1}};
  for (AxisSet axes = move.same_cuts; axes != 0; axes = without_first(axes)) {
    const Placement& shard = move.from[first_axis(axes)];
    if (shard.dim != dim) continue;
    const int parts = move.mesh.size(first_axis(axes));
    Counts next;
    for (const auto& [size, count] : sizes) {
      // Sizes fall along the axis and take few values, so bisection finds where each ends.
      for (int first = 0; first < parts;) {
        const int64_t part_size = cut_size(size, shard.factor, parts, first);
        int end = first + 1;
        for (int high = parts; end < high;) {
          const int middle = (end + high) / 2;
          if (cut_size(size, shard.factor, parts, middle) == part_size) {
            end = middle + 1;
          } else {
            high = middle;
          }
        }
        next.emplace_back(part_size, count * (end - first));
        first = end;
      }
    }
    merge_equal_keys(next);
    sizes = std::move(next);
  }
  return sizes;
}

/// How many indices have the same position on `axis` on both sides, where the finer side goes round the
/// axis in ranges of length `range`. Only the coarse side has to be walked.
int64_t count_matches(const Mesh& mesh, int axis, int64_t size, const Cuts& coarse, int64_t range) {
  const int64_t period = range * mesh.size(axis);
  int64_t matches = 0;
  for (int64_t index = 0; index < size;) {
    const Location at = coarse.locate(size, index);
    const int64_t start = range * mesh.coordinate(at.holder, axis);
    const auto matches_below = [&](int64_t end) {
      return end / period * range + std::clamp<int64_t>(end % period - start, 0, range);
    };
    matches += matches_below(index + at.run) - matches_below(index);
    index += at.run;
  }
  return matches;
}

Tally tally_dim(const Move& move, int dim, AxisSet open) {
  const Mesh& mesh = move.mesh;
  const AxisSet held_axes = Cuts(mesh, move.from, dim, open).axes();
  const AxisSet needed_axes = Cuts(mesh, move.to, dim, open).axes();
  const AxisSet both = held_axes & needed_axes;
  const Cuts source(mesh, move.from, dim, move.source_shards & ~move.same_cuts & up_to_last(held_axes));
  const Cuts target(mesh, move.to, dim, move.target_shards & ~move.same_cuts & up_to_last(needed_axes));

  Tally tally{.axes = held_axes ^ needed_axes};
  for (const auto& [size, count] : shared_piece_sizes(move, dim)) {
    if (tally.axes == 0 && without_first(both) == 0) {
      const bool source_is_finer = group_size(mesh, source.axes()) > group_size(mesh, target.axes());
      if (const int64_t range = (source_is_finer ? source : target).equal_range(size)) {
        const Cuts& coarse = source_is_finer ? target : source;
        tally.counts.emplace_back(0, count * count_matches(mesh, first_axis(both), size, coarse, range));
        continue;
      }
    }
    for (int64_t index = 0; index < size;) {
      const Location held = source.locate(size, index);
      const Location needed = target.locate(size, index);
      const int64_t run = std::min(held.run, needed.run);
      index += run;
      if (offset_along(mesh, both, held.holder) != offset_along(mesh, both, needed.holder)) continue;
      const int key =
          offset_along(mesh, held_axes & ~both, held.holder) + offset_along(mesh, needed_axes & ~both, needed.holder);
      if (tally.counts.empty() || tally.counts.back().first != key) tally.counts.emplace_back(key, 0);
      tally.counts.back().second += run * count;
    }
  }
  merge_equal_keys(tally.counts);
  return tally;
}

/// Pairs the elements of two tallies that agree on the axes which both have; those axes are then settled.
Tally join(const Mesh& mesh, const Tally& left, Tally right) {
  const AxisSet shared = left.axes & right.axes;
  const auto shared_part = [&](int64_t key) { return offset_along(mesh, shared, static_cast<int>(key)); };
  // Sorting by the shared part first puts the partners of each left entry side by side.
  for (auto& [key, count] : right.counts) key = int64_t{shared_part(key)} * kMaxRanks + key - shared_part(key);
  std::sort(right.counts.begin(), right.counts.end());

  Tally joined{.axes = left.axes ^ right.axes};
  for (const auto& [key, count] : left.counts) {
    const int64_t part = shared_part(key);
    auto partner = std::lower_bound(right.counts.begin(), right.counts.end(), std::pair(part * kMaxRanks, int64_t{0}));
    for (; partner != right.counts.end() && partner->first / kMaxRanks == part; ++partner) {
      joined.counts.emplace_back(key - part + partner->first % kMaxRanks, count * partner->second);
    }
  }
  merge_equal_keys(joined.counts);
  return joined;
}

}  // namespace

int64_t staying_elements(const Move& move) {
  AxisSet open = move.exchanged();
  const int independent_positions = group_size(move.mesh, take_independent_axes(move, open));
  if (open == 0 || move.meta.numel() == 0) return move.meta.numel() / independent_positions;

  uint64_t open_dims = 0;
  for (AxisSet axes = open; axes != 0; axes = without_first(axes)) {
    open_dims |= uint64_t{1} << move.from[first_axis(axes)].dim | uint64_t{1} << move.to[first_axis(axes)].dim;
  }
  int64_t other_elements = 1;
  Tally total;
  bool first = true;
  for (int dim = 0; dim < move.meta.ndim(); ++dim) {
    if ((open_dims >> dim & 1) == 0) {
      other_elements *= move.meta.shape()[dim];
    } else {
      Tally tally = tally_dim(move, dim, open);
      total = std::exchange(first, false) ? std::move(tally) : join(move.mesh, total, std::move(tally));
    }
  }
  return total.counts.empty() ? 0 : total.counts.front().second * other_elements / independent_positions;
}

}  // namespace shardsim
