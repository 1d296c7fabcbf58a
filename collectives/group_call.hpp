#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "collectives/group.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

enum class ReduceOp : uint8_t { sum, avg, max, min, product, bit_and, bit_or, bit_xor };

/// What one member asks of its group: an explicit collective, a send or a receive. It holds no elements.
struct GroupCall {
  /// What member i of n gets. Where nothing is said, it gets an undefined tensor.
  enum class Kind : uint8_t {
    /// The reduction.
    all_reduce,
    /// All tensors, joined along `dim`.
    all_gather,
    /// The i-th of n equal parts along `dim` of the reduction.
    reduce_scatter,
    /// The i-th of n parts along `dim` of every tensor, joined along `concat_dim`.
    all_to_all,
    /// The tensor of member `peer`.
    broadcast,
    /// The tensor of member (i - `peer`) mod n.
    shift,
    /// Member `peer` gets the reduction.
    reduce,
    /// Member `peer` gets all tensors, joined along `dim`.
    gather,
    /// The i-th of n equal parts along `dim` of the tensor of member `peer`. All members' `meta` is that whole
    /// tensor's.
    scatter,
    /// To member `peer`.
    send,
    /// The tensor that member `peer` sends.
    recv,
    barrier,
  };
  /// As the `peer` of a `recv`.
  static constexpr int64_t kAnySource = -1;

  Kind kind = Kind::barrier;
  Group group = {};
  /// The shape and dtype of the member's tensor, or of what a `recv` expects. Undefined for a barrier.
  Tensor meta = {};
  ReduceOp op = ReduceOp::sum;
  /// A position in the group, or the offset of a `shift`.
  int64_t peer = 0;
  int64_t dim = 0;
  int64_t concat_dim = 0;
  /// Of an all-to-all along dim 0 with unequal parts: the rows that go to each member, and that come from each.
  /// Both are empty for equal parts, which may meet unequal ones.
  Shape send_splits = {};
  Shape receive_splits = {};
  /// A send meets only receives of its tag.
  int64_t tag = 0;
  /// A hash of whatever else the members must agree on.
  uint64_t signature = 0;

  bool is_point_to_point() const { return kind == Kind::send || kind == Kind::recv; }
};

/// `all_reduce`
std::string_view to_string(GroupCall::Kind kind);
/// `sum`
std::string_view to_string(ReduceOp op);
/// Of the five that are not bitwise.
std::optional<ReduceOp> parse_reduce_op(std::string_view name);
/// `all_reduce(sum) of float32[4, 8] in group [0, 1]`
std::string describe(const GroupCall& call);

/// The call as `rank` may post it, with no negative dim. Refuses a rank outside the group, a bad root or peer, a dim
/// that is out of range or does not divide, and splits that do not add up.
GroupCall checked(GroupCall call, int rank);

/// Equal for members that agree on all that each can know alone; a send's equals its receive's.
uint64_t agreement_hash(const GroupCall& call);

/// Whether it is an all-to-all along dim 0, whose members may hold different numbers of rows.
bool exchanges_rows(const GroupCall& call);
/// The rows that the member of such a call gives to, and takes from, the one at `position`.
int64_t rows_to(const GroupCall& call, int position);
int64_t rows_from(const GroupCall& call, int position);

/// Whether the member at `position` gives a tensor that is read.
bool contributes(const GroupCall& call, int position);

/// The share of the call's traffic that the member at `position` stands for. The members' shares add up to the whole.
int64_t traffic_share(const GroupCall& call, int position);

}  // namespace shardsim
