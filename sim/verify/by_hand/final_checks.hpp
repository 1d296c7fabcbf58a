#pragma once

#include <string>
#include <vector>

#include "sim/runtime/unchecked.hpp"
#include "sim/verify/by_hand/holdings.hpp"
#include "sim/verify/by_hand/reference.hpp"

namespace shardsim::by_hand {

/// Holds each name that the reference has to its value, and throws RunFailed for the one that was bound earliest of
/// those that fail. Adds to `layouts` and `unchecked`. Rejects a run in which nothing could be compared.
void compare_with_reference(const Mesh& mesh, const std::vector<Holdings>& all, const ReferenceValues& reference,
                            std::vector<std::pair<std::string, Placements>>& layouts, std::vector<Unchecked>& unchecked,
                            FunctionRef<void()> on_name);

/// `becomes right when summed over tp`; empty if no cause fits.
std::string cause_of_false_claim(const ReferenceValue& wanted, const TensorSpec& claimed, const Tensors& pieces);

/// Throws RunFailed unless an entry of `expect.tensors` holds. `reference` is undefined if there is none for the name.
void check_expected(const ExpectedTensor& expected, const Mesh& mesh, const Holdings& holdings,
                    const Tensor& reference);

}  // namespace shardsim::by_hand
