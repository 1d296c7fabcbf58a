#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim::by_hand {

/// What a reference binds to a name in the end.
struct ReferenceValue {
  /// Undefined for a list.
  Tensor tensor = {};
  /// It depends on random draws, which the ranks cannot repeat.
  bool random = false;
};
/// Names that hold a number or nothing are left out.
using ReferenceValues = std::map<std::string, ReferenceValue>;

/// Runs the scenario's reference on the whole inputs, for the names that are compared. Rejects one that cannot run.
/// `on_line` is called as it goes.
ReferenceValues run_reference(const Scenario& scenario, const Registry& registry, const Tensors& inputs, uint64_t seed,
                              std::function<void(int64_t)> check_memory, FunctionRef<void()> on_line);

}  // namespace shardsim::by_hand
