#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "propagator/value.hpp"
#include "tensor/random.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

/// The values that a tensor may take. The checker chooses them, adversarially.
struct Domain {
  struct Range {
    double low = 0;
    /// Excluded.
    double high = 0;
  };
  /// By default, any finite value of the dtype.
  std::optional<Range> range = {};
  /// Exactly these values, where defined.
  Tensor values = {};

  static Domain between(double low, double high) { return {.range = Range{low, high}}; }
  static Domain exactly(Tensor values) { return {.values = std::move(values)}; }
};

struct SampledTensor {
  Tensor meta;
  Domain domain;
};

/// Arguments as a program would pass them. Tensors are refs from `Sampler::tensor`.
struct SampledArguments {
  Values positional;
  Keywords keywords = {};
};

/// Draws varied small calls of one op, for `check`, `discover` and `fuzz`. A drawn call that the op
/// refuses is passed over, so a generator need only be valid most of the time.
class Sampler : public Random {
 public:
  using Random::Random;

  /// Declares a tensor argument.
  Value tensor(Shape shape, DType dtype, Domain domain = {});
  /// An int64 tensor of indices below `bound`.
  Value indices(Shape shape, int64_t bound);

  /// A size from 1 to 7: even, uneven, or smaller than the mesh.
  int64_t size();
  /// A shape of such sizes, with at most a few hundred elements.
  Shape shape(int min_dims, int max_dims);
  /// A shape that broadcasts to `shape`; often `shape` itself.
  Shape broadcastable(const Shape& shape);
  /// A dim of a tensor with `ndim` dims, sometimes negative.
  int64_t dim(size_t ndim);
  /// Some distinct dims, at least one if there is one.
  Shape dims(size_t ndim);
  /// Mostly float32 and float64, now and then a half type.
  DType floating();
  DType integral();
  /// A floating or an integer dtype.
  DType numeric();
  /// bool too.
  DType any_dtype();
  /// A small number that suits `dtype`: negative, zero, one or a fraction.
  Scalar number(DType dtype = DType::float32);

  const std::vector<SampledTensor>& tensors() const { return tensors_; }

 private:
  std::vector<SampledTensor> tensors_;
};

}  // namespace shardsim
