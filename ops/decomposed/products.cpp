// Products of vectors, matrices and batches of them.

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

void require_dims(const Call& call, const char* argument, int ndim) {
  const Tensor tensor = call.tensor(argument);
  if (tensor.ndim() != ndim) refuse("{} has shape {}, but must be {}-d", argument, to_string(tensor.shape()), ndim);
}

Traced matmul(const TracedCall& call) { return matrix_product(call.input("self"), call.input("other")); }

Values sample_matmul(Sampler& s) {
  const Shape batch = s.chance() ? Shape{} : Shape{s.integer(1, 3), s.integer(1, 4)};
  const int64_t inner = s.size();
  const DType dtype = s.numeric();
  const auto draw = [&](const Shape& matrix) {
    if (s.chance(0.2)) return s.tensor({inner}, dtype);
    Shape shape = s.broadcastable(batch);
    shape.insert(shape.end(), matrix.begin(), matrix.end());
    return s.tensor(shape, dtype);
  };
  return {draw({s.size(), inner}), draw({inner, s.size()})};
}

Traced linear(const TracedCall& call) {
  const Traced input = call.input("input");
  if (call.tensor("weight").ndim() != 1) require_dims(call, "weight", 2);
  require_dtype(call, "weight", input.dtype());
  require_dtype(call, "bias", input.dtype());
  const Traced weight = call.input("weight").call("t");
  if (!call.has("bias")) return matrix_product(input, weight);
  if (input.ndim() == 2) return call.call("addmm", {call.input("bias"), input, weight});
  // Half types round once, after the bias is added.
  const Traced wide_input = widened(input);
  const Traced product = matrix_product(wide_input, widened(weight));
  structure::check_broadcasts_to("bias", call.tensor("bias").shape(), product.shape());
  return narrowed(product + widened(call.input("bias")), input.dtype());
}

Values sample_linear(Sampler& s) {
  const Shape shape = s.shape(1, 3);
  const int64_t features = s.size();
  const DType dtype = s.numeric();
  return {s.tensor(shape, dtype), s.tensor({features, shape.back()}, dtype), sample_optional(s, {features}, dtype)};
}

Traced mv(const TracedCall& call) {
  require_dims(call, "self", 2);
  require_dims(call, "vec", 1);
  return matrix_product(call.input("self"), call.input("vec"));
}

Values sample_mv(Sampler& s) {
  const Shape shape = s.shape(2, 2);
  const DType dtype = s.numeric();
  return {s.tensor(shape, dtype), s.tensor({shape[1]}, dtype)};
}

Traced addmv(const TracedCall& call) {
  require_dims(call, "mat", 2);
  require_dims(call, "vec", 1);
  structure::check_broadcasts_to("self", call.tensor("self").shape(), {call.tensor("mat").size(0)});
  const auto column = [&](const char* argument) { return call.input(argument).call("unsqueeze", {-1}); };
  return call
      .call("addmm", {column("self"), call.input("mat"), column("vec")},
            {{"beta", call.forward("beta")}, {"alpha", call.forward("alpha")}})
      .call("squeeze.dim", {1});
}

Traced outer_product(const Traced& a, const Traced& b) { return a.call("unsqueeze", {1}) * b; }

Traced outer(const TracedCall& call) {
  require_dims(call, "self", 1);
  require_dims(call, "vec2", 1);
  return outer_product(call.input("self"), call.input("vec2"));
}

/// `beta` or `alpha` as a number that does not promote a tensor of `dtype`.
Scalar factor(const Call& call, const char* argument, DType dtype) {
  const Scalar& number = call.scalar(argument);
  const bool fits =
      number.is_floating() ? is_floating(dtype) : number.dtype() != DType::boolean || dtype == number.dtype();
  if (!fits) refuse("{} is {}, which does not suit a {} result", argument, to_string(number), to_string(dtype));
  return dtype == DType::boolean ? Scalar(number.to_bool()) : number;
}

Traced addr(const TracedCall& call) {
  require_dims(call, "vec1", 1);
  require_dims(call, "vec2", 1);
  const DType dtype = promote_types(call.tensor("self").dtype(), result_type(call, {"vec1", "vec2"}));
  const auto term = [&](const char* argument) { return widened(call.input(argument).to(dtype)); };
  const Traced scaled = term("vec1") * factor(call, "alpha", dtype);
  const Traced product = outer_product(scaled, term("vec2"));
  structure::check_broadcasts_to("self", call.tensor("self").shape(), product.shape());
  // As in every BLAS, a beta of zero also hides NaN in `self`.
  const Scalar beta = factor(call, "beta", dtype);
  return (beta.to_bool() ? term("self") * beta + product : product).to(dtype);
}

/// Registers an op that is `beta * self + alpha * product`, where a sample draws the three shapes.
void define_scaled_sum(Registry& registry, const std::string& start, Traced (*body)(const TracedCall&),
                       std::vector<Shape> (*shapes)(int64_t rows, int64_t columns)) {
  registry.define("aten::" + start + ", *, Scalar beta=1, Scalar alpha=1) -> Tensor")
      .decomposition([body](const TracedCall& call) { return std::vector{body(call)}; })
      .samples([shapes](Sampler& s) {
        const Shape sizes = s.shape(2, 2);
        const std::vector<Shape> drawn = shapes(sizes[0], sizes[1]);
        const DType dtype = s.numeric();
        return SampledArguments{
            {s.tensor(s.broadcastable(drawn[0]), dtype), s.tensor(drawn[1], dtype), s.tensor(drawn[2], dtype)},
            {{"beta", s.number(dtype)}, {"alpha", s.number(dtype)}}};
      });
}

}  // namespace

void register_products(Registry& registry) {
  define(registry, "matmul(Tensor self, Tensor other)", matmul, sample_matmul);
  define(registry, "linear(Tensor input, Tensor weight, Tensor? bias=None)", linear, sample_linear);
  define(registry, "mv(Tensor self, Tensor vec)", mv, sample_mv);
  define(registry, "outer(Tensor self, Tensor vec2)", outer, [](Sampler& s) {
    const DType dtype = s.numeric();
    return Values{s.tensor({s.size()}, dtype), s.tensor({s.size()}, dtype)};
  });
  define_scaled_sum(registry, "addmv(Tensor self, Tensor mat, Tensor vec", addmv, [](int64_t rows, int64_t columns) {
    return std::vector<Shape>{{rows}, {rows, columns}, {columns}};
  });
  define_scaled_sum(registry, "addr(Tensor self, Tensor vec1, Tensor vec2", addr, [](int64_t rows, int64_t columns) {
    return std::vector<Shape>{{rows, columns}, {rows}, {columns}};
  });
}

}  // namespace shardsim::ops::decomposed
