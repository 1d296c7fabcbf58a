#pragma once

#include <span>
#include <vector>

#include "collectives/group_call.hpp"
#include "collectives/hosting.hpp"
#include "collectives/transport.hpp"

namespace shardsim {

/// One rank's part in calls that match.
struct Participant {
  int rank = 0;
  const GroupCall* call = nullptr;
  /// Where the rank is hosted: what it gives, and afterwards what it gets.
  Tensor tensor = {};
};

/// All members of a collective in their group's order, or a send and then its receive.
using Participants = std::vector<Participant>;

/// Runs checked calls that match, all in one exchange between the processes. Each process passes the same ones in the
/// same order, but may leave out those in which it hosts nobody. Reductions run from the first member to the last, so
/// results are bit-identical under every hosting. They may share storage with the inputs and with each other.
void run_group_calls(std::span<Participants> matches, Transport& transport, const Hosting& hosting);

/// The shape and dtype of what the member at `position` gets; undefined if it gets nothing.
Tensor result_meta(const GroupCall& call, int position);

}  // namespace shardsim
