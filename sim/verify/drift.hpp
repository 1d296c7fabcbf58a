#pragma once

#include "sim/verify/judge.hpp"
#include "sim/verify/rank_program.hpp"

namespace shardsim {

/// Runs the program wholly unsharded beside the ranks, and measures how far their results drift from it
/// as rounding adds up. Drift is reported, and fails nothing.
class DriftMeter {
 public:
  DriftMeter(const Scenario& scenario, const Registry& registry, uint64_t seed);

  /// Takes rank 0's report on a line that the judge has verified. `line` is null for the inputs.
  void follow(const Line* line, const LineReport& report, Judge& judge);

  /// The largest |got - want| / (1 + |want|) so far; infinite once the unsharded run has gone another way.
  double largest() const { return largest_; }

 private:
  const Scenario& scenario_;
  uint64_t seed_;
  PlainTracer tracer_;
  Interpreter interpreter_;
  double largest_ = 0;
};

}  // namespace shardsim
