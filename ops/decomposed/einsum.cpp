// `einsum`: all operands are lined up on the same dims, then multiplied and summed from left to right.

#include <algorithm>
#include <cctype>
#include <map>

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

/// A label for each dim: a letter's code, or for a dim under `...`, its negative position from the ellipsis's end.
using Labels = std::vector<int>;

constexpr std::string_view kEllipsis = "...";

int letter_count(std::string_view term) {
  return static_cast<int>(std::count_if(term.begin(), term.end(), [](char c) { return c != '.'; }));
}

/// `elided` is the number of dims that an ellipsis in `term` stands for.
Labels read_term(std::string_view term, int elided) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == ellipsis) {
      for (int dim = -elided; dim < 0; ++dim) labels.push_back(dim);
      at += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(term[at])) != 0) {
      labels.push_back(term[at]);
    } else {
      refuse("the term '{}' may hold only letters and one '...'", term);
    }
  }
  return labels;
}

bool contains(const Labels& labels, int label) { return std::count(labels.begin(), labels.end(), label) > 0; }

int64_t position_of(const Labels& labels, int label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}

std::string name_of(int label) { return label < 0 ? std::string(kEllipsis) : std::string(1, static_cast<char>(label)); }

class Equation {
 public:
  Equation(std::string text, const std::vector<Traced>& operands) {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    read_inputs(std::string_view(text).substr(0, arrow), operands);
    if (arrow == std::string::npos) {
      // The ellipsis, then the letters that occur once, in alphabetical order.
      for (const auto& [label, use] : uses_) {
        if (label < 0 || use.count == 1) order_.push_back(label);
      }
    } else {
      read_output(std::string_view(text).substr(arrow + 2));
    }
    output_dims_ = static_cast<int>(order_.size());
    for (const auto& [label, use] : uses_) {
      if (!contains(order_, label)) order_.push_back(label);
    }
  }

  /// Operand `index` with a dim for every label: first the output's, then those that are summed.
  Traced lined_up(size_t index, Traced operand) const {
    Labels labels = inputs_[index];
    for (size_t dim = 0; dim < labels.size();) {
      const int label = labels[dim];
      const int64_t first = position_of(labels, label);
      if (first == static_cast<int64_t>(dim)) {
        ++dim;
        continue;
      }
      if (operand.size(first) != operand.size(dim)) refuse("'{}' repeats over dims of unequal sizes", name_of(label));
      // The diagonal replaces both dims, and comes last.
      operand = operand.call("diagonal", {0, first, static_cast<int64_t>(dim)});
      labels.erase(labels.begin() + dim);
      labels.erase(labels.begin() + first);
      labels.push_back(label);
      dim = 0;
    }
    Shape permutation;
    for (const int label : order_) {
      if (!contains(labels, label)) {
        operand = operand.call("unsqueeze", {-1});
        labels.push_back(label);
      }
      permutation.push_back(position_of(labels, label));
    }
    return operand.call("permute", {permutation});
  }

  /// The summed dims that no operand after `index` has.
  Shape finished_by(size_t index) const {
    Shape dims;
    for (size_t dim = output_dims_; dim < order_.size(); ++dim) {
      if (uses_.at(order_[dim]).last_operand <= index) dims.push_back(static_cast<int64_t>(dim));
    }
    return dims;
  }

 private:
  struct Use {
    int count = 0;
    int64_t size = 1;
    size_t last_operand = 0;
  };

  void read_inputs(std::string_view terms, const std::vector<Traced>& operands) {
    const auto given = static_cast<size_t>(std::count(terms.begin(), terms.end(), ',')) + 1;
    if (given != operands.size()) refuse("'{}' has {} terms, but there are {} tensors", terms, given, operands.size());
    for (const Traced& operand : operands) {
      const std::string_view term = terms.substr(0, terms.find(','));
      terms.remove_prefix(std::min(term.size() + 1, terms.size()));
      const Labels labels = read_term(term, operand.ndim() - letter_count(term));
      if (std::ssize(labels) != operand.ndim()) {
        refuse("the term '{}' does not fit a tensor of shape {}", term, to_string(operand.shape()));
      }
      for (int dim = 0; dim < operand.ndim(); ++dim) note_use(labels[dim], operand.size(dim));
      inputs_.push_back(labels);
    }
  }

  void note_use(int label, int64_t size) {
    Use& use = uses_[label];
    if (size != 1 && use.size != 1 && size != use.size) {
      refuse("'{}' has sizes {} and {}, which do not broadcast", name_of(label), use.size, size);
    }
    use = {use.count + 1, size == 1 ? use.size : size, inputs_.size()};
  }

  void read_output(std::string_view term) {
    const int elided = uses_.empty() ? 0 : std::max(-uses_.begin()->first, 0);
    for (const int label : read_term(term, elided)) {
      if (!uses_.contains(label)) refuse("the output has '{}', which no operand has", name_of(label));
      if (contains(order_, label)) refuse("the output has '{}' twice", name_of(label));
      order_.push_back(label);
    }
  }

  std::vector<Labels> inputs_;
  std::map<int, Use> uses_;
  Labels order_;
  int output_dims_ = 0;
};

/// The product, summed over `dims`, which stay with size 1.
Traced multiply_and_sum(Traced left, Traced right, const Shape& dims) {
  Shape shared;
  for (const int64_t dim : dims) {
    if (left.size(dim) != 1 && right.size(dim) != 1) {
      shared.push_back(dim);
    } else if (Traced& longer = left.size(dim) != 1 ? left : right; longer.size(dim) != 1) {
      longer = nn::sum_keeping(longer, {dim});
    }
  }
  if (shared.empty()) return left * right;
  Traced product = left.call("shardsim.sum_of_products", {right, shared});
  for (const int64_t dim : shared) product = product.call("unsqueeze", {dim});
  return product;
}

/// `path` only orders the work, so it is not followed.
Traced einsum(const TracedCall& call) {
  const std::vector<Traced> operands = call.input_list("tensors");
  const Equation equation(call.string("equation"), operands);
  Traced result = equation.lined_up(0, operands[0]);
  for (size_t index = 1; index < operands.size(); ++index) {
    result = multiply_and_sum(result, equation.lined_up(index, operands[index]), equation.finished_by(index));
  }
  const Shape summed = equation.finished_by(operands.size());
  if (summed.empty()) return result;
  // After a product these dims have size 1. A sum drops them even where they are sharded, and must not promote.
  return result.call("sum.dim_IntList", {summed}, {{"dtype", operands.size() > 1 ? Value(result.dtype()) : Value()}});
}

Values sample_einsum(Sampler& s) {
  const std::string equation = s.pick<std::string>({"ij,jk->ik", "bij,bjk->bik", "bsh,oh->bso", "ij,ij->i", "i,j->ij",
                                                    "ij->ji", "ijk->j", "ii->i", "ij,j", "ij,jk,kl->il"});
  const DType dtype = s.numeric();
  std::map<char, int64_t> sizes;
  Values tensors;
  Shape shape;
  for (const char letter : equation.substr(0, equation.find('-')) + ',') {
    if (letter == ',') {
      tensors.push_back(s.tensor(shape, dtype));
      shape.clear();
    } else {
      shape.push_back(sizes.try_emplace(letter, s.size()).first->second);
    }
  }
  return {equation, Value::list(tensors)};
}

}  // namespace

void register_einsum(Registry& registry) {
  define(registry, "einsum(str equation, Tensor[] tensors, *, int[]? path=None)", einsum, sample_einsum);
}

}  // namespace shardsim::ops::decomposed
