// A plugin with one op for each way to get a strategy. docs/plugins.md walks through it.

#include <cmath>
#include <shardsim/shardsim.hpp>
#include <vector>

namespace {

using namespace shardsim;

Tensor floats(const Call& call, const char* argument) {
  const Tensor tensor = call.tensor(argument);
  if (!is_floating(tensor.dtype())) refuse("{} must be floating-point, not {}", argument, describe(tensor));
  return tensor;
}

/// The mean of each row's squares, with one-axis rules.
void define_mean_square(Registry& registry) {
  registry.define("demo::mean_square(Tensor x) -> Tensor")
      .shapes([](const Call& call) -> Tensors {
        const Tensor x = floats(call, "x");
        if (x.ndim() != 2) refuse("x must be a matrix, not {}", describe(x));
        return {Tensor::meta({x.size(0)}, x.dtype())};
      })
      .kernel([](const Call& call) -> Tensors {
        const Tensor x = call.tensor("x");
        const std::vector<double> values = x.to_doubles();
        const auto columns = static_cast<size_t>(x.size(1));
        std::vector<double> means(static_cast<size_t>(x.size(0)));
        for (size_t i = 0; i < values.size(); ++i)
          means[i / columns] += values[i] * values[i] / static_cast<double>(columns);
        return {Tensor::of({x.size(0)}, means, x.dtype())};
      })
      .rules([](RuleSet& rules) {
        rules.add({{"x", Placement::shard(0)}}, {Placement::shard(0)});
        rules.add({{"x", Placement::shard(1)}}, {Placement::partial(Reduction::avg)}).if_even();
      })
      .samples([](Sampler& sampler) -> SampledArguments {
        return {{sampler.tensor(sampler.shape(2, 2), sampler.floating())}};
      });
}

/// x / (1 + |x|), with a whole-mesh strategy function.
void define_softsign(Registry& registry) {
  registry.define("demo::softsign(Tensor x) -> Tensor")
      .shapes([](const Call& call) -> Tensors { return {floats(call, "x")}; })
      .kernel([](const Call& call) -> Tensors {
        const Tensor x = call.tensor("x");
        std::vector<double> values = x.to_doubles();
        for (double& value : values) value /= 1 + std::abs(value);
        return {Tensor::of(x.shape(), values, x.dtype())};
      })
      .strategies([](const Query& query) {
        // Shards stay where they are, and whatever is pending is completed first.
        Placements placements = query.placements[0];
        for (Placement& placement : placements) {
          if (placement.is_partial()) placement = Placement::replicate();
        }
        return std::vector<Strategy>{{.inputs = {placements}, .outputs = {placements}}};
      });

  // Declaring a relative's schema is all that it takes.
  registry.declare("demo::softsign_(Tensor(a!) x) -> Tensor(a!)");
  registry.declare("demo::softsign.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)");
}

/// Each row times its own factor, with a propagation rule. Its decomposition serves as shapes and kernel.
void define_scale_rows(Registry& registry) {
  registry.define("demo::scale_rows(Tensor x, Tensor factors) -> Tensor")
      .decomposition([](const TracedCall& call) {
        const Traced x = call.input("x");
        const Traced factors = call.input("factors");
        if (x.ndim() != 2 || factors.shape() != Shape{x.size(0)}) refuse("x must be a matrix with one factor a row");
        return std::vector{x * factors.call("unsqueeze", {1})};
      })
      .propagation([](const Query& query) { return propagate_einsum(query, "mn,m->mn"); })
      .samples([](Sampler& sampler) -> SampledArguments {
        const Shape shape = sampler.shape(2, 2);
        return {{sampler.tensor(shape, DType::float32), sampler.tensor({shape[0]}, DType::float32)}};
      });
}

/// An op with nothing but a decomposition, from which its strategy is derived.
void define_swiglu(Registry& registry) {
  registry.define("demo::swiglu(Tensor a, Tensor b) -> Tensor").decomposition([](const TracedCall& call) {
    return std::vector{call.input("a").call("silu") * call.input("b")};
  });
}

}  // namespace

SHARDSIM_PLUGIN(registry) {
  define_mean_square(registry);
  define_softsign(registry);
  define_scale_rows(registry);
  define_swiglu(registry);
}
