#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/runtime/dispatcher.hpp"
#include "sim/spmd/spmd.hpp"
#include "sim/verify/step_judge.hpp"

namespace shardsim {

/// Brings the calls of one process's ranks to the step judge. A call is judged once every rank of its mesh has made
/// it, so no rank waits for the judge. Pieces cross between processes only at the end.
class LaunchJudge {
 public:
  explicit LaunchJudge(const Registry& registry) : registry_(registry) {}

  /// Runs a call on a rank's dispatcher, and notes its tensors before and after.
  Value call(Dispatcher& dispatcher, Binding binding, uint64_t random_key);
  void moved(Dispatcher& dispatcher, TensorRef source, TensorRef result);

  /// All processes of `team` call this. On the first, `result` gets the earliest wrong call, and what was not judged.
  void finish(Transport& team, LaunchResult& result);

 private:
  /// One call or redistribution, as the ranks of one copy of a mesh make it.
  struct Case {
    /// None for a redistribution.
    std::optional<Call> call;
    /// The inputs, then the results as the step judge takes them. All but the pieces is one rank's.
    std::vector<Sharded> tensors;
    size_t inputs = 0;
    std::string subject;
    int line = 0;
    Mesh mesh;
    /// By position in the mesh, that rank's piece of each tensor.
    std::map<int, Tensors> pieces = {};
    /// The mesh's first rank, and how many cases it had before this one; -1 until that rank brings it.
    int first_rank = 0;
    int64_t turn = -1;
  };

  void post(Dispatcher& dispatcher, Case own);
  void judge(Case& complete);
  void exchange(Transport& team);

  const Registry& registry_;
  std::unordered_map<uint64_t, Case> open_;
  std::unordered_map<uint64_t, uint64_t> visits_;
  std::unordered_map<int, int64_t> turns_;
  /// The earliest failure, with its turn and first rank.
  std::optional<Failure> failure_;
  std::pair<int64_t, int> failure_order_;
  /// Reasons, by subject.
  std::map<std::string, std::string> unchecked_;
};

}  // namespace shardsim
