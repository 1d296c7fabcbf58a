#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/transport.hpp"
#include "sim/ranks/link.hpp"
#include "sim/runtime/failure.hpp"

namespace shardsim::ranks {

/// The launch that is verified. Those after it are references, which it is compared with.
inline constexpr int kSubject = 0;

/// Why a launch could not go on.
struct Fault {
  /// A `divergence`, `crash` or `hang`; `refused` for what cannot be simulated.
  Failure failure;
  Place place = {};
  /// Of the first rank to blame.
  std::string traceback = {};
};

/// What the ranks run.
class Script {
 public:
  virtual ~Script() = default;

  /// As the system call.
  virtual pid_t fork() = 0;
  /// In the child. It ends with `link.end`.
  virtual void run(Link& link) = 0;
  /// Called on every host after each round. It may throw, to end the run at an interrupt.
  virtual void between_rounds() {}
};

/// The other end of the checks' channel, on process 0.
class Checks {
 public:
  struct Answer {
    int launch = kSubject;
    int rank = 0;
    Bytes message = {};
    /// The host's own answer, in place of the one awaited: see `Link::is_dismissed`.
    bool dismisses = false;
    /// Only for a reference, whose ranks are on process 0.
    std::vector<Attachment> attachments = {};
  };

  virtual ~Checks() = default;

  /// A `tell` or an `ask`.
  virtual void hear(int launch, int rank, Frame message) = 0;
  /// The rank has ended without fault, or is one of a reference that has been given up.
  virtual void ended(int launch, int rank) = 0;
  virtual void reference_failed(int launch, const Fault& fault) = 0;
  /// After each round. If `stalled`, no rank can move until one is answered, and at least one must be.
  virtual std::vector<Answer> answers(bool stalled) = 0;
  /// Whether the references should run on although the subject has a fault, since an earlier one may yet be found.
  virtual bool awaits_reference() { return false; }
  /// Whether the launches should be ended.
  virtual bool failed() = 0;
};

struct HostOptions {
  /// The ranks of each launch.
  std::vector<int> sizes = {1};
  /// Seconds for which all running ranks of a host may be silent.
  double timeout = 120;
  /// A folder of this process to remove at the end, however that comes.
  std::string scratch = {};
};

/// The calls of one kind that one source line made.
struct LineTraffic {
  std::string call;
  std::string file;
  int line = 0;
  /// A collective counts once for its whole group.
  int64_t count = 0;
  int64_t traffic = 0;
};

/// What became of the subject.
struct Hosted {
  std::optional<Fault> fault;
  /// In the order of files and lines.
  std::vector<LineTraffic> lines;
  int64_t collectives = 0;
};

/// Runs the launches, each rank in a forked process. The subject's ranks are spread over the processes of `job`, which
/// all make this call. Process 0 also hosts the references, and alone uses `checks` and gets the result.
Hosted host_ranks(Transport& job, const HostOptions& options, Script& script, Checks& checks);

}  // namespace shardsim::ranks
