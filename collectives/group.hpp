#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace shardsim {

/// Ranks that communicate with each other, in the order in which they count. Cheap to copy.
class Group {
 public:
  /// No ranks.
  Group() = default;
  /// Groups of the same ranks are distinct if their names are. Refuses no rank, a negative one, and one twice.
  explicit Group(std::vector<int> ranks, std::string name = {});

  const std::vector<int>& ranks() const { return impl_->ranks; }
  const std::string& name() const { return impl_->name; }
  int size() const { return impl_ ? static_cast<int>(impl_->ranks.size()) : 0; }
  int rank(int position) const { return impl_->ranks[static_cast<size_t>(position)]; }
  /// -1 for a rank outside the group.
  int position_of(int rank) const;
  /// Of the ranks and the name; the same in every process.
  uint64_t hash() const { return impl_ ? impl_->hash : 0; }

 private:
  struct Impl {
    std::vector<int> ranks;
    std::string name;
    /// Each rank with its position, in ascending order.
    std::vector<std::pair<int, int>> positions;
    uint64_t hash = 0;
  };

  std::shared_ptr<const Impl> impl_;
};

/// `[0, 2, 4, 6]`, cut short if it is long.
std::string to_string(const Group& group);

}  // namespace shardsim
