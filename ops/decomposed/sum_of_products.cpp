// `sum_of_products(a, b, dim)` is `sum(mul(a, b), dim)`, computed as a matrix product.
//
// To reach `bmm`, a decomposition would have to merge dims, which moves data wherever an inner or an uneven one
// is sharded. This op merges them on each rank instead.

#include <algorithm>

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"
#include "ops/math/gemm.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

Shape sizes_at(const Shape& shape, const Shape& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(shape[dim]);
  return sizes;
}

Shape joined(Shape first, const Shape& second, const Shape& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

/// Sorts the dims of the broadcast operands by their part in a batched matrix product.
struct Contraction {
  explicit Contraction(const Call& call)
      : shape(broadcast_shapes(call.tensor("self").shape(), call.tensor("other").shape())),
        left(aligned(call.tensor("self"))),
        right(aligned(call.tensor("other"))),
        summed(structure::distinct_dims(call.integers("dim"), left.ndim())) {
    if (shape.empty()) summed.clear();
    for (int64_t dim = 0; dim < left.ndim(); ++dim) {
      if (std::count(summed.begin(), summed.end(), dim) > 0) continue;
      kept.push_back(dim);
      (right.size(dim) == 1 ? rows : left.size(dim) == 1 ? columns : batch).push_back(dim);
    }
  }

  Tensor aligned(Tensor operand) const {
    while (operand.ndim() < std::ssize(shape)) operand = operand.unsqueeze(0);
    return operand;
  }
  int64_t count(const Shape& dims) const { return element_count(sizes_at(shape, dims)); }

  /// An operand as [batch, own, summed]. It has size 1 in the `foreign` dims.
  Tensor as_matrices(const Tensor& operand, const Shape& own, const Shape& foreign) const {
    Shape sizes = shape;
    for (const int64_t dim : foreign) sizes[dim] = 1;
    const Shape order = joined(joined(batch, own, summed), foreign, {});
    return operand.expand(sizes).permute(order).reshape({count(batch), count(own), count(summed)});
  }

  Shape shape;
  Tensor left;
  Tensor right;
  Shape summed;
  Shape kept;
  Shape batch;
  Shape rows;
  Shape columns;
};

Tensors shapes(const Call& call) {
  const Contraction dims(call);
  const DType dtype = dims.left.dtype();
  if (dims.right.dtype() != dtype || dtype == DType::boolean) {
    refuse("the operands are {} and {}, but must be numbers of one dtype", to_string(dtype),
           to_string(dims.right.dtype()));
  }
  return {Tensor::meta(sizes_at(dims.shape, dims.kept), dtype)};
}

Tensors kernel(const Call& call) {
  const Contraction dims(call);
  const Tensor product = math::matrix_product(dims.as_matrices(dims.left, dims.rows, dims.columns),
                                              dims.as_matrices(dims.right, dims.columns, dims.rows).transpose(1, 2));
  const Shape order = joined(dims.batch, dims.rows, dims.columns);
  Shape back;
  for (const int64_t dim : dims.kept) back.push_back(std::find(order.begin(), order.end(), dim) - order.begin());
  return {product.reshape(sizes_at(dims.shape, order)).permute(back).dense(dims.left.dtype())};
}

void rules(RuleSet& r) {
  const Contraction dims(r.call());
  const auto cut = [&](int64_t dim, const Placement& result) {
    const auto of = [&](const char* operand) {
      return structure::broadcast_shard(r.call().tensor(operand).shape(), dims.shape, static_cast<int>(dim));
    };
    r.add({{"self", of("self")}, {"other", of("other")}}, {result});
  };
  for (size_t i = 0; i < dims.kept.size(); ++i) cut(dims.kept[i], Placement::shard(static_cast<int>(i)));
  for (const int64_t dim : dims.summed) cut(dim, Placement::partial());
  r.linear({"self"}).linear({"other"});
}

}  // namespace

void register_sum_of_products(Registry& registry) {
  registry.define("shardsim::sum_of_products(Tensor self, Tensor other, int[] dim) -> Tensor")
      .shapes(shapes)
      .kernel(kernel)
      .rules(rules)
      .samples([](Sampler& s) {
        const Shape shape = s.shape(1, 4);
        const DType dtype = s.numeric();
        return SampledArguments{
            {s.tensor(s.broadcastable(shape), dtype), s.tensor(s.broadcastable(shape), dtype), s.dims(shape.size())}};
      });
}

}  // namespace shardsim::ops::decomposed
