#pragma once

#include <memory>

#include "collectives/transport.hpp"
#include "sim/monitor/network.hpp"

namespace shardsim::monitor {

/// The first and the last process hear from all others. The last reports if the first is the one that failed.
constexpr bool is_watcher(int process, int processes) { return process == 0 || process == processes - 1; }

/// Starts a network on every process of the job, and links each to the watchers. If that fails
/// anywhere, all throw an Error that says why.
std::unique_ptr<Network> join_network(Transport& job, Network::Handler& handler, bool catch_signals);

}  // namespace shardsim::monitor
