#pragma once

#include <vector>

#include "collectives/transport.hpp"

namespace shardsim {

/// Runs `work` on every process. If it raises an `Error` on any, all raise it, so that none is left waiting.
void run_together(Transport& job, FunctionRef<void()> work);

/// Every process's message, on every process.
std::vector<Bytes> share_with_all(Transport& job, Bytes message);

}  // namespace shardsim
