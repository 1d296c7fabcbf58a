#include "sim/spmd/job.hpp"

#include "sim/suite/job_setup.hpp"

namespace shardsim {

Job::Job(const MonitorOptions& options)
    : transport_(job_transport()), monitor_(*transport_, options), tracker_(monitor_.add_tracker()) {
  prepare_job(monitor_.transport());
}

LaunchResult Job::launch(const Mesh& mesh, FunctionRef<void(Rank&)> function, LaunchOptions options, Site site) {
  tracker_.begin(launches_++, fmt::format("the launch at {}:{}", site.file, site.line));
  options.observer = &tracker_;
  LaunchResult result = shardsim::launch(monitor_.transport(), mesh, function, options);
  tracker_.end();
  return result;
}

}  // namespace shardsim
