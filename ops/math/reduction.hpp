#pragma once

#include <bitset>
#include <optional>
#include <type_traits>

#include "propagator/registry.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::math {

/// The dims of `self` that a call reduces, read from its `dim` and `keepdim`.
class ReducedDims {
 public:
  /// What `dim=[]` reduces. No `dim`, or `None`, always means all.
  enum class EmptyList : bool { all, nothing };

  /// Refuses dims that are out of range or repeated.
  explicit ReducedDims(const Call& call, EmptyList empty_list = EmptyList::all);

  bool contains(int dim) const { return reduced_[static_cast<size_t>(dim)]; }
  /// In ascending order.
  Shape list() const;
  /// Where a dim that is not reduced stands in the result.
  int result_dim(int dim) const;
  const Shape& result_shape() const { return result_shape_; }
  /// How many elements go into each result element.
  int64_t length() const { return length_; }

  Tensors meta(DType dtype) const { return {Tensor::meta(result_shape_, dtype)}; }
  /// Refuses a reduction over no elements; for those that have no identity.
  void require_elements() const;
  /// `input` in its compute dtype, with the elements that go into each result element next to each other.
  Tensor rows(const Tensor& input) const;

  /// Adds a rule for each dim that is not reduced, which keeps its shards.
  void keep_shards(RuleSet& r) const;
  /// Adds a rule for each reduced dim, whose shards leave `pending` results. `condition` is applied to each.
  void reduce_shards(RuleSet& r, const Placement& pending, RuleSet& (RuleSet::*condition)() = nullptr) const;

 private:
  int ndim_;
  bool keepdim_;
  std::bitset<kMaxDims> reduced_;
  Shape result_shape_;
  int64_t length_ = 1;
};

/// The result of `reduce(const T* row, length)` for each row: double for floats, else int64.
template <class T, class Reduce>
Tensor reduce_rows_of(const Tensor& input, const ReducedDims& dims, const Reduce& reduce) {
  using Result = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  const Tensor rows = dims.rows(input);
  Tensor out = Tensor::empty(dims.result_shape(), std::is_integral_v<T> ? DType::int64 : DType::float64);
  for (int64_t i = 0; i < out.numel(); ++i) {
    const T* row = rows.data<T>() + i * dims.length();
    out.data<Result>()[i] = static_cast<Result>(reduce(row, dims.length()));
  }
  return out;
}

/// The same for any dtype, and for floats alone.
template <class Reduce>
Tensor reduce_rows(const Tensor& input, const ReducedDims& dims, const Reduce& reduce) {
  return with_compute_type(input.dtype(), [&]<class T>(T /*zero*/) { return reduce_rows_of<T>(input, dims, reduce); });
}
template <class Reduce>
Tensor reduce_float_rows(const Tensor& input, const ReducedDims& dims, const Reduce& reduce) {
  if (input.dtype() == DType::float64) return reduce_rows_of<double>(input, dims, reduce);
  return reduce_rows_of<float>(input, dims, reduce);
}

/// The call's `dtype` if it has one; else that of `self`, with integers and bool widened to int64.
DType accumulated_dtype(const Call& call);

/// How an overload names its dims.
enum class DimForm : uint8_t { none, one, list };

/// A sample with `self`, and `dim` and `keepdim` as keywords.
SampledArguments sample_reduction(Sampler& s, DimForm form, DType dtype);

/// An overload of a reduction: its schema without `aten::`, and the form of its `dim`.
struct Overload {
  const char* schema;
  DimForm form;
};

/// All that the overloads of one reduction share.
struct Reducer {
  Kernel shapes;
  Kernel kernel;
  std::function<void(RuleSet&)> rules;
  /// Draws the dtype of `self` for samples.
  DType (Sampler::*dtypes)() = &Sampler::any_dtype;
  /// Adds further keywords to a sample.
  void (*keywords)(Sampler&, Keywords&) = nullptr;
  std::function<Tensors(const LocalCall&)> local_step = {};
  Decomposition expansion = {};
  /// False where the op picks an element, and so rounds nothing.
  bool accumulates = true;
  /// Says what else is true of each overload.
  void (*options)(OpBuilder&) = nullptr;
};

void define_reduction(Registry& registry, const std::vector<Overload>& overloads, const Reducer& reducer);

/// Now and then, adds a `dtype` to a sample.
void sample_dtype_keyword(Sampler& s, Keywords& keywords);

}  // namespace shardsim::ops::math
