#pragma once

#include <memory>
#include <unordered_map>

#include "sim/runtime/dispatcher.hpp"
#include "sim/spmd/spmd.hpp"

namespace shardsim {

class LaunchJudge;
class LaunchReference;
namespace by_hand {
class Groups;
}

/// What stands behind a `Rank` and its tensors.
struct RankState : std::enable_shared_from_this<RankState> {
  RankState(Runtime& runtime, Cohort& cohort, uint64_t seed)
      : dispatcher(runtime, &cohort), rank(cohort.ranks().front()), seed(seed) {}

  /// Starts a call of an op, and gives the key from which it draws if it is random.
  uint64_t begin_call(Site site);
  Value invoke(std::string_view op, const Values& positional, const Keywords& keywords, Site site);
  DTensor adopt(const TensorSpec& spec, const Tensor& piece, Site site);
  /// The handle for a result; a tensor that was written keeps the one it has.
  DTensor wrap(const Value& result);

  /// Meets the other ranks of the spec's mesh, who must bring the same spec.
  void agree_on(const TensorSpec& spec, std::string_view action);
  /// Throws RunFailed unless ranks that are replicas under `placements` pass the same `piece`.
  void require_equal_replicas(const Tensor& piece, const Mesh& mesh, const Placements& placements);

  Dispatcher dispatcher;
  int rank;
  uint64_t seed;
  /// Random calls so far, by their place in the source.
  std::unordered_map<uint64_t, uint64_t> visits;
  std::unordered_map<int, std::weak_ptr<DTensor::Handle>> handles;
  /// Null unless values are judged.
  LaunchJudge* judge = nullptr;
  /// Shared by the ranks of a process.
  by_hand::Groups* groups = nullptr;
  LaunchReference* reference = nullptr;
};

}  // namespace shardsim
