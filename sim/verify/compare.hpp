#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "propagator/registry.hpp"
#include "sim/verify/assemble.hpp"

namespace shardsim {

struct WholeCall;

/// Elements that differ by more than rounding explains.
struct Difference {
  /// Of the first such element.
  Scalar got;
  Scalar want;
  double tolerance = 0;
  int64_t count = 0;
  /// Row-major positions of the first few thousand.
  std::vector<int64_t> positions;
};

/// Compares one output of a sharded call with `want`, that output of `call`. Integers must match exactly. For floats
/// the tolerance follows from dtype, magnitudes and the length of sums; before it accuses, it also measures how far the
/// op amplifies rounding of its inputs. `vague` is set if the two differ, and a zero would mostly have passed too.
std::optional<Difference> compare_result(const WholeCall& call, int output, const Assembled& got, const Tensor& want,
                                         bool* vague = nullptr);

/// The same for a registered op. `inputs` holds the assembled inputs by slot.
std::optional<Difference> compare_output(const Registry& registry, const Call& call,
                                         const std::vector<Assembled>& inputs, int output, const Assembled& got,
                                         const Tensor& want);

/// Compares a redistributed tensor with its source: exactly, unless pieces were combined over `ranks` ranks.
std::optional<Difference> compare_moved(const Assembled& got, const Assembled& want, int ranks);

/// The tol of `compare_within`; 0 for integers.
double stated_tolerance(DType dtype);

/// Compares within the fixed tolerance of `dtype` that `expect` uses: tol * (1 + |want|).
std::optional<Difference> compare_within(const Tensor& got, const Tensor& want, DType dtype);

/// A wrong result that shows the first differing element, and blames the ranks that hold any.
Failure wrong_elements(const TensorSpec& spec, const Difference& difference, const std::string& subject);

}  // namespace shardsim
