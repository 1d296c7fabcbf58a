#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sim/monitor/heartbeat.hpp"
#include "sim/runtime/observer.hpp"

namespace shardsim::monitor {

/// Remembers where the ranks that one thread runs are, and their last collectives, for the monitor's thread to read.
class Tracker final : public ProgressObserver {
 public:
  /// Starts on a program. `task` is any number that the same program has on all its processes.
  void begin(int64_t task, std::string_view name);
  void end();

  void reached(std::span<const int> ranks, Site site) override;
  void entered(std::span<const int> ranks, Site site, int64_t sequence, std::string_view tensor,
               const Plan& plan) override;

  /// Grows with every call above.
  uint64_t events() const;
  /// Ranks that are in the same place share an entry. The number and size of entries are bounded.
  std::vector<Position> positions() const;

 private:
  static constexpr size_t kHistory = 3;

  /// Kept as it comes, and put into words only when asked for.
  struct Collective {
    Site site;
    int64_t sequence = 0;
    std::string tensor;
    Mesh mesh;
    std::vector<PlanStep> steps;
  };
  struct Trail {
    IndexSet ranks;
    Site site;
    size_t collectives = 0;
    /// A ring.
    std::vector<Collective> history;
  };

  Trail& trail_of(std::span<const int> ranks, Site site);
  std::string describe(const Trail& trail) const;

  mutable std::mutex mutex_;
  uint64_t events_ = 0;
  std::optional<int64_t> task_;
  std::string name_;
  /// By the first rank of each cohort.
  std::map<int, Trail> trails_;
};

}  // namespace shardsim::monitor
