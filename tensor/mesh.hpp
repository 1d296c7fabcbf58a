#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shardsim {

inline constexpr int kMaxRanks = 1 << 20;
inline constexpr int kMaxMeshAxes = 8;

struct MeshAxis {
  std::string name;
  int size = 1;
  /// Seconds a collective and bytes a second for each rank. Zero bandwidth means not given.
  double latency = 0;
  double bandwidth = 0;
};

/// A grid of ranks in row-major order, or some axes of one (a sub-mesh). Cheap to copy.
///
/// Ranks are always numbered as in the whole mesh. A sub-mesh stands for all its `copies()`: the
/// groups of ranks that differ only along its axes.
class Mesh {
 public:
  /// One rank.
  Mesh();
  /// Rejects sizes below 1, repeated names, and meshes past the limits.
  explicit Mesh(std::vector<MeshAxis> axes);
  /// Unnamed axes are called by their number.
  static Mesh of(const std::vector<int>& sizes);

  /// Rejects unknown names, and names out of the mesh's order.
  Mesh sub_mesh(const std::vector<std::string>& names) const;

  int ndim() const { return static_cast<int>(impl_->axes.size()); }
  const std::vector<MeshAxis>& axes() const { return impl_->axes; }
  int size(int axis) const { return impl_->axes[static_cast<size_t>(axis)].size; }
  /// Ranks in one copy.
  int size() const { return impl_->size; }
  /// Ranks in the whole mesh.
  int world_size() const { return impl_->world_size; }
  int copies() const { return world_size() / size(); }
  /// The distance between ranks that are neighbours on `axis`.
  int stride(int axis) const { return impl_->strides[static_cast<size_t>(axis)]; }
  int coordinate(int rank, int axis) const { return rank / stride(axis) % size(axis); }
  /// The rank that differs from `rank` only by being at `position` on `axis`.
  int peer(int rank, int axis, int position) const { return rank + (position - coordinate(rank, axis)) * stride(axis); }
  /// The row-major position of `rank` in its copy.
  int index_of(int rank) const;
  /// The rank at row-major `index` in the copy that holds `rank`.
  int member(int rank, int index) const;
  /// Whether links have a bandwidth, which makes cost an estimated time.
  bool timed() const { return impl_->timed; }

  uint64_t hash() const { return impl_->hash; }
  bool operator==(const Mesh& other) const;

 private:
  struct Impl {
    std::vector<MeshAxis> axes;
    std::vector<int> strides;
    int size = 1;
    int world_size = 1;
    bool timed = false;
    uint64_t hash = 0;
  };
  Mesh(std::vector<MeshAxis> axes, std::vector<int> strides, int world_size);

  std::shared_ptr<const Impl> impl_;
};

/// `2x4`
std::string to_string(const Mesh& mesh);

}  // namespace shardsim
