#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tensor/tensor.hpp"

namespace shardsim {

/// An einsum-like equation such as `mk,kn->mn`. It borrows the text.
struct Equation {
  /// Rejects text without an arrow.
  explicit Equation(std::string_view equation);

  /// Refuses tensors that do not have one term each, with one letter for each dim.
  void check(const std::vector<std::string_view>& terms, const Tensors& tensors) const;
  /// The size of the input dims called `letter` once they are broadcast; 1 if there is none.
  int64_t size_of(char letter, const Tensors& tensors) const;

  std::string_view text;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
};

}  // namespace shardsim
