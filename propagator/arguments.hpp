#pragma once

#include <optional>
#include <string>
#include <vector>

#include "propagator/registry.hpp"
#include "tensor/function_ref.hpp"

// How values are fitted to the parameters of a schema.

namespace shardsim {

/// How far `value` is from the parameter's type: 0 for an exact fit, nothing if it does not fit.
std::optional<int> fit_distance(const Parameter& parameter, const Value& value, bool numbers_as_tensors = false);

/// A value that fits, in the parameter's own type: an `int` becomes a `float`, one number a whole `int[2]`.
Value converted(const Parameter& parameter, const Value& value);

/// Binds the overload that fits most closely; on a tie, the one with the fewest arguments.
Binding bind_closest(const std::vector<const Op*>& overloads, const Values& positional, const Keywords& keywords);

/// `value` with each of its tensors replaced, in order.
Value map_tensors(const Value& value, FunctionRef<Value(TensorRef)> replace);

}  // namespace shardsim
