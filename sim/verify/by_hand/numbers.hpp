#pragma once

#include <string_view>

#include "tensor/scalar.hpp"

namespace shardsim::by_hand {

// Python's operators on numbers. They refuse a division by zero, and throw LimitExceeded for an integer past 64 bits.

/// `+ - * / // % == != < <= > >=`
Scalar apply_infix(std::string_view symbol, const Scalar& a, const Scalar& b);
/// `+ - not`
Scalar apply_prefix(std::string_view symbol, const Scalar& a);

}  // namespace shardsim::by_hand
