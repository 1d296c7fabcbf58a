#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "collectives/group_call.hpp"
#include "sim/verify/by_hand/machine.hpp"
#include "tensor/mesh.hpp"

namespace shardsim::by_hand {

/// Groups of which each rank is in at most one.
struct Partition {
  std::vector<Group> groups;
  /// Each rank's position in `groups`.
  std::unordered_map<int, int> group_of;
  /// `tp`, `dp, tp`
  std::string name;
};

/// Reads the `group` arguments of a program. Each group is made once, for all its members.
class Groups {
 public:
  explicit Groups(Mesh mesh) : mesh_(std::move(mesh)) {}

  /// A null argument or `None` means all ranks. Refuses an unknown axis, a rank twice, and one past the mesh.
  const Partition& partition(const Item* argument);
  /// The ranks that differ only along these axes, in row-major order.
  const Partition& along(const std::vector<int>& axes);
  const Group& world() { return partition(nullptr).groups[0]; }
  /// Refuses a rank that is in none of the groups.
  const Group& group_of(int rank, const Item* argument);

  int axis_named(const std::string& name) const;

 private:
  int axis_of(const Item& item) const;
  Partition listed(const List& lists) const;

  Mesh mesh_;
  std::map<std::vector<int>, Partition> by_axes_;
};

/// The argument for a parameter of the builtin at which the machine stands; null if it was left out.
const Item* builtin_argument(const Machine& machine, size_t parameter);
/// Its `group`, which is always the last.
const Item* group_argument(const Machine& machine);

/// The collective, send or receive at which the machine stands. `tensor` is its first argument, if it takes one.
GroupCall read_group_call(const Machine& machine, const Group& group, const Tensor& tensor);

}  // namespace shardsim::by_hand
