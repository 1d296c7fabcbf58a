// Views that rename, add or drop dims.

#include <algorithm>
#include <numeric>

#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::structure {
namespace {

/// In a list of source dims, a result dim that no dim of `self` becomes.
constexpr int64_t kNewDim = -1;

Shape own_dims(const Call& call) {
  Shape dims(call.tensor("self").shape().size());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

/// The rules of a view whose result dim i is dim `sources[i]` of `self`.
void follow_sources(RuleSet& rules, const Shape& sources) {
  Shape result_dims(rules.call().tensor("self").shape().size(), -1);
  for (size_t dim = 0; dim < sources.size(); ++dim) {
    if (sources[dim] != kNewDim) result_dims[sources[dim]] = static_cast<int64_t>(dim);
  }
  shards_follow(rules, "self", result_dims);
  rules.moves({"self"});
}

/// Takes the listed dims in that order. Those left out must have size 1.
Tensor pick_dims(const Tensor& tensor, const Shape& sources) {
  Shape shape;
  Shape strides;
  for (const int64_t dim : sources) {
    shape.push_back(tensor.shape()[dim]);
    strides.push_back(tensor.strides()[dim]);
  }
  return tensor.as_strided(shape, strides);
}

/// Defines a view that only picks dims. They are chosen on global sizes, since a piece may have
/// a dim of size 1 that the whole tensor has not.
OpBuilder define_picking(Registry& registry, const char* schema, Shape (*sources)(const Call&)) {
  return registry.define(schema)
      .view([=](const Call& call) { return Tensors{pick_dims(call.tensor("self"), sources(call))}; })
      .rules([=](RuleSet& rules) { follow_sources(rules, sources(rules.call())); })
      .local_step(
          [=](const LocalCall& local) { return Tensors{pick_dims(local.call.tensor("self"), sources(local.global))}; });
}

Shape permuted_dims(const Call& call) {
  const Shape dims = call.integers("dims");
  const int ndim = call.tensor("self").ndim();
  if (std::ssize(dims) != ndim) refuse("dims is {}, but must name each of {} dims", to_string(dims), ndim);
  return distinct_dims(dims, ndim);
}

Shape transposed_dims(const Call& call) {
  Shape dims = own_dims(call);
  const int first = wrap_dim(call.integer("dim0"), std::ssize(dims));
  const int second = wrap_dim(call.integer("dim1"), std::ssize(dims));
  if (first != second) std::swap(dims[first], dims[second]);
  return dims;
}

Shape matrix_transposed_dims(const Call& call) {
  const Shape dims = own_dims(call);
  if (dims.size() > 2) refuse("self has {} dims, but may have at most 2", dims.size());
  return {dims.rbegin(), dims.rend()};
}

Shape dims_after_squeeze(const Call& call) {
  const Tensor self = call.tensor("self");
  Shape dims = own_dims(call);
  Shape named = dims;
  if (call.has("dim")) {
    named = distinct_dims(call.value("dim").is_list() ? call.integers("dim") : Shape{call.integer("dim")}, self.ndim());
  }
  std::erase_if(dims,
                [&](int64_t dim) { return self.size(dim) == 1 && std::count(named.begin(), named.end(), dim) > 0; });
  return dims;
}

void unsqueeze_rules(RuleSet& rules) {
  Shape sources = own_dims(rules.call());
  sources.insert(sources.begin() + wrap_dim(rules.call().integer("dim"), std::ssize(sources) + 1), kNewDim);
  follow_sources(rules, sources);
}

Tensors expand(const Call& call) {
  const Tensor self = call.tensor("self");
  Shape shape = call.integers("size");
  const int64_t added = std::ssize(shape) - self.ndim();
  for (int64_t dim = std::max<int64_t>(added, 0); dim < std::ssize(shape); ++dim) {
    if (shape[dim] == -1) shape[dim] = self.size(dim - added);
  }
  check_broadcasts_to("self", self.shape(), shape);
  return {self.expand(shape)};
}

/// A broadcast dim is never cut: all its positions are the same elements of the base.
void expand_rules(RuleSet& rules) {
  const Shape& shape = rules.outputs().front().shape();
  Shape sources;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    const Placement source = broadcast_shard(rules.call().tensor("self").shape(), shape, dim);
    sources.push_back(source.is_shard() ? source.dim : kNewDim);
  }
  follow_sources(rules, sources);
}

/// The dims of `self` other than those of the matrix.
Shape batch_dims(const Call& call) {
  Shape dims = own_dims(call);
  for (const int64_t dim : distinct_dims({call.integer("dim1"), call.integer("dim2")}, std::ssize(dims))) {
    std::erase(dims, dim);
  }
  return dims;
}

Tensors diagonal(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor batch = pick_dims(self, batch_dims(call));
  const int rows = wrap_dim(call.integer("dim1"), self.ndim());
  const int columns = wrap_dim(call.integer("dim2"), self.ndim());
  const int64_t offset = std::clamp(call.integer("offset"), -self.size(rows), self.size(columns));
  const int64_t first_row = std::max<int64_t>(-offset, 0);
  const int64_t first_column = std::max<int64_t>(offset, 0);

  Shape shape = batch.shape();
  Shape strides = batch.strides();
  shape.push_back(std::min(self.size(rows) - first_row, self.size(columns) - first_column));
  strides.push_back(self.strides()[rows] + self.strides()[columns]);
  const int64_t start = first_row * self.strides()[rows] + first_column * self.strides()[columns];
  return {self.as_strided(shape, strides, element_count(shape) == 0 ? 0 : start)};
}

/// A shape that is likely to have dims of size 1.
Shape shape_with_ones(Sampler& sampler) {
  Shape shape = sampler.shape(0, 4);
  for (int64_t& size : shape) size = sampler.chance(0.4) ? 1 : size;
  return shape;
}

SampledArguments sample_expand(Sampler& sampler) {
  Shape shape = sampler.shape(0, 4);
  const Shape own = sampler.broadcastable(shape);
  if (!own.empty() && sampler.chance(0.3)) shape.back() = -1;
  return {{sampler.tensor(own, sampler.any_dtype()), shape}};
}

SampledArguments sample_diagonal(Sampler& sampler) {
  const Shape shape = sampler.shape(2, 4);
  const Shape dims = sampler.permutation(std::ssize(shape));
  return {{sampler.tensor(shape, sampler.any_dtype()), sampler.integer(-2, 2), dims[0], dims[1]}};
}

void register_reorderings(Registry& registry) {
  registry
      .define_all({"aten::alias(Tensor(a) self) -> Tensor(a)", "aten::detach(Tensor(a) self) -> Tensor(a)",
                   "aten::lift_fresh(Tensor(a) self) -> Tensor(a)"})
      .view([](const Call& call) { return call.tensors(); })
      .rules(follow_self)
      .samples(sample_one_tensor);
  define_picking(registry, "aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", permuted_dims)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(0, 4);
        return {{s.tensor(shape, s.any_dtype()), s.permutation(std::ssize(shape))}};
      });
  define_picking(registry, "aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", transposed_dims)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(0, 4);
        return {{s.tensor(shape, s.any_dtype()), s.dim(shape.size()), s.dim(shape.size())}};
      });
  define_picking(registry, "aten::t(Tensor(a) self) -> Tensor(a)", matrix_transposed_dims)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(0, 2);
        return {{s.tensor(shape, s.any_dtype())}};
      });
}

void register_squeezes(Registry& registry) {
  define_picking(registry, "aten::squeeze(Tensor(a) self) -> Tensor(a)", dims_after_squeeze)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = shape_with_ones(s);
        return {{s.tensor(shape, s.any_dtype())}};
      });
  define_picking(registry, "aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)", dims_after_squeeze)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = shape_with_ones(s);
        return {{s.tensor(shape, s.any_dtype()), s.dim(shape.size())}};
      });
  define_picking(registry, "aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", dims_after_squeeze)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = shape_with_ones(s);
        return {{s.tensor(shape, s.any_dtype()), s.dims(shape.size())}};
      });
  registry.define("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)")
      .view([](const Call& call) { return Tensors{call.tensor("self").unsqueeze(call.integer("dim"))}; })
      .rules(unsqueeze_rules)
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(0, 3);
        return {{s.tensor(shape, s.any_dtype()), s.dim(shape.size() + 1)}};
      });
}

}  // namespace

void register_views(Registry& registry) {
  register_reorderings(registry);
  register_squeezes(registry);
  registry.define("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)")
      .view(expand)
      .rules(expand_rules)
      .size_argument("size")
      .cache_key({.from_position = 1})
      .samples(sample_expand);
  registry.define("aten::diagonal(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)")
      .view(diagonal)
      .rules([](RuleSet& rules) { follow_sources(rules, batch_dims(rules.call())); })
      .samples(sample_diagonal);
}

}  // namespace shardsim::ops::structure
