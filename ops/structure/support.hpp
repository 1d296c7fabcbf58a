#pragma once

#include <vector>

#include "propagator/op.hpp"

namespace shardsim::ops::structure {

inline constexpr Placement kReplicated = Placement::replicate();
inline constexpr Placement kPendingSum = Placement::partial();

/// Says which dim of the results each dim of `arg` becomes; a negative entry is a dim that must be whole.
/// Shards follow their dims, and the other arguments are `R`.
void shards_follow(RuleSet& rules, Arg arg, const Shape& result_dims);
/// The same where dims keep their numbers, and only those in `whole_dims` must be whole.
void shards_stay(RuleSet& rules, Arg arg, const Shape& whole_dims = {});
/// The rules of an op that neither reorders nor drops elements of `self`.
void follow_self(RuleSet& rules);

/// How `operand` lies when `target`, to which it broadcasts, is sharded on `dim`.
Placement broadcast_shard(const Shape& operand, const Shape& target, int dim);
/// Every pending placement that a tensor argument can have.
Placements pending_placements(const RuleSet& rules, Arg arg);
/// Those, `R` and each `S(d)`: for an argument whose values the op does not read.
Placements all_placements(const RuleSet& rules, Arg arg);

/// Resolves negative dims. Refuses one that is out of range or named twice.
Shape distinct_dims(const Shape& dims, int ndim);
/// Refuses an `operand` that does not broadcast to `target`. `name` is for the message.
void check_broadcasts_to(const char* name, const Shape& operand, const Shape& target);
void check_same_dtype(const char* name, const Tensor& operand, const Tensor& self);
/// Refuses an argument that is a number, and overflows the elements that it is to fill.
void check_fill_value(const Call& call, Arg arg, const Tensor& filled);
/// Refuses a sum or a product of sizes that overflows.
int64_t add_sizes(int64_t a, int64_t b);
int64_t multiply_sizes(int64_t a, int64_t b);

/// `shape` with one size changed.
Shape with_size(Shape shape, int dim, int64_t size);
/// A 0-d tensor as a vector of one element; any other as it is.
Tensor at_least_1d(const Tensor& tensor);
/// A new contiguous tensor with the same values, of `dtype`.
Tensor copy_as(const Tensor& tensor, DType dtype);

/// A tensor of any dtype, as the only argument.
SampledArguments sample_one_tensor(Sampler& sampler);

}  // namespace shardsim::ops::structure
