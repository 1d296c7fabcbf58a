#pragma once

namespace shardsim {

inline constexpr int kExitPassed = 0;
inline constexpr int kExitFailed = 1;
/// Bad usage, an unreadable file, an invalid record, or nothing to run.
inline constexpr int kExitBadInput = 2;

}  // namespace shardsim
