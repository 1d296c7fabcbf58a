#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sim/ranks/host.hpp"
#include "sim/ranks/store.hpp"
#include "sim/runtime/call_arbiter.hpp"

namespace shardsim::ranks {

/// On process 0: serves all that ranks ask for besides calls, and says when a launch is over, and why.
class Referee {
 public:
  /// A launch at the end of a round.
  struct Standing {
    const CallArbiter* arbiter = nullptr;
    /// Some rank has not yet come to wait in this round.
    bool busy = false;
  };

  /// `sizes` has the number of ranks of each launch.
  Referee(const std::vector<int>& sizes, Checks& checks);

  /// A `tell`, `poll`, `ask`, `store` or `end`.
  void hear(int launch, int rank, Frame frame);
  /// The replies that end this round. `standings` has one entry for each launch.
  std::vector<Checks::Answer> decide(const std::vector<Standing>& standings);

  bool is_over(int launch) const { return launches_[static_cast<size_t>(launch)].over; }
  /// Whether the launch has a fault, and its ranks are only given the time to come to rest.
  bool is_settling(int launch) const { return launches_[static_cast<size_t>(launch)].settling_rounds > 0; }
  bool is_done() const;
  const std::optional<Fault>& subject_fault() const { return launches_[kSubject].fault; }

 private:
  struct Launch {
    int size = 0;
    Store store = {};
    std::map<int, StoreRequest> waiting_for_keys = {};
    std::map<int, Ending> endings = {};
    int askers = 0;
    bool has_faulty_ending = false;
    bool has_stopped_rank = false;
    int settling_rounds = 0;
    bool over = false;
    std::optional<Fault> fault = {};
  };

  void serve_keys(int launch);
  void take_answers(bool stalled);
  bool has_reply_for(int launch) const;
  void dismiss(int launch);
  void close(int launch, const CallArbiter& arbiter);
  static Fault fault_of_ending(const Launch& launch, int first, const CallArbiter& arbiter);
  static std::optional<Fault> fault_of(const Launch& launch, const CallArbiter& arbiter);

  std::vector<Launch> launches_;
  Checks& checks_;
  std::vector<Checks::Answer> replies_;
  bool checks_failed_ = false;
};

}  // namespace shardsim::ranks
