#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "collectives/transport.hpp"
#include "sim/monitor/incident.hpp"
#include "sim/monitor/tracker.hpp"

namespace shardsim {

struct MonitorOptions {
  /// Seconds that a process may be silent, or neither get further nor compute.
  double timeout = 30;
  /// Whether SIGINT and SIGTERM print where everyone is before they end the job.
  bool catch_signals = true;
  /// Without it the monitor starts no thread, and never ends the job.
  bool watches = true;
};

/// Watches the processes of a job from a thread and sockets of its own. When one dies, stops or is
/// stuck, a survivor says which and where everyone was, and **all processes exit**, with a non-zero status.
///
///     Monitor monitor(job, {});
///     monitor::Tracker& tracker = monitor.add_tracker();
///     tracker.begin(0, "my program");
///     run(monitor.transport(), &tracker);  // The tracker is the runtime's ProgressObserver.
class Monitor {
 public:
  /// Hears the monitor, on its thread, on the two processes that may have to report.
  class Listener {
   public:
    virtual ~Listener() = default;

    /// What another process gave to `post_note`. It must not block.
    virtual void on_note(std::string_view note) = 0;
    /// Reports in the monitor's place. The process exits afterwards.
    virtual void on_incident(const monitor::Incident& incident) = 0;
  };

  /// Every process of the job constructs one. If they cannot connect, process 0 says so on standard
  /// error and the job runs unwatched.
  Monitor(Transport& job, const MonitorOptions& options);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// The job's transport. Use it in place of the other, or waiting counts as work.
  Transport& transport();
  /// One for each thread that runs ranks. It lives as long as the monitor.
  monitor::Tracker& add_tracker();

  /// Runs `work` with `listener` hearing the monitor.
  void with_listener(Listener& listener, FunctionRef<void()> work);
  /// Leaves a note with the listeners of the other processes, where it outlives this one. A note is
  /// dropped if it is too long or the job runs unwatched.
  void post_note(std::string note);
  /// Runs work that may rightly block for any time, such as writing to a pager.
  void excuse(FunctionRef<void()> work);
  /// Ends the job, for an error that the other processes cannot know of.
  [[noreturn]] void give_up(std::string_view error);

 private:
  class Watch;
  std::unique_ptr<Watch> watch_;
};

}  // namespace shardsim
