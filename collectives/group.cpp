#include "collectives/group.hpp"

#include <algorithm>

#include "tensor/error.hpp"
#include "tensor/random.hpp"

namespace shardsim {

Group::Group(std::vector<int> ranks, std::string name) {
  if (ranks.empty()) refuse("a group needs at least one rank");
  Impl impl{std::move(ranks), std::move(name), {}};
  impl.hash = hash_text(impl.name);
  impl.positions.reserve(impl.ranks.size());
  for (const int rank : impl.ranks) {
    if (rank < 0) refuse("there is no rank {}", rank);
    impl.positions.emplace_back(rank, static_cast<int>(impl.positions.size()));
    impl.hash = mix(impl.hash, static_cast<uint64_t>(rank));
  }
  std::sort(impl.positions.begin(), impl.positions.end());
  const auto twice = std::adjacent_find(impl.positions.begin(), impl.positions.end(),
                                        [](const auto& a, const auto& b) { return a.first == b.first; });
  if (twice != impl.positions.end()) refuse("the group has rank {} twice", twice->first);
  impl_ = std::make_shared<const Impl>(std::move(impl));
}

int Group::position_of(int rank) const {
  if (!impl_) return -1;
  const auto found = std::lower_bound(impl_->positions.begin(), impl_->positions.end(), std::pair(rank, 0));
  return found != impl_->positions.end() && found->first == rank ? found->second : -1;
}

std::string to_string(const Group& group) {
  constexpr int kRanksShown = 8;
  std::string text = "[";
  for (int position = 0; position < group.size(); ++position) {
    if (position == kRanksShown / 2 && group.size() > kRanksShown)
      return fmt::format("{}, ..., {}]", text, group.ranks().back());
    text += fmt::format("{}{}", position > 0 ? ", " : "", group.rank(position));
  }
  return text + "]";
}

}  // namespace shardsim
