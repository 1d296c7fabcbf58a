#pragma once

#include <string>
#include <vector>

namespace shardsim::monitor {

/// The same for processes that share their cores.
std::string machine_identity();

/// The same for processes that share a loopback interface.
std::string network_identity();

/// The IPv4 addresses under which other hosts may reach this one.
std::vector<std::string> outside_addresses();

}  // namespace shardsim::monitor
