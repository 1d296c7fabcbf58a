#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/transport.hpp"
#include "propagator/registry.hpp"
#include "sim/runtime/failure.hpp"
#include "sim/runtime/observer.hpp"
#include "sim/runtime/unchecked.hpp"

namespace shardsim {

struct RankState;

/// The caller's place in its source file, as a default argument.
constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

/// One rank's handle to a distributed tensor. Copies refer to the same tensor. It is of use only on
/// the rank that made it, and until that rank's function returns.
class DTensor {
 public:
  /// Undefined: stands for `None`.
  DTensor() = default;

  bool defined() const { return handle_ != nullptr; }
  /// Global shape, dtype, mesh and placements.
  TensorSpec spec() const;
  /// This rank's piece. Do not write to it.
  Tensor local(Site site = here()) const;
  /// The whole tensor. All ranks of its mesh must ask.
  Tensor full(Site site = here()) const;
  /// A new tensor, never an alias. All ranks of its mesh must ask.
  DTensor redistribute(const Placements& placements, Site site = here()) const;
  /// Gives it the name that signatures and reports use. By default that is the place where it was made.
  const DTensor& named(std::string name) const;

  /// As an argument of `Rank::call`.
  operator Value() const;

 private:
  friend struct RankState;
  struct Handle;

  RankState& state() const;

  std::shared_ptr<Handle> handle_;
};

/// What a launched function gets: who it is, and the means to make tensors and call ops.
///
/// A call that cannot run throws Refusal on this rank. Ranks in one process take turns on small
/// stacks of their own, so call nothing here from a `catch` block or a destructor.
class Rank {
 public:
  explicit Rank(RankState& state) : state_(state) {}

  int index() const;
  /// The whole mesh. `Mesh::sub_mesh` gives a part of it; each copy of that part goes its own way.
  const Mesh& mesh() const;

  /// Keeps this rank's part of `whole`, which all ranks of `on` must pass alike. That is checked.
  DTensor distribute(const Tensor& whole, const Mesh& on, const Placements& placements, Site site = here());
  /// Makes a tensor of `shape` from each rank's piece; by default, of the shape that equal shards give.
  /// Ranks must agree on the metadata, pieces must fit it, and replicas must match. That is checked.
  DTensor from_local(const Tensor& piece, const Mesh& on, const Placements& placements,
                     const std::optional<Shape>& shape = {}, Site site = here());

  /// Calls an op as a program does: `rank.call("sum", {x, Shape{0}}, {{"keepdim", true}})`.
  /// The result is undefined for an op that returns nothing.
  DTensor call(std::string_view op, const Values& positional, const Keywords& keywords = {}, Site site = here());
  /// For an op with several results, or a list of them.
  std::vector<DTensor> call_many(std::string_view op, const Values& positional, const Keywords& keywords = {},
                                 Site site = here());
  /// For an op whose result is a number, such as `equal` or `_local_scalar_dense`.
  Scalar call_number(std::string_view op, const Values& positional, const Keywords& keywords = {}, Site site = here());

 private:
  RankState& state_;
};

struct LaunchOptions {
  /// By default, the built-in ops.
  const Registry* registry = nullptr;
  Planner planner = Planner::direct;
  /// Refuses any redistribution that the function does not spell out.
  bool strict = false;
  /// For random ops.
  uint64_t seed = 0;
  /// Runs a process's ranks in orders drawn from this seed.
  std::optional<uint64_t> schedule = {};
  ProgressObserver* observer = nullptr;
  /// Also holds the result of each call and redistribution to the same on whole tensors.
  bool judge_values = false;
};

/// The same on every process.
struct LaunchResult {
  /// Ranks that disagreed, a deadlock, the first exception that left a rank's function, or a wrong result.
  std::optional<Failure> failure;
  /// Payload bytes that ranks received from each other.
  int64_t traffic = 0;
  /// With `judge_values`, the calls that could not be judged.
  std::vector<Unchecked> unchecked = {};
};

/// The failure's kind and message, then a line for each detail; or that all went well.
std::string to_string(const LaunchResult& result);

/// Runs `function` once for each rank of `mesh`, spread over the processes of `job`, which all make this call.
LaunchResult launch(Transport& job, const Mesh& mesh, FunctionRef<void(Rank&)> function,
                    const LaunchOptions& options = {});

/// The same with every rank in this process.
LaunchResult launch(const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options = {});

}  // namespace shardsim
