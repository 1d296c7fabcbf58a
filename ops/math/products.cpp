// Products of matrices and vectors.
#include <cmath>
#include <type_traits>

#include "ops/math/elementwise.hpp"
#include "ops/math/gemm.hpp"
#include "ops/math/groups.hpp"
#include "propagator/checked_kernel.hpp"

namespace shardsim::ops::math {
namespace {

void check_same_dtype(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) refuse("operands must have one dtype, got {} and {}", describe(a), describe(b));
}

/// Two factors must have `ndim` dims each: they are vectors, matrices or batches of them.
void check_factors(const Tensor& left, const Tensor& right, int ndim) {
  if (left.ndim() != ndim || right.ndim() != ndim) {
    refuse("both factors must be {}-d, got {} and {}", ndim, describe(left), describe(right));
  }
  if (left.size(-1) != right.size(ndim == 3 ? 1 : 0) || (ndim == 3 && left.size(0) != right.size(0))) {
    refuse("cannot multiply {} by {}", describe(left), describe(right));
  }
  check_same_dtype(left, right);
  check_types(Types::numbers, left.dtype());
}

Tensor product_meta(const Tensor& left, const Tensor& right, int ndim) {
  check_factors(left, right, ndim);
  Shape shape(left.shape().begin(), left.shape().end() - 1);
  if (ndim > 1) shape.push_back(right.size(-1));
  return Tensor::meta(shape, left.dtype());
}

/// Adds two factors to a sample, and returns the shape of their product.
Shape sample_factors(Sampler& s, int ndim, DType dtype, Values& arguments) {
  const Shape sizes = {s.integer(1, 4), s.size(), s.size(), s.size()};
  const auto last = [ndim](const Shape& shape) { return Shape(shape.end() - ndim, shape.end()); };
  arguments.push_back(s.tensor(last({sizes[0], sizes[1], sizes[2]}), dtype));
  arguments.push_back(s.tensor(ndim == 1 ? Shape{sizes[2]} : last({sizes[0], sizes[2], sizes[3]}), dtype));
  return last({sizes[0], sizes[1], sizes[3]});
}

Tensor plain_product(const Tensor& left, const Tensor& right) {
  if (left.ndim() > 1) return matrix_product(left, right).to(left.dtype());
  return plain_product(left.unsqueeze(0), right.unsqueeze(1)).reshape({});
}

OpBuilder define_product(Registry& registry, std::string_view schema, int ndim) {
  return registry.define(schema)
      .shapes([ndim](const Call& call) { return Tensors{product_meta(call.tensor(0), call.tensor(1), ndim)}; })
      .kernel(CheckedKernel{[ndim](const Call& call) {
        const Tensor& left = call.tensors()[0];
        const Tensor& right = call.tensors()[1];
        check_factors(left, right, ndim);
        return list_of_one(plain_product(left, right));
      }})
      .samples([ndim](Sampler& s) {
        SampledArguments sampled;
        sample_factors(s, ndim, s.numeric(), sampled.positional);
        return sampled;
      });
}

std::function<void(RuleSet&)> bilinear(const char* equation) {
  return [equation](RuleSet& r) { r.pattern(equation).linear({0}).linear({1}); };
}

Tensors biased_meta(const Call& call, int ndim) {
  const Tensor product = product_meta(call.tensor(1), call.tensor(2), ndim);
  const Tensor bias = call.tensor("self");
  check_same_dtype(bias, product);
  if (broadcast_shapes(bias.shape(), product.shape()) != product.shape()) {
    refuse("cannot add {} to a product of shape {}", describe(bias), to_string(product.shape()));
  }
  for (const char* factor : {"alpha", "beta"}) {
    check_fits(call, factor, is_floating(bias.dtype()) ? compute_dtype(bias.dtype()) : bias.dtype());
  }
  return {product};
}

/// Overwrites `product` with alpha * product + beta * bias. A term whose factor is zero is not read.
template <class T>
void add_bias(const Tensor& product, const Tensor& bias, T alpha, T beta) {
  const Tensor operands[] = {product, bias};
  for_each_run(operands, [&](const Run& run) {
    T* out = reinterpret_cast<T*>(run.data[0]);
    const T* in = reinterpret_cast<const T*>(run.data[1]);
    const int64_t step = run.step[1] / static_cast<int64_t>(sizeof(T));
    for (int64_t i = 0; i < run.length; ++i) {
      out[i] = (alpha == 0 ? 0 : alpha * out[i]) + (beta == 0 ? 0 : beta * in[i * step]);
    }
  });
}

Tensors biased_product(const Call& call) {
  const Tensor product = matrix_product(call.tensor(1), call.tensor(2));
  const Tensor bias = call.tensor("self");
  with_compute_type(product.dtype(), [&]<class T>(T /*zero*/) {
    if constexpr (std::is_integral_v<T>) {
      add_bias(product, bias.to(product.dtype()), static_cast<uint64_t>(call.integer("alpha")),
               static_cast<uint64_t>(call.integer("beta")));
    } else {
      add_bias(product, bias.to(product.dtype()), static_cast<T>(call.real("alpha")),
               static_cast<T>(call.real("beta")));
    }
  });
  return {product.to(bias.dtype())};
}

void biased_rules(RuleSet& r) {
  const Tensor bias = r.call().tensor("self");
  const Tensor& out = r.outputs()[0];
  const auto shard = [](int dim) { return Placement::shard(dim); };
  const int columns = out.ndim() - 1;
  const int rows = columns - 1;
  for (int dim = 0; dim <= columns; ++dim) {
    std::vector<RuleSet::Placed> inputs;
    const int bias_dim = dim - (out.ndim() - bias.ndim());
    if (bias_dim >= 0 && bias.size(bias_dim) == out.size(dim)) inputs.push_back({"self", shard(bias_dim)});
    if (dim != columns) inputs.push_back({1, shard(dim)});
    if (dim != rows) inputs.push_back({2, shard(dim)});
    r.add(inputs, {shard(dim)});
  }
  if (!std::isfinite(r.call().real("alpha")) || !std::isfinite(r.call().real("beta"))) return;
  // The bias is pending too, so that it counts once.
  r.add({{"self", Placement::partial()}, {1, shard(columns)}, {2, shard(rows)}}, {Placement::partial()});
  r.linear({"self", 1}).linear({"self", 2});
}

void define_biased_product(Registry& registry, std::string_view schema, int ndim) {
  registry.define(schema)
      .shapes([ndim](const Call& call) { return biased_meta(call, ndim); })
      .kernel(biased_product)
      .rules(biased_rules)
      .samples([ndim](Sampler& s) {
        const DType dtype = s.numeric();
        SampledArguments sampled;
        const Shape shape = sample_factors(s, ndim, dtype, sampled.positional);
        sampled.positional.insert(sampled.positional.begin(), s.tensor(s.broadcastable(shape), dtype));
        if (s.chance()) sampled.keywords = {{"beta", s.number(dtype)}, {"alpha", s.number(dtype)}};
        return sampled;
      });
}

}  // namespace

void register_products(Registry& registry) {
  define_product(registry, "aten::mm(Tensor self, Tensor mat2) -> Tensor", 2).rules(bilinear("mk,kn->mn"));
  define_product(registry, "aten::bmm(Tensor self, Tensor mat2) -> Tensor", 3).rules(bilinear("bmk,bkn->bmn"));
  define_product(registry, "aten::dot(Tensor self, Tensor tensor) -> Tensor", 1).rules(bilinear("k,k->"));
  define_product(registry, "aten::vdot(Tensor self, Tensor other) -> Tensor", 1).propagation([](const Query& query) {
    return propagate_einsum(query, "k,k->", /*linear=*/true);
  });
  define_biased_product(
      registry, "aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor", 2);
  define_biased_product(
      registry, "aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
      3);
}

}  // namespace shardsim::ops::math
