// Ops that regroup a tensor's dims: `view`, and those that decompose into it.

#include <algorithm>

#include "ops/structure/memory_format.hpp"
#include "ops/structure/regroup.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::structure {
namespace {

/// Fills in a -1. Refuses sizes that do not hold exactly `count` elements.
Shape resolve_sizes(const Shape& sizes, int64_t count) {
  Shape shape = sizes;
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) {
    if (std::count(open, shape.end(), -1) > 1)
      refuse("only one size can be -1, but the sizes are {}", to_string(sizes));
    *open = 1;
    const int64_t known = element_count(shape);
    if (known == 0) refuse("the -1 in {} could be any size, since another size is 0", to_string(sizes));
    *open = count / known;
  }
  if (element_count(shape) != count) refuse("the sizes {} do not hold {} elements", to_string(sizes), count);
  return shape;
}

Shape viewed_shape(const Call& call) { return resolve_sizes(call.integers("size"), call.tensor("self").numel()); }

Tensors view(const Call& call) { return {call.tensor("self").reshape(viewed_shape(call))}; }

/// `shape` with the dims from `first` to `last` replaced.
Shape splice(const Shape& shape, int first, int last, const Shape& sizes) {
  Shape spliced(shape.begin(), shape.begin() + first);
  spliced.insert(spliced.end(), sizes.begin(), sizes.end());
  spliced.insert(spliced.end(), shape.begin() + last + 1, shape.end());
  return spliced;
}

std::vector<Traced> reshape(const TracedCall& call) {
  const Traced self = call.input("self");
  const Shape shape = resolve_sizes(call.integers("shape"), self.numel());
  if (view_strides(self.shape(), self.meta().strides(), shape)) return {self.call("view", {shape})};
  return {self.call("clone", {}, {{"memory_format", Constant::contiguous_format}}).call("_unsafe_view", {shape})};
}

std::vector<Traced> flatten(const TracedCall& call) {
  const Traced self = call.input("self");
  const int first = wrap_dim(call.integer("start_dim"), self.ndim());
  const int last = wrap_dim(call.integer("end_dim"), self.ndim());
  if (first > last) refuse("start_dim {} comes after end_dim {}", first, last);
  const Shape shape = at_least_1d(self.meta()).shape();
  const int64_t merged = element_count({shape.begin() + first, shape.begin() + last + 1});
  return {self.call("reshape", {splice(shape, first, last, {merged})})};
}

std::vector<Traced> unflatten(const TracedCall& call) {
  const Traced self = call.input("self");
  const Shape sizes = call.integers("sizes");
  if (self.ndim() == 0) refuse("a 0-d tensor has no dim to split");
  if (sizes.empty()) refuse("sizes is empty");
  const int dim = wrap_dim(call.integer("dim"), self.ndim());
  return {self.call("view", {splice(self.shape(), dim, dim, resolve_sizes(sizes, self.size(dim)))})};
}

std::vector<Traced> pixel_shuffle(const TracedCall& call) {
  const Traced self = call.input("self");
  const int64_t factor = call.integer("upscale_factor");
  if (self.ndim() < 3) refuse("self has shape {}, but needs channels, height and width", to_string(self.shape()));
  if (factor <= 0) refuse("upscale_factor is {}, but must be positive", factor);
  const int64_t block = multiply_sizes(factor, factor);
  if (self.size(-3) % block != 0) refuse("{} channels do not fill blocks of {} by {}", self.size(-3), factor, factor);

  const int channel = self.ndim() - 3;
  const int64_t channels = self.size(-3) / block;
  const Traced blocks = self.call("view", {splice(self.shape(), channel, channel, {channels, factor, factor})});
  // From [channels, factor, factor, height, width] to [channels, height, factor, width, factor].
  Shape order;
  for (int dim = 0; dim <= channel; ++dim) order.push_back(dim);
  order.insert(order.end(), {channel + 3, channel + 1, channel + 4, channel + 2});
  const Shape image = {channels, multiply_sizes(self.size(-2), factor), multiply_sizes(self.size(-1), factor)};
  const Traced shuffled =
      blocks.call("permute", {order}).call("view", {splice(self.shape(), channel, channel + 2, image)});
  return {shuffled.call("clone", {}, {{"memory_format", nearest_format(self.meta())}})};
}

/// Two shapes of as many elements, made by grouping the same factors in two ways.
SampledArguments sample_regrouping(Sampler& sampler) {
  Shape from;
  Shape to;
  for (const int64_t factor : sampler.shape(0, 4)) {
    for (Shape* shape : {&from, &to}) {
      if (shape->empty() || sampler.chance()) shape->push_back(1);
      shape->back() *= factor;
    }
  }
  if (sampler.chance(0.15)) std::reverse(to.begin(), to.end());
  if (!to.empty() && sampler.chance(0.3)) to.front() = -1;
  return {{sampler.tensor(from, sampler.any_dtype()), to}};
}

SampledArguments sample_flatten(Sampler& sampler) {
  const Shape shape = sampler.shape(1, 4);
  const auto ndim = static_cast<int64_t>(shape.size());
  const int64_t first = sampler.integer(0, ndim - 1);
  return {{sampler.tensor(shape, sampler.any_dtype()), first, sampler.integer(first, ndim - 1) - ndim}};
}

SampledArguments sample_unflatten(Sampler& sampler) {
  Shape shape = sampler.shape(1, 3);
  const int64_t dim = sampler.dim(shape.size());
  const int64_t inner = sampler.integer(1, 3);
  shape[wrap_dim(dim, std::ssize(shape))] *= inner;
  return {{sampler.tensor(shape, sampler.any_dtype()), dim, Shape{-1, inner}}};
}

SampledArguments sample_pixel_shuffle(Sampler& sampler) {
  Shape shape = sampler.shape(3, 4);
  const int64_t factor = sampler.integer(1, 2);
  shape[shape.size() - 3] = sampler.integer(1, 3) * factor * factor;
  return {{sampler.tensor(shape, sampler.any_dtype()), factor}};
}

}  // namespace

void register_reshapes(Registry& registry) {
  registry
      .define_all({"aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)",
                   "aten::_unsafe_view(Tensor self, SymInt[] size) -> Tensor"})
      .view(view)
      .strategies([](const Query& query) { return regrouping_strategies(query, viewed_shape(query.call)); })
      .size_argument("size")
      .samples(sample_regrouping);

  registry.define("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)")
      .decomposition(reshape)
      .size_argument("shape")
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_regrouping);
  registry.define("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)")
      .decomposition(flatten)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_flatten);
  registry.define("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)")
      .decomposition(unflatten)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_unflatten);
  registry.define("aten::pixel_shuffle(Tensor self, int upscale_factor) -> Tensor")
      .decomposition(pixel_shuffle)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_pixel_shuffle);
}

}  // namespace shardsim::ops::structure
