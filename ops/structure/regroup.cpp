// Both shapes list the same elements in row-major order, and each mesh axis cuts the piece that the
// axes before it left. So a placement carries over exactly if some placement of the other shape cuts
// that row-major list at the same positions, on every rank. Ranks whose pieces have the same shape
// behave alike, so only the few distinct shapes are followed.

#include "ops/structure/regroup.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "tensor/layout.hpp"

namespace shardsim::ops::structure {
namespace {

/// Bounds the search on meshes of many axes. Meshes of two are searched in full.
constexpr size_t kBeamWidth = 32;

/// How a shard placement cuts a piece. The dim falls into runs of rows, and each run into parts.
struct Cut {
  Cut(const Shape& piece, const Placement& shard) : rows(piece[shard.dim]), run(ceil_div(rows, shard.factor)) {
    last_run = (rows - 1) % run + 1;
    for (size_t dim = shard.dim + 1; dim < piece.size(); ++dim) row_elements *= piece[dim];
  }

  /// Runs of one row all go to the first rank.
  bool lopsided() const { return run == 1; }
  int64_t run_elements() const { return run * row_elements; }

  /// The cut in elements, free of how they are grouped into dims.
  std::array<int64_t, 4> pattern(int parts) const {
    if (parts == 1 || lopsided()) return {};
    const int64_t period = last_run == run ? run : rows;
    return {period * row_elements, run_elements(), ceil_div(run, parts) * row_elements,
            ceil_div(last_run, parts) * row_elements};
  }

  /// Positions on the axis, one for each size of part.
  std::array<int64_t, 5> distinct_positions(int parts) const {
    const int64_t full = run / ceil_div(run, parts);
    const int64_t last_full = last_run / ceil_div(last_run, parts);
    return {0, full, full + 1, last_full, last_full + 1};
  }

  int64_t rows;
  int64_t run;
  int64_t last_run = 0;
  int64_t row_elements = 1;
};

enum Side { kInput, kOutput };

/// The shapes of the non-empty pieces on both sides of the view, after some mesh axes.
class Pieces {
 public:
  Pieces(const Shape& input, const Shape& output) : shapes_{{input, output}} {}

  /// The placement on the other side that cuts as `placement` does on this one.
  std::optional<Placement> counterpart(Side side, const Placement& placement, int parts) const {
    if (!placement.is_shard()) return placement.masked ? Placement::partial() : placement;
    const Shape& other = shapes_.front()[1 - side];
    const Cut given(shapes_.front()[side], placement);
    // Several fit only where the first rank gets everything. Then the most alike is taken.
    const auto unlikeness = [&](const Placement& candidate) {
      const Cut cut(other, candidate);
      return std::tuple(cut.lopsided() != given.lopsided(), cut.run_elements() != given.run_elements(),
                        candidate.factor, candidate.dim != placement.dim);
    };
    std::optional<Placement> best;
    int64_t span = 1;
    for (int dim = static_cast<int>(other.size()) - 1; dim >= 0; --dim) {
      span *= other[dim];
      for (const int64_t factor : {ceil_div(span, given.run_elements()), placement.factor, other[dim]}) {
        const Placement candidate = Placement::shard(dim, factor);
        if (!cut_alike(side, placement, candidate, parts)) continue;
        if (!best || unlikeness(candidate) < unlikeness(*best)) best = candidate;
      }
    }
    return best;
  }

  /// Applies one mesh axis.
  void cut(const Placement& input, const Placement& output, int parts) {
    if (!input.is_shard()) return;
    std::vector<ShapePair> after;
    for (const ShapePair& pair : shapes_) {
      for (const int64_t position : Cut(pair[kInput], input).distinct_positions(parts)) {
        if (position >= parts) continue;
        const int64_t rows = cut_size(pair[kInput][input.dim], input.factor, parts, position);
        if (rows == 0) continue;
        ShapePair& piece = after.emplace_back(pair);
        piece[kInput][input.dim] = rows;
        piece[kOutput][output.dim] = cut_size(pair[kOutput][output.dim], output.factor, parts, position);
      }
    }
    std::sort(after.rbegin(), after.rend());
    after.erase(std::unique(after.begin(), after.end()), after.end());
    shapes_ = std::move(after);
  }

  /// Plain shards of either side that spread the elements, as placements of the input.
  Placements spreading_shards(int parts) const {
    Placements shards;
    for (const Side side : {kOutput, kInput}) {
      const Shape& largest = shapes_.front()[side];
      for (int dim = 0; dim < static_cast<int>(largest.size()); ++dim) {
        if (largest[dim] == 1) continue;
        const Placement shard = Placement::shard(dim);
        if (const auto input = side == kInput ? shard : counterpart(kOutput, shard, parts)) shards.push_back(*input);
      }
    }
    return shards;
  }

 private:
  using ShapePair = std::array<Shape, 2>;

  bool cut_alike(Side side, const Placement& given, const Placement& candidate, int parts) const {
    return std::all_of(shapes_.begin(), shapes_.end(), [&](const ShapePair& pair) {
      return Cut(pair[side], given).pattern(parts) == Cut(pair[1 - side], candidate).pattern(parts);
    });
  }

  /// The largest comes first.
  std::vector<ShapePair> shapes_;
};

/// With no elements any placements fit, so a shard stays where its dim does.
Placements regroup_empty(const Shape& from, const Shape& to, Placements placements) {
  for (Placement& placement : placements) {
    placement.masked = false;
    const auto dim = static_cast<size_t>(placement.dim);
    if (placement.is_shard() && (dim >= to.size() || to[dim] != from[dim])) placement = Placement::replicate();
  }
  return placements;
}

/// A strategy whose first axes are decided. On the others, the input lies as it does now.
struct Draft {
  Pieces pieces;
  Placements input;
  Placements output;
  int64_t traffic = 0;
};

void extend(const Draft& draft, int axis, int parts, std::vector<Draft>& extended) {
  Placements options = {draft.input[axis], Placement::replicate()};
  if (parts > 1) {
    const Placements shards = draft.pieces.spreading_shards(parts);
    options.insert(options.end(), shards.begin(), shards.end());
  }
  for (auto option = options.begin(); option != options.end(); ++option) {
    if (std::find(options.begin(), option, *option) != option) continue;
    const std::optional<Placement> output = draft.pieces.counterpart(kInput, *option, parts);
    if (!output) continue;
    Draft& next = extended.emplace_back(draft);
    next.input[axis] = *option;
    next.output.push_back(*output);
    next.pieces.cut(*option, *output, parts);
  }
}

void keep_cheapest(std::vector<Draft>& drafts, const TensorSpec& source) {
  if (drafts.size() <= kBeamWidth) return;
  for (Draft& draft : drafts) draft.traffic = redistribution_cost(source, draft.input).traffic;
  std::stable_sort(drafts.begin(), drafts.end(), [](const Draft& a, const Draft& b) { return a.traffic < b.traffic; });
  drafts.erase(drafts.begin() + kBeamWidth, drafts.end());
}

std::vector<Strategy> moving_strategies(const TensorSpec& source, const Shape& to) {
  std::vector<Draft> drafts = {{Pieces(source.meta.shape(), to), source.placements, {}}};
  for (int axis = 0; axis < source.mesh.ndim(); ++axis) {
    keep_cheapest(drafts, source);
    std::vector<Draft> extended;
    for (const Draft& draft : drafts) extend(draft, axis, source.mesh.size(axis), extended);
    drafts = std::move(extended);
  }
  std::vector<Strategy> strategies;
  strategies.reserve(drafts.size());
  for (const Draft& draft : drafts) strategies.push_back({{draft.input}, {draft.output}});
  return strategies;
}

}  // namespace

std::optional<Placements> regroup(const Shape& from, const Shape& to, const Mesh& mesh, const Placements& placements) {
  if (element_count(from) == 0) return regroup_empty(from, to, placements);
  Pieces pieces(from, to);
  Placements result;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const std::optional<Placement> output = pieces.counterpart(kInput, placements[axis], mesh.size(axis));
    if (!output) return std::nullopt;
    result.push_back(*output);
    if (axis + 1 < mesh.ndim()) pieces.cut(placements[axis], *output, mesh.size(axis));
  }
  return result;
}

std::vector<Strategy> regrouping_strategies(const Query& query, const Shape& to) {
  const Tensor& input = query.call.tensors().front();
  const Placements& current = query.placements.front();
  const std::optional<Placements> staying = regroup(input.shape(), to, query.mesh, current);
  std::vector<Strategy> strategies;
  if (staying) {
    strategies.push_back({{current}, {*staying}});
  } else {
    strategies = moving_strategies({input, query.mesh, current}, to);
  }
  // An `out=` tensor is best written as it lies.
  for (const Query::Write& write : query.writes) {
    if (const auto needed = regroup(to, input.shape(), query.mesh, write.placements)) {
      strategies.push_back({{*needed}, {write.placements}});
    }
  }
  return strategies;
}

}  // namespace shardsim::ops::structure
