// `unfold`, a view of the windows that slide along one dim, and its backward pass.

#include "ops/structure/addressing.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::structure {
namespace {

int64_t dim_argument(const Call& call) { return call.integer(call.has("dim") ? "dim" : "dimension"); }

Tensor windows_of(const Call& call, const Tensor& tensor) {
  const int dim = wrap_dim(dim_argument(call), tensor.ndim());
  const int64_t size = call.integer("size");
  const int64_t step = call.integer("step");
  if (size < 0 || size > tensor.size(dim)) refuse("size is {}, but must be from 0 to {}", size, tensor.size(dim));
  if (step < 1) refuse("step is {}, but must be positive", step);
  if (tensor.ndim() == 0) return tensor.as_strided({size}, {1});
  Shape shape = with_size(tensor.shape(), dim, (tensor.size(dim) - size) / step + 1);
  Shape strides = tensor.strides();
  shape.push_back(size);
  strides.push_back(strides[dim]);
  if (shape[dim] > 1) strides[dim] *= step;
  return tensor.as_strided(shape, strides);
}

Tensors backward_shapes(const Call& call) {
  const Tensor grad = call.tensor("grad_in");
  const Tensor result = Tensor::meta(call.integers("input_sizes"), grad.dtype());
  const Shape windows = windows_of(call, result).shape();
  if (grad.shape() != windows) refuse("grad_in is {}, but must have the shape {}", describe(grad), to_string(windows));
  return {result};
}

Tensors backward(const Call& call) {
  const Tensor grad = call.tensor("grad_in");
  const Tensor sums = Tensor::zeros(call.integers("input_sizes"), compute_dtype(grad.dtype()));
  const Tensor windows = windows_of(call, sums);
  combine_at(sums, {windows.shape(), windows.strides(), Tensor::of_integers({}, {0})}, grad, Reduction::sum);
  return {sums.to(grad.dtype())};
}

/// The dim along which the windows slide must be whole, as must the windows themselves.
void keep_other_dims(RuleSet& rules, int ndim) {
  shards_stay(rules, 0, {wrap_dim(dim_argument(rules.call()), ndim), ndim});
}

struct SampledWindows {
  explicit SampledWindows(Sampler& s)
      : shape(s.shape(1, 3)),
        dim(wrap_dim(s.dim(shape.size()), std::ssize(shape))),
        size(s.integer(1, shape[dim])),
        step(s.integer(1, 3)) {}

  Shape shape;
  int dim;
  int64_t size;
  int64_t step;
};

}  // namespace

void register_windows(Registry& registry) {
  registry.define("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)")
      .view([](const Call& call) { return Tensors{windows_of(call, call.tensor("self"))}; })
      .rules([](RuleSet& rules) { keep_other_dims(rules.moves({"self"}), rules.call().tensor("self").ndim()); })
      .samples([](Sampler& s) -> SampledArguments {
        const SampledWindows drawn(s);
        return {{s.tensor(drawn.shape, s.any_dtype()), drawn.dim, drawn.size, drawn.step}};
      });
  registry.define("aten::unfold_backward(Tensor grad_in, SymInt[] input_sizes, int dim, int size, int step) -> Tensor")
      .shapes(backward_shapes)
      .kernel(backward)
      .rules([](RuleSet& rules) { keep_other_dims(rules.linear({"grad_in"}), rules.outputs()[0].ndim()); })
      .size_argument("input_sizes")
      .samples([](Sampler& s) -> SampledArguments {
        const SampledWindows drawn(s);
        Shape windows = with_size(drawn.shape, drawn.dim, (drawn.shape[drawn.dim] - drawn.size) / drawn.step + 1);
        windows.push_back(drawn.size);
        return {{s.tensor(windows, s.floating()), drawn.shape, drawn.dim, drawn.size, drawn.step}};
      });
}

}  // namespace shardsim::ops::structure
