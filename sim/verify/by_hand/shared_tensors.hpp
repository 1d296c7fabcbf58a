#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/runtime/dispatcher.hpp"
#include "sim/runtime/wire.hpp"
#include "sim/verify/by_hand/machine.hpp"
#include "sim/verify/line_report.hpp"

namespace shardsim::by_hand {

/// The distributed tensors of a program whose ranks go their own ways.
///
/// A distributed tensor has all its pieces from the start. So when the first rank comes to a call on such tensors, all
/// processes run it for all ranks, the judge verifies it, and the others find its outcome waiting. No rank has to meet
/// another for a call that moves nothing.
class SharedTensors {
 public:
  /// A call that a rank has come to.
  struct Request {
    /// Equal for ranks that make the same call on the same tensors.
    uint64_t key = 0;
    int rank = 0;
    /// Of its instruction.
    int position = 0;
    uint64_t random_key = 0;
    /// Tensors are named by their position in the next two lists.
    Values arguments = {};
    /// -1 for a tensor from factories, whose value is in `constants`.
    std::vector<int> refs = {};
    Tensors constants = {};
    /// Equal for calls that give the same results, wherever they stand.
    uint64_t lineage = 0;
  };
  struct Outcome {
    Request request;
    Item result = {};
    /// For each of the request's constants, the distributed tensor that stood for it.
    std::vector<HandlePtr> adopted = {};
    std::vector<std::shared_ptr<const Plan>> plans = {};
    /// Hosted ranks that have taken it.
    int takers = 0;
  };

  /// `judge` is given the report on each call, by all processes together. It throws if the call failed.
  SharedTensors(const LoadedProgram& loaded, Runtime& runtime, Cohort* cohort, int processes,
                std::function<void(LineReport)> judge);

  Dispatcher& dispatcher() { return dispatcher_; }
  /// On metadata: whether a call was refused for lack of values.
  bool needed_values() const { return needed_values_; }

  // All processes make these calls together.
  /// The scenario's inputs.
  std::vector<Item> add_inputs(const Scenario& scenario, uint64_t seed);
  /// What `from_local` makes of the hosted ranks' pieces.
  Item adopt(const TensorSpec& spec, const Tensors& pieces, const Line& line);
  /// Runs the calls that any process has asked for, and tells `served` of each. False if there were none.
  bool serve(FunctionRef<void(const Outcome&)> served);
  /// Brings all views up to date, outside the program's traffic.
  void refresh_views();

  /// Null until it has been asked for and served.
  const Outcome* find(uint64_t key) const;
  void ask(Request request);
  /// The outcome goes once all hosted ranks have taken it.
  void take(uint64_t key, int hosted_ranks);

  /// What this process has asked for and let go of. Every process reads every process's news, its own too.
  void write_news(WireWriter& wire);
  void read_news(WireReader& wire);

 private:
  HandlePtr handle_of(TensorRef ref, std::optional<uint64_t> lineage = {});
  void run(const Request& request, Outcome& outcome);
  /// Does `work` as a step of the line, and has it judged.
  void judged(int line, uint64_t random_key, FunctionRef<void()> work);

  const LoadedProgram& loaded_;
  const HandProgram& program_;
  Dispatcher dispatcher_;
  int processes_;
  bool needed_values_ = false;
  std::function<void(LineReport)> judge_;
  std::map<uint64_t, Request> own_requests_;
  std::map<uint64_t, Request> all_requests_;
  /// A tensor stays until no process holds it, since any may still ask for a call on it.
  std::vector<int> let_go_;
  struct Held {
    std::weak_ptr<Handle> handle;
    int absent_processes = 0;
  };
  std::map<int, Held> held_;
  std::unordered_map<uint64_t, Outcome> outcomes_;
};

}  // namespace shardsim::by_hand
