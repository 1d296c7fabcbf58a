#pragma once

#include <array>
#include <functional>
#include <type_traits>

#include "propagator/tracer.hpp"

namespace shardsim::ops::nn {

// Argument checks. Each passes over an argument that is `None`.
void require_floating(const Call& call, const char* argument);
void require_dtype(const Call& call, const char* argument, DType dtype);
void require_shape(const Call& call, const char* argument, const Shape& shape);
/// A list with one entry for each of `count` dims, all at least `lowest`. One entry stands for all.
Shape per_dim(const Call& call, const char* argument, size_t count, int64_t lowest);
/// Which of three gradients are wanted.
std::array<bool, 3> output_mask(const Call& call);
/// The three gradients, with `None` for those that are not wanted.
Tensors only_wanted(const Call& call, Tensors gradients);

/// The product of the sizes from `first` up to, but without, `last`.
int64_t size_between(const Shape& shape, int first, int last);
/// The dims from `first` up to, but without, `last`.
Shape dims_between(int first, int last);

/// Integers wrap instead of overflowing.
template <class T>
T wrapping_add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return a + b;
}

/// A meta result that is channels-last if one of the `inputs` is, and else contiguous.
Tensor image_like(const Shape& shape, DType dtype, const Tensors& inputs);

inline constexpr Placement kReplicate = Placement::replicate();
inline constexpr Placement kPendingSum = Placement::partial(Reduction::sum);
/// The reductions that pass through a linear op.
inline constexpr Placement kPendingLinear[] = {kPendingSum, Placement::partial(Reduction::avg)};

/// `R` in place of whatever is pending.
Placements only_shards(Placements placements);
/// For an argument whose values the op never reads: repeats the rules so far, and all-`R`, with that
/// argument pending as it is now, so that nothing is reduced in vain.
void leave_pending(RuleSet& rules, const char* argument);
/// Whether the mesh axes that cut `dim` leave every rank the same number of whole groups.
bool cuts_whole_groups(const Mesh& mesh, const Placements& placements, int dim, int64_t groups);
/// A local step that runs `kernel` without the op's checks, which refuse the empty pieces of uneven shards.
std::function<Tensors(const LocalCall&)> unchecked(Kernel kernel);

/// In float32 if it is of a half type. `None` stays `None`.
Traced widened(const Traced& tensor);
/// The reverse, for a result. Unlike a cast it leaves a sum pending, as a kernel in a half type would.
Traced narrowed(const Traced& tensor, DType dtype);
/// The same value with nothing pending, for a small tensor that several calls will read.
Traced completed(const Traced& tensor);
/// The sum over `dims`, which stay with size 1.
Traced sum_keeping(const Traced& tensor, const Shape& dims);

/// A sampled tensor, or now and then `None`.
Value sample_optional(Sampler& sampler, const Shape& shape, DType dtype, Domain domain = {});
/// Three flags, of which the first is set unless another is.
Value sample_output_mask(Sampler& sampler, bool second_allowed = true, bool third_allowed = true);

}  // namespace shardsim::ops::nn
