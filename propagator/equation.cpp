#include "propagator/equation.hpp"

#include <algorithm>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

std::vector<std::string_view> split_terms(std::string_view side) {
  std::vector<std::string_view> terms;
  terms.reserve(static_cast<size_t>(std::count(side.begin(), side.end(), ',')) + 1);
  for (size_t start = 0; start <= side.size();) {
    const size_t end = std::min(side.find(',', start), side.size());
    std::string_view term = side.substr(start, end - start);
    while (term.starts_with(' ')) term.remove_prefix(1);
    while (term.ends_with(' ')) term.remove_suffix(1);
    terms.push_back(term);
    start = end + 1;
  }
  return terms;
}

}  // namespace

Equation::Equation(std::string_view equation) : text(equation) {
  const size_t arrow = text.find("->");
  if (arrow == std::string_view::npos) reject("the equation '{}' has no '->'", text);
  inputs = split_terms(text.substr(0, arrow));
  outputs = split_terms(text.substr(arrow + 2));
}

void Equation::check(const std::vector<std::string_view>& terms, const Tensors& tensors) const {
  if (terms.size() != tensors.size()) {
    refuse("the equation '{}' has {} terms on one side, for {} tensors", text, terms.size(), tensors.size());
  }
  for (size_t i = 0; i < terms.size(); ++i) {
    if (tensors[i].defined() && terms[i].size() != tensors[i].shape().size()) {
      refuse("the term '{}' of the equation '{}' does not fit {}", terms[i], text, describe(tensors[i]));
    }
  }
}

int64_t Equation::size_of(char letter, const Tensors& tensors) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t dim = inputs[i].find(letter);
    if (dim != std::string_view::npos && tensors[i].shape()[dim] != 1) return tensors[i].shape()[dim];
  }
  return 1;
}

}  // namespace shardsim
