#include "sim/verify/memory_guard.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "sim/verify/rank_program.hpp"

namespace shardsim {
namespace {

constexpr int64_t kSmallRun = int64_t{64} << 20;

std::string format_bytes(int64_t bytes) {
  const auto mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1      ? fmt::format("{} bytes", bytes)
         : mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes)
                            : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

}  // namespace

MemoryGuard::MemoryGuard(const Scenario& scenario, const Runtime& runtime, int64_t limit)
    : scenario_(scenario), runtime_(runtime), limit_(limit) {
  rlimit address_space{};
  is_system_limit_ = getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur < static_cast<rlim_t>(limit);
  if (is_system_limit_) limit_ = static_cast<int64_t>(address_space.rlim_cur);
}

void MemoryGuard::require_within_limit(int64_t live_bytes) const {
  if (live_bytes <= limit_) return;
  throw LimitExceeded(fmt::format(
      "its tensors would take at least {}, past the memory limit of {}; {}", format_bytes(live_bytes),
      format_bytes(limit_), is_system_limit_ ? "that is this process's `ulimit -v`" : "--memory-limit raises it"));
}

void MemoryGuard::grant(int64_t live_bytes) {
  require_within_limit(live_bytes);
  if (live_bytes > kSmallRun) look_ahead();
}

void MemoryGuard::look_ahead() {
  // Ranks that go their own ways have no one trace. Each of their tensors is still checked before it is allocated.
  if (std::exchange(looked_ahead_, true) || scenario_.by_hand) return;
  // The system also counts what a kernel holds while it works: about one more copy of the largest tensor so far,
  // which is half of what that tensor added, since the judge has a copy too.
  int64_t before = 0;
  int64_t working_copy = 0;
  const auto check = [&](int64_t bytes) {
    if (is_system_limit_) working_copy = std::max(working_copy, (bytes - std::exchange(before, bytes)) / 2);
    require_within_limit(bytes + working_copy);
  };
  Runtime on_metadata{.propagator = runtime_.propagator,
                      .mesh = runtime_.mesh,
                      .replicas_share_memory = runtime_.replicas_share_memory,
                      .check_memory = check};
  RankProgram program(scenario_, 0, on_metadata, nullptr);
  program.make_inputs();
  // Past a line that is refused or reads values, each tensor is still checked before it is allocated.
  for (size_t index = 0; index < scenario_.program.size(); ++index) {
    if (program.run_line(index).cause) return;
  }
}

}  // namespace shardsim
