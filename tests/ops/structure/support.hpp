#pragma once

#include <string>
#include <vector>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"

namespace shardsim::testing {

/// An argument in a test: a plain value, a tensor, or a list of tensors.
struct Argument {
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, Value>>>
  Argument(const T& plain) : value(plain) {}
  Argument(const Tensor& tensor) : tensors{tensor} {}
  Argument(const Tensors& list) : tensors(list), is_list(true) {}

  Value value;
  Tensors tensors;
  bool is_list = false;
};

/// Binds a call of a built-in op. The refs in the arguments are positions in `tensors`.
inline Call bind_call(const std::string& op, const Values& positional, const Keywords& keywords,
                      const Tensors& tensors) {
  Binding binding = builtin_ops().bind(op, positional, keywords);
  Tensors by_slot;
  for (const TensorRef ref : assign_slots(binding.arguments)) by_slot.push_back(tensors[ref.id]);
  return {*binding.op, binding.arguments, by_slot};
}

inline Call make_call(const std::string& op, const std::vector<Argument>& arguments, const Keywords& keywords = {}) {
  Tensors tensors;
  Values positional;
  for (const Argument& argument : arguments) {
    Values refs;
    for (const Tensor& tensor : argument.tensors) {
      refs.push_back(tensor.defined() ? Value(TensorRef{static_cast<int>(tensors.size())}) : Value());
      tensors.push_back(tensor);
    }
    positional.push_back(argument.is_list ? Value::list(refs) : refs.empty() ? argument.value : refs[0]);
  }
  return bind_call(op, positional, keywords, tensors);
}

/// 1, 2, 3, ... in row-major order.
inline Tensor counting(const Shape& shape, DType dtype = DType::float32) {
  std::vector<double> values;
  for (int64_t i = 1; i <= element_count(shape); ++i) values.push_back(static_cast<double>(i));
  return Tensor::of(shape, values, dtype);
}

inline Tensor longs(const Shape& values) { return Tensor::of_integers({std::ssize(values)}, values); }

}  // namespace shardsim::testing
