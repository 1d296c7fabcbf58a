#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/ranks/frames.hpp"
#include "sim/ranks/store.hpp"

namespace shardsim::ranks {

/// A forked rank's line to its host, for one thread at a time. Once the host has gone, any call ends the process.
class Link {
 public:
  struct Completion {
    int64_t ticket = 0;
    /// Of a `recv`: the sender's position in the group.
    int source = 0;
    Tensor result;
  };
  /// How a call appears in reports.
  struct Label {
    /// Its entry in the list of collectives; empty to leave it out.
    std::string name = {};
    /// What the rank does, if the call's own description will not do.
    std::string activity = {};
    Place place = {};
  };

  Link(int socket, int launch, int rank) : socket_(socket), launch_(launch), rank_(rank) {}

  int socket() const { return socket_; }
  int launch() const { return launch_; }
  int rank() const { return rank_; }

  /// Gives the number by which `post` knows the group.
  int add_group(const std::vector<int>& ranks, const std::string& name);
  /// Copies `input` and returns the call's ticket at once. Refuses what `checked` does.
  int64_t post(int group, GroupCall call, const Tensor& input, const Label& label);
  /// Until the call has completed, which it must not have already.
  void wait(int64_t ticket, const Place& place);
  /// Lets the other ranks run until they wait.
  void poll();
  /// The calls that have completed since the last time. Every method that waits may add some.
  std::vector<Completion> take_completions();

  /// Whether the last wait was broken off, since it was for a rank that has stopped. This one should then stop too.
  bool is_dismissed() const { return dismissed_; }

  // The checks' own channel.
  void tell(std::string_view message, std::span<const std::string_view> attachments = {});
  Frame ask(std::string_view message, std::span<const std::string_view> attachments = {});

  Bytes store(const StoreRequest& request);

  /// Ends the process too.
  [[noreturn]] void end(const Ending& ending);

 private:
  void send(Frame::Type type, std::string_view body, std::span<const std::string_view> attachments = {}) const;
  Bytes request(Frame::Type type, std::string_view body);
  /// With only the answer as its body.
  Frame receive_reply();

  int socket_;
  int launch_;
  int rank_;
  std::vector<Group> groups_;
  int64_t tickets_ = 0;
  bool dismissed_ = false;
  std::vector<Completion> completions_;
};

/// What `Link` reads after it has waited.
Bytes encode_reply(std::string_view answer, bool dismisses, const std::vector<Link::Completion>& completions);

}  // namespace shardsim::ranks
