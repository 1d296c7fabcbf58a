#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "collectives/group_call.hpp"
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

/// An argument of `Rank::call_local`: a local tensor, a list of them, or whatever else makes a `Value`.
struct LocalArgument {
  LocalArgument(Tensor tensor) : tensors{std::move(tensor)} {}
  LocalArgument(Tensors list) : tensors(std::move(list)), is_list(true) {}
  template <class T>
  requires std::is_convertible_v<const T&, Value> LocalArgument(const T& other) : value(other) {}

  Value value;
  Tensors tensors;
  bool is_list = false;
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

  // Communicating by hand, as in docs/by-hand.md. The default group is all ranks; positions count within the group.

  /// This rank's group along these axes, row-major in the order named. `Group({3, 0})` makes any other.
  Group group(const std::vector<std::string>& axes = {}) const;
  int coordinate(const std::string& axis) const;

  /// The plain kernel on local tensors. It changes none: an op that writes gives the new value, and a number is 0-d.
  Tensor call_local(std::string_view op, const std::vector<LocalArgument>& positional, const Keywords& keywords = {},
                    Site site = here());
  Tensors call_local_many(std::string_view op, const std::vector<LocalArgument>& positional,
                          const Keywords& keywords = {}, Site site = here());

  Tensor all_reduce(const Tensor& tensor, ReduceOp op, const Group& group = {}, Site site = here());
  Tensor all_gather(const Tensor& tensor, int64_t dim, const Group& group = {}, Site site = here());
  Tensor reduce_scatter(const Tensor& tensor, ReduceOp op, int64_t dim, const Group& group = {}, Site site = here());
  Tensor all_to_all(const Tensor& tensor, int64_t split_dim, int64_t concat_dim, const Group& group = {},
                    Site site = here());
  Tensor broadcast(const Tensor& tensor, int root, const Group& group = {}, Site site = here());
  Tensor shift(const Tensor& tensor, int offset, const Group& group = {}, Site site = here());
  /// Waits for its `recv`.
  void send(const Tensor& tensor, int to, const Group& group = {}, Site site = here());
  Tensor recv(const Shape& shape, DType dtype, int source, const Group& group = {}, Site site = here());
  void barrier(const Group& group = {}, Site site = here());

  /// Hands in a tensor, to be held to `LaunchOptions::reference` of that name when all ranks have finished. Local
  /// tensors may be the reference under any placements. It waits for nobody, and a rank's last one counts.
  void compare(const std::string& name, const Tensor& local, Site site = here());
  void compare(const std::string& name, const DTensor& tensor, Site site = here());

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
  /// Whole tensors for `Rank::compare`, by name. All processes must give the same.
  std::map<std::string, Tensor> reference = {};
};

/// The same on every process.
struct LaunchResult {
  /// Ranks that disagreed, a deadlock, the first exception that left a rank's function, or a wrong result.
  std::optional<Failure> failure;
  /// Payload bytes that ranks received from each other.
  int64_t traffic = 0;
  /// The calls that `judge_values` could not judge, and the names of the reference that were not compared.
  std::vector<Unchecked> unchecked = {};
  /// The names that were found to be the reference's value, and under which placements.
  std::vector<std::pair<std::string, Placements>> layouts = {};
};

/// The failure's kind and message, then a line for each detail; or that all went well.
std::string to_string(const LaunchResult& result);

/// Runs `function` once for each rank of `mesh`, spread over the processes of `job`, which all make this call.
LaunchResult launch(Transport& job, const Mesh& mesh, FunctionRef<void(Rank&)> function,
                    const LaunchOptions& options = {});

/// The same with every rank in this process.
LaunchResult launch(const Mesh& mesh, FunctionRef<void(Rank&)> function, const LaunchOptions& options = {});

}  // namespace shardsim
