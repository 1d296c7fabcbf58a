#pragma once

#include <vector>

#include "propagator/op.hpp"

namespace shardsim {

/// A call of a hand-registered or decomposed op, made on behalf of some call.
struct BaseCall {
  Call call;
  /// For each of its slots, the slot of the original call.
  std::vector<int> slots;

  struct Write {
    int output = 0;
    /// The slot, in the original call, of the tensor that takes this output.
    int slot = 0;
    /// An `out=` tensor, which is resized if its shape differs.
    bool is_out = false;
  };
  std::vector<Write> writes;
  /// How many of its outputs, from the first, the original call returns; -1 for all.
  /// One that is written stands for the tensor that took it.
  int returned = -1;
  /// An in-place view such as `t_`: the written tensor becomes the output, and no element changes.
  bool rebinds = false;
};

/// Turns any call into calls that write nothing themselves: one for a base op or most variants, one
/// for each element for a foreach op. Refuses lists of unequal lengths.
std::vector<BaseCall> lower(const Call& call);

/// Refuses an output that cannot be written to `target`: another shape (but for `out=`), a dtype that
/// does not cast, or a target whose elements overlap.
void check_write(const BaseCall& base, const BaseCall::Write& write, const Tensor& output, const Tensor& target);

/// Whether the op's result is a number, such as `equal`'s, and not a tensor.
bool returns_number(const Op& op);

/// Groups returned outputs as the schema does: `None` for no result, the value for one, else a list.
Value package_results(const Op& op, Values returned);

}  // namespace shardsim
