#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "collectives/hosting.hpp"
#include "collectives/plan.hpp"
#include "collectives/transport.hpp"

namespace shardsim {

/// Runs collectives for all the ranks that one process hosts, at once.
///
/// `ranks` lists, in ascending order, the hosted ranks that take part: all hosted members of each
/// mesh copy involved. `pieces` and the result hold one tensor for each. Every process that hosts a
/// member makes the same call. A plan without traffic may run on any hosted ranks alone.
/// Results are bit-identical under every hosting; they may share storage with `pieces` and with each other.
class Communicator {
 public:
  Communicator(Transport& transport, Hosting hosting) : transport_(transport), hosting_(hosting) {}

  /// Refuses pieces of the wrong shape or dtype. Once all bytes have moved, it refuses values that a
  /// `_NormP` target cannot have, on the processes that hold them.
  Tensors redistribute(const Plan& plan, std::span<const int> ranks, Tensors pieces);

  /// Gives each rank the piece of the rank at position `root` on `axis`. Pieces are alike in shape.
  Tensors broadcast(const Mesh& mesh, int axis, int root, std::span<const int> ranks, Tensors pieces);

  /// Payload bytes that the hosted ranks have received from other ranks, counted as they arrive.
  int64_t bytes_received() const { return bytes_received_; }

  Transport& transport() const { return transport_; }
  const Hosting& hosting() const { return hosting_; }

 private:
  struct Scheduled;

  /// Recent steps keep their schedules, since programs repeat them.
  const Scheduled& schedule(const TensorSpec& source, const PlanStep& step, std::span<const int> ranks);

  Transport& transport_;
  Hosting hosting_;
  int64_t bytes_received_ = 0;
  /// The most recently used comes first.
  std::vector<std::shared_ptr<const Scheduled>> recent_;
};

}  // namespace shardsim
