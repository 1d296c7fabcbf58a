#pragma once

#include <vector>

#include "propagator/registry.hpp"
#include "sim/verify/step_judge.hpp"

// What an in-place, `out=`, functional or foreach call means, read from its schema. It shares no code with lowering,
// so that it can judge it.

namespace shardsim {

/// One call of a base op that a written call stands for.
struct CallPart {
  Call call;
  /// For each of its slots, the slot of the written call.
  std::vector<int> slots;
  struct Write {
    size_t output = 0;
    /// In the written call.
    int slot = 0;
  };
  std::vector<Write> writes = {};
};

std::vector<CallPart> parts_of(const Call& call);

/// For each slot, whether the op's schema lets it write that tensor.
std::vector<bool> writable_slots(const Call& call);

/// `call` for the step judge. Its results are what each slot holds afterwards, then the first `returned` outputs.
WholeCall call_as_written(const Registry& registry, const Call& call, std::vector<Assembled> inputs, size_t returned);

}  // namespace shardsim
