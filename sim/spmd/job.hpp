#pragma once

#include <memory>

#include "sim/monitor/monitor.hpp"
#include "sim/spmd/spmd.hpp"

namespace shardsim {

/// A program's processes, whether `mpirun` started them or it runs alone. Make one, at the start of `main`.
///
/// Its monitor ends all processes, naming the culprit, when one dies, stops or is stuck for `options.timeout`.
class Job {
 public:
  explicit Job(const MonitorOptions& options = {});

  /// Whether this is the one process that should print.
  bool is_first() const { return transport_->process() == 0; }

  /// Runs `function` once for each rank of `mesh`. All processes make this call.
  LaunchResult launch(const Mesh& mesh, FunctionRef<void(Rank&)> function, LaunchOptions options = {},
                      Site site = here());

 private:
  std::unique_ptr<Transport> transport_;
  Monitor monitor_;
  monitor::Tracker& tracker_;
  int64_t launches_ = 0;
};

}  // namespace shardsim
