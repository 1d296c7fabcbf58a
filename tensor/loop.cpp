#include "tensor/loop.hpp"

#include <type_traits>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

struct LoopDim {
  int64_t size;
  int64_t step[kMaxOperands];
  int64_t index;
};

[[noreturn, gnu::cold, gnu::noinline]] void refuse_broadcast(const Tensor& operand, const Shape& shape) {
  refuse("shape {} does not broadcast to {}", to_string(operand.shape()), to_string(shape));
}

/// The byte step of `operand` along dim `dim` of `shape`; zero where it broadcasts.
inline int64_t broadcast_step(const Tensor& operand, const Shape& shape, size_t dim) {
  const size_t missing = shape.size() - operand.shape().size();
  if (dim < missing || operand.shape()[dim - missing] == 1) return 0;
  if (operand.shape()[dim - missing] != shape[dim]) refuse_broadcast(operand, shape);
  return operand.strides()[dim - missing] * item_size(operand.dtype());
}

/// `count` may be an `integral_constant`, for which the loops over operands unroll.
template <class Count>
void walk(const Tensor* operands, Count count, FunctionRef<void(const Run&)> visit) {
  const Shape& shape = operands[0].shape();
  Run run;
  bool is_one_run = true;
  for (size_t i = 0; i < count; ++i) {
    if (operands[i].shape().size() > shape.size()) refuse_broadcast(operands[i], shape);
    run.data[i] = operands[i].data();
    run.step[i] = item_size(operands[i].dtype());
    is_one_run = is_one_run && operands[i].is_contiguous() && (i == 0 || operands[i].shape() == shape);
  }
  run.length = operands[0].numel();
  if (is_one_run) return run.length > 0 ? visit(run) : void();

  // Innermost first, with neighbours merged where every operand steps evenly across both.
  LoopDim dims[kMaxDims];
  int depth = 0;
  for (size_t d = shape.size(); d-- > 0;) {
    LoopDim& dim = dims[depth];
    dim.size = shape[d];
    dim.index = 0;
    bool merges = depth > 0;
    for (size_t i = 0; i < count; ++i) {
      dim.step[i] = broadcast_step(operands[i], shape, d);
      merges = merges && dim.step[i] == dims[depth - 1].step[i] * dims[depth - 1].size;
    }
    if (merges) {
      dims[depth - 1].size *= dim.size;
    } else if (dim.size != 1) {
      ++depth;
    }
  }
  if (operands[0].numel() == 0) return;

  run.length = depth == 0 ? 1 : dims[0].size;
  for (size_t i = 0; depth > 0 && i < count; ++i) run.step[i] = dims[0].step[i];
  for (;;) {
    visit(run);
    int d = 1;
    for (; d < depth && dims[d].index + 1 == dims[d].size; ++d) {
      for (size_t i = 0; i < count; ++i) run.data[i] -= dims[d].step[i] * dims[d].index;
      dims[d].index = 0;
    }
    if (d >= depth) return;
    ++dims[d].index;
    for (size_t i = 0; i < count; ++i) run.data[i] += dims[d].step[i];
  }
}

}  // namespace

void for_each_run(std::span<const Tensor> operands, FunctionRef<void(const Run&)> visit) {
  const size_t count = operands.size();
  if (count == 2) return walk(operands.data(), std::integral_constant<size_t, 2>(), visit);
  if (count == 3) return walk(operands.data(), std::integral_constant<size_t, 3>(), visit);
  if (count > kMaxOperands) refuse("a loop takes at most {} operands, not {}", kMaxOperands, count);
  walk(operands.data(), count, visit);
}

}  // namespace shardsim
