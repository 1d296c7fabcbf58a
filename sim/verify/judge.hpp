#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "propagator/plain_tracer.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/verify/compare.hpp"
#include "sim/verify/line_report.hpp"

namespace shardsim {

/// Verifies every step of a run. It holds each live tensor's assembled value, runs the same kernel on
/// the assembled inputs, compares, and keeps what it assembled: so rounding upstream is no alarm, and
/// the first wrong line is the guilty one. It never asks the propagator, and tracks aliasing itself.
///
/// Each method takes all cohorts' reports, rank 0's first, and throws RunFailed at the first failure.
class Judge {
 public:
  Judge(const Registry& registry, uint64_t seed) : reference_(registry, PlainTracer::Mode::values), seed_(seed) {}

  /// `line` is null for the inputs and for the final showing.
  void verify(const Line* line, const std::vector<LineReport>& reports);

  /// The value of the tensor that rank 0 knows by `id`.
  Tensor value(int id) { return reference_.value(known_.at(id).ref); }

 private:
  struct Known {
    TensorRef ref;
    TensorSpec spec;
    Tensor magnitude = {};
    /// For a pending tensor, the value that the ranks last reduced it to.
    Tensor completed = {};
  };
  using Reports = std::vector<LineReport>;

  void verify_step(const Reports& reports, size_t index);
  void verify_move(const Step& step, const Tensors& pieces);
  void verify_op(const Step& step, std::vector<Tensors> pieces);
  void verify_composite(const Step& step);
  void verify_write(const Step& step, const std::vector<Tensors>& pieces);
  void verify_shown(const Step& step, const Tensors& pieces);
  [[noreturn]] void explain_stop(const Reports& reports, size_t verified_steps, bool branches);
  void verify_by_names(const Line& line, const Reports& reports);
  void verify_sighting(const Reports& reports, size_t index, const Value& wanted);

  Assembled assembled(int id);
  std::vector<Assembled> assembled(const std::vector<int>& ids);
  Tensors run_reference(const Call& call, const std::vector<Assembled>& inputs);
  void remember(int id, Known known);
  void forget(int id);
  void add_context(Failure& failure, const Step& step) const;

  PlainTracer reference_;
  uint64_t seed_;
  std::unordered_map<int, Known> known_;
};

}  // namespace shardsim
