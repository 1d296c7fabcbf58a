#pragma once

#include <functional>
#include <vector>

#include "propagator/registry.hpp"
#include "sim/verify/assemble.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim {

struct WholeCall;

/// Measures how far rounding moves each element of one output, for any op: it runs the call in
/// float64 on inputs nudged at random, and scales the response to the size of real rounding errors.
/// A jump, as in `floor`, does not shrink with the nudge and so counts for nothing.
class Sensitivity {
 public:
  /// Pending inputs are uncertain by the rounding of their magnitude, and all by `relative_error`.
  /// `want` is the output in the call's own dtype.
  Sensitivity(const WholeCall& call, int output, const Tensor& want, double relative_error);
  Sensitivity(const Registry& registry, const Call& call, const std::vector<Assembled>& inputs, int output,
              const Tensor& want, double relative_error);

  /// Tries one more nudge. False if there is nothing to measure.
  bool probe();
  /// The largest response so far.
  double at(int64_t position) const { return responses_.empty() ? 0 : responses_[position]; }

 private:
  void measure_noise_of_pieces();
  void measure_noise_of_steps();
  Tensors at_size_of_pieces(int step) const;
  /// How far each element may move when all of `inputs` are rounded once.
  std::vector<double> effect_of_rounding(const Tensors& inputs) const;
  // Each gives nothing if the op refuses.
  std::vector<double> run_nudged(double scale) const;
  std::vector<double> run(const Tensors& inputs, bool in_float64) const;
  std::vector<double> output_of(FunctionRef<Tensors()> compute) const;

  std::function<Tensors(const Tensors&, bool)> run_;
  std::function<Tensors(const Tensors&, double, uint64_t)> run_with_nudged_steps_;
  /// The coarsest of the inputs and the output.
  double rounding_;
  std::vector<Assembled> inputs_;
  Tensors wide_inputs_;
  int output_;
  /// For each slot, each element's uncertainty; empty where there is none.
  std::vector<std::vector<double>> uncertainties_;
  double largest_relative_error_ = 0;
  /// What rounding inside the kernel may excuse without a second look; zero if nothing is pending.
  double noise_limit_ = 0;
  std::vector<double> exact_;
  std::vector<double> responses_;
  uint64_t probes_ = 0;
};

}  // namespace shardsim
