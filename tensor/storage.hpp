#pragma once

#include <cstdint>
#include <memory>

namespace shardsim {

/// Uninitialised memory for a tensor, never null. Throws LimitExceeded where the system has none.
std::shared_ptr<void> allocate_storage(int64_t bytes);

}  // namespace shardsim
