#pragma once

#include <array>
#include <cstdint>

#include "collectives/axis_set.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

/// Where an index of one dim lies.
struct Location {
  /// The rank offset of its holder along the axes that cut the dim.
  int holder = 0;
  /// Its position in the holder's piece, and the size of that piece.
  int64_t position = 0;
  int64_t extent = 0;
  /// How many indices, from this one on, follow each other in that piece.
  int64_t run = 0;
};

/// The cuts that some mesh axes make in one dim, in order. Where a layout says which indices a rank
/// holds, this says which rank holds an index.
class Cuts {
 public:
  /// Those of `axes` that shard `dim`.
  Cuts(const Mesh& mesh, const Placements& placements, int dim, AxisSet axes);

  AxisSet axes() const { return axes_; }
  Location locate(int64_t size, int64_t index) const;
  /// Whether all holders get equally many indices.
  bool even(int64_t size) const;
  /// If every holder gets one range and all are equally long, that length; else 0.
  int64_t equal_range(int64_t size) const;

 private:
  struct Cut {
    int64_t factor;
    int parts;
    int stride;
  };
  std::array<Cut, kMaxMeshAxes> cuts_;
  int count_ = 0;
  AxisSet axes_ = 0;
};

}  // namespace shardsim
