#pragma once

#include <cstdint>
#include <optional>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// The scenario with the same input values, but with pending float16 and 8-bit floats in pieces no larger than those
/// values. Pieces of both signs cannot always be, and an overflow that they alone cause is no fault of the program.
/// None if the harness splits no such input.
std::optional<Scenario> with_plain_pieces(const Scenario& scenario, uint64_t seed);

}  // namespace shardsim
