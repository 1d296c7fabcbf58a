#pragma once

#include <initializer_list>
#include <vector>

#include "propagator/tracer.hpp"

// What layer, batch and group norm share. Their kernels and expansions all compute in float64, so
// that a sharded run agrees with the unsharded one even where the mean dwarfs the deviations.

namespace shardsim::ops::nn {

/// The elements that are normalised together: `runs` stretches of `length`, `stride` apart.
struct Population {
  int64_t start = 0;
  int64_t length = 0;
  int64_t runs = 1;
  int64_t stride = 0;

  double count() const { return static_cast<double>(runs * length); }

  template <class Visit>
  void for_each(Visit visit) const {
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t first = start + run * stride;
      for (int64_t position = first; position < first + length; ++position) visit(position);
    }
  }
};

struct Moments {
  double mean = 0;
  /// Biased: divided by the count.
  double variance = 0;
};

Moments moments_of(const std::vector<double>& values, const Population& population);

/// The dtype of the `parameters` and of the saved statistics: the input's, or float32 beside a half
/// type. Refuses any other, and parameters that differ.
DType parameter_dtype(const Call& call, std::initializer_list<const char*> parameters);

/// An optional argument's values, or `count` times `fallback`.
std::vector<double> values_or(const Call& call, const char* argument, int64_t count, double fallback);

/// In float64. Whatever is pending is reduced first: once, and in the narrower dtype.
Traced precise(const Traced& tensor);
/// The mean over `dims`, which stay with size 1, with nothing pending.
Traced completed_mean(const Traced& tensor, const Shape& dims);
/// `tensor * weight + bias`, of which either may be `None`.
Traced scale_and_shift(Traced tensor, const Traced& weight, const Traced& bias);

}  // namespace shardsim::ops::nn
