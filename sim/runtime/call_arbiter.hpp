#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collectives/group_call.hpp"
#include "sim/runtime/failure.hpp"

namespace shardsim {

/// Where a call comes from. It serves reports alone: matching never looks at it. Ranks may share one.
struct CallOrigin {
  /// Empty in a scenario.
  std::string file = {};
  int line = 0;
  /// What the rank does, where the call's own description will not do: `has finished its program`.
  /// It is shown as it is, so it names its place itself.
  std::string activity = {};
};

struct Post {
  int rank = 0;
  /// Names the call among those of its rank.
  int64_t ticket = 0;
  GroupCall call = {};
  std::shared_ptr<const CallOrigin> origin = {};
};

/// All members' posts in their group's order, or a send and then its receive.
using Match = std::vector<Post>;

struct Divergence {
  /// A `divergence`, with the timeline of the ranks involved.
  Failure failure;
  /// The earliest of the calls involved, which gives the failure its line.
  CallOrigin origin;
  /// The call of the first rank to blame, or if that made none, of a rank that waits for it.
  CallOrigin culprit;
};

/// Matches ranks' calls on any groups: collectives by their order within the group, sends and receives by their order
/// between two members under one tag. A rank may have any number outstanding. What matches, and what is diagnosed at
/// a standstill, does not depend on how the ranks' posts interleave.
class CallArbiter {
 public:
  explicit CallArbiter(int world_size);
  ~CallArbiter();

  /// The call has been `checked`.
  void post(Post post);
  /// The rank does nothing until this call of its own is matched. No effect if it has been.
  void wait(int rank, int64_t ticket);
  /// The rank does nothing until `resume`.
  void rest(int rank, std::shared_ptr<const CallOrigin> why);
  void resume(int rank);

  /// The matches since the last time. A receive from any source is matched only when no rank can go on otherwise,
  /// with the first member that sends.
  std::vector<Match> take_matches();

  /// Whether every rank waits or rests.
  bool at_standstill() const;
  /// Whether calls that should match differ. They never complete, so a standstill follows.
  bool has_mismatch() const;
  /// At a standstill or after a mismatch: the ranks that disagree, a call that a resting rank will never join, or the
  /// cycle of a deadlock. Nothing if no call is outstanding.
  std::optional<Divergence> diagnose() const;
  /// What a rank waits in, or why it rests: `enters all_reduce(sum) of ... at line 3`. Empty if it runs.
  std::string activity(int rank) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardsim
