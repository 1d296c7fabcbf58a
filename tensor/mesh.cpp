#include "tensor/mesh.hpp"

#include <algorithm>
#include <bit>

#include "tensor/error.hpp"
#include "tensor/random.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

int checked_size(const std::vector<MeshAxis>& axes) {
  if (axes.empty()) reject("a mesh needs at least one axis");
  if (axes.size() > kMaxMeshAxes) {
    throw LimitExceeded(fmt::format("a mesh of {} axes is past the limit of {} axes", axes.size(), kMaxMeshAxes));
  }
  int64_t size = 1;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (axis->size < 1) reject("mesh axis '{}' has size {}; it must be at least 1", axis->name, axis->size);
    if (std::any_of(axes.begin(), axis, [&](const MeshAxis& earlier) { return earlier.name == axis->name; })) {
      reject("the mesh has two axes called '{}'", axis->name);
    }
    size *= axis->size;
    if (size > kMaxRanks) throw LimitExceeded(fmt::format("the mesh is past the limit of {} ranks", kMaxRanks));
  }
  return static_cast<int>(size);
}

}  // namespace

Mesh::Mesh() {
  // Never destroyed, so that copies need no count of owners, for which threads would contend.
  static const Mesh* const single = new Mesh(of({1}));
  impl_ = {std::shared_ptr<const Impl>(), single->impl_.get()};
}

Mesh::Mesh(std::vector<MeshAxis> axes) {
  for (size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].name.empty()) axes[a].name = std::to_string(a);
  }
  const int world_size = checked_size(axes);
  std::vector<int> strides;
  int stride = world_size;
  for (const MeshAxis& axis : axes) strides.push_back(stride /= axis.size);
  *this = Mesh(std::move(axes), std::move(strides), world_size);
}

Mesh::Mesh(std::vector<MeshAxis> axes, std::vector<int> strides, int world_size) {
  Impl impl{
      .axes = std::move(axes), .strides = std::move(strides), .world_size = world_size, .hash = mix(0, world_size)};
  for (size_t a = 0; a < impl.axes.size(); ++a) {
    const MeshAxis& axis = impl.axes[a];
    impl.size *= axis.size;
    impl.timed = impl.timed || axis.bandwidth > 0;
    impl.hash = mix(mix(mix(impl.hash, axis.size), impl.strides[a]), hash_text(axis.name));
    impl.hash = mix(mix(impl.hash, std::bit_cast<uint64_t>(axis.latency)), std::bit_cast<uint64_t>(axis.bandwidth));
  }
  impl_ = std::make_shared<const Impl>(std::move(impl));
}

Mesh Mesh::of(const std::vector<int>& sizes) {
  std::vector<MeshAxis> axes(sizes.size());
  for (size_t a = 0; a < sizes.size(); ++a) axes[a].size = sizes[a];
  return Mesh(std::move(axes));
}

Mesh Mesh::sub_mesh(const std::vector<std::string>& names) const {
  if (names.empty()) reject("a sub-mesh needs at least one axis");
  std::vector<std::string> known;
  for (const MeshAxis& axis : axes()) known.push_back(axis.name);
  std::vector<MeshAxis> kept;
  std::vector<int> strides;
  int previous = -1;
  for (const std::string& name : names) {
    const auto axis = static_cast<int>(std::find(known.begin(), known.end(), name) - known.begin());
    if (axis == ndim()) reject("the mesh has no axis '{}'{}", name, did_you_mean(name, known));
    if (axis <= previous)
      reject("a sub-mesh names its axes once each and in the mesh's order; '{}' is out of place", name);
    previous = axis;
    kept.push_back(axes()[axis]);
    strides.push_back(stride(axis));
  }
  return {std::move(kept), std::move(strides), world_size()};
}

int Mesh::index_of(int rank) const {
  int index = 0;
  for (int axis = 0; axis < ndim(); ++axis) index = index * size(axis) + coordinate(rank, axis);
  return index;
}

int Mesh::member(int rank, int index) const {
  for (int axis = ndim(); axis-- > 0; index /= size(axis)) rank = peer(rank, axis, index % size(axis));
  return rank;
}

bool Mesh::operator==(const Mesh& other) const {
  const auto same_axis = [](const MeshAxis& a, const MeshAxis& b) {
    return a.size == b.size && a.name == b.name && a.latency == b.latency && a.bandwidth == b.bandwidth;
  };
  return impl_ == other.impl_ ||
         (hash() == other.hash() && world_size() == other.world_size() && impl_->strides == other.impl_->strides &&
          std::equal(axes().begin(), axes().end(), other.axes().begin(), same_axis));
}

std::string to_string(const Mesh& mesh) {
  std::string text;
  for (const MeshAxis& axis : mesh.axes()) text += (text.empty() ? "" : "x") + std::to_string(axis.size);
  return text;
}

}  // namespace shardsim
