#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "sim/ranks/forked.hpp"
#include "sim/ranks/host.hpp"
#include "sim/runtime/switchboard.hpp"

namespace shardsim::ranks {

/// Calls and traffic by source line.
class Tally {
 public:
  struct Entry {
    /// Each member of a group of n adds 1/n.
    double calls = 0;
    int64_t traffic = 0;
  };

  /// It stays where it is.
  Entry& entry(const std::string& file, int line, const std::string& call) { return entries_[{file, line, call}]; }

  void write(WireWriter& out) const;
  /// Adds what another one wrote.
  void read(WireReader& in);
  std::vector<LineTraffic> lines() const;

 private:
  std::map<std::tuple<std::string, int, std::string>, Entry> entries_;
};

/// The ranks of one launch that this process hosts: it takes their calls to the switchboard, and the results back.
class HostedLaunch {
 public:
  /// Its ranks are the children of `processes` from `first_child` on.
  HostedLaunch(Transport& hosts, int size, ForkedRanks& processes, int first_child);

  const Hosting& hosting() const { return board_.hosting(); }
  const CallArbiter& arbiter() const { return board_.arbiter(); }
  int first_rank() const { return first_rank_; }
  int count() const { return static_cast<int>(ranks_.size()); }
  bool is_busy() const;
  const Tally& tally() const { return tally_; }
  const Place& last_place(int rank) const { return ranks_[static_cast<size_t>(rank - first_rank_)].place; }

  /// Returns whether the frame is for the referee.
  bool take(int rank, Frame& frame);
  /// Runs the calls that match. All hosts of the launch call it together.
  void run_calls();
  /// Lets the ranks go on whose calls have completed.
  void wake();
  void answer(int rank, std::string_view message, bool dismisses, std::vector<Attachment> attachments = {});
  void kill();

 private:
  struct Pending {
    Tally::Entry* entry = nullptr;
    double share = 0;
  };
  struct Rank {
    std::vector<Group> groups;
    std::map<int64_t, Pending> pending;
    std::vector<Link::Completion> completions;
    std::optional<int64_t> awaited;
    Place place;
  };

  void post(int rank, WireReader& in);
  void rest(int rank, std::string activity);
  void reply(int rank, std::string_view message, bool dismisses, std::vector<Attachment> attachments);
  Rank& state_of(int rank) { return ranks_[static_cast<size_t>(rank - first_rank_)]; }
  int child_of(int rank) const { return first_child_ + rank - first_rank_; }

  Switchboard board_;
  ForkedRanks& processes_;
  int first_child_;
  int first_rank_;
  std::vector<Rank> ranks_;
  Tally tally_;
};

}  // namespace shardsim::ranks
