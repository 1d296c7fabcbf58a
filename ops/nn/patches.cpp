// `im2col` lays the patches of an image out as columns, and `col2im` adds them back.

#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/addressing.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::nn {
namespace {

using structure::add_sizes;
using structure::multiply_sizes;

/// How a kernel slides over a plane of pixels.
class Patches {
 public:
  Patches(const Call& call, Shape plane)
      : plane_(std::move(plane)),
        kernel_(per_dim(call, "kernel_size", 2, 1)),
        dilation_(per_dim(call, "dilation", 2, 1)),
        padding_(per_dim(call, "padding", 2, 0)),
        stride_(per_dim(call, "stride", 2, 1)) {
    for (size_t i = 0; i < 2; ++i) {
      const int64_t room = add_sizes(plane_[i], 2 * padding_[i]) - (kernel_[i] - 1) * dilation_[i] - 1;
      if (room < 0) refuse("kernel_size {} does not fit a plane of {}", to_string(kernel_), to_string(plane_));
      counts_.push_back(room / stride_[i] + 1);
    }
  }

  int64_t taps() const { return kernel_[0] * kernel_[1]; }
  int64_t count() const { return element_count(counts_); }

  /// For each plane of contiguous `images`, each tap and each patch: its pixel, unless that is padding.
  structure::Addresses addresses(const Tensor& images) const {
    const Tensor offsets = Tensor::empty({taps(), count()}, DType::int64);
    auto* offset = offsets.data<int64_t>();
    for (int64_t tap = 0; tap < taps(); ++tap) {
      for (int64_t patch = 0; patch < count(); ++patch) {
        const int64_t row = patch / counts_[1] * stride_[0] + tap / kernel_[1] * dilation_[0] - padding_[0];
        const int64_t column = patch % counts_[1] * stride_[1] + tap % kernel_[1] * dilation_[1] - padding_[1];
        const bool inside = row >= 0 && row < plane_[0] && column >= 0 && column < plane_[1];
        *offset++ = inside ? row * plane_[1] + column : structure::kAbsent;
      }
    }
    const int64_t planes = size_between(images.shape(), 0, images.ndim() - 2);
    return {{planes, taps(), count()}, {element_count(plane_), 0, 0}, offsets};
  }

 private:
  Shape plane_;
  Shape kernel_;
  Shape dilation_;
  Shape padding_;
  Shape stride_;
  Shape counts_;
};

Tensors image_to_columns(const Call& call) {
  const Tensor self = call.tensor("self");
  if (self.ndim() < 3 || self.ndim() > 4) refuse("self is {}, but must have 3 or 4 dims", describe(self));
  const Patches patches(call, {self.size(-2), self.size(-1)});
  Shape shape(self.shape().begin(), self.shape().end() - 3);
  shape.insert(shape.end(), {multiply_sizes(self.size(-3), patches.taps()), patches.count()});
  if (self.is_meta()) return {Tensor::meta(shape, self.dtype())};
  return {structure::read_at(self.contiguous(), patches.addresses(self)).reshape(shape)};
}

Tensors columns_to_image(const Call& call) {
  const Tensor self = call.tensor("self");
  require_floating(call, "self");
  const Shape plane = per_dim(call, "output_size", 2, 1);
  const Patches patches(call, plane);
  if (self.ndim() < 2 || self.ndim() > 3 || self.size(-2) % patches.taps() != 0 || self.size(-1) != patches.count()) {
    refuse("self is {}, but must end in a multiple of {} and in {}, with at most a batch before", describe(self),
           patches.taps(), patches.count());
  }
  Shape shape(self.shape().begin(), self.shape().end() - 2);
  shape.insert(shape.end(), {self.size(-2) / patches.taps(), plane[0], plane[1]});
  if (self.is_meta()) return {Tensor::meta(shape, self.dtype())};
  const Tensor images = Tensor::zeros(shape, compute_dtype(self.dtype()));
  const structure::Addresses addresses = patches.addresses(images);
  structure::combine_at(images, addresses, self.reshape(addresses.shape), Reduction::sum);
  return {images.to(self.dtype())};
}

/// The batch may be cut, and the channels if each rank keeps all their taps.
void shard_images(RuleSet& rules, const Tensor& images) {
  const int channels = images.ndim() - 3;
  if (channels > 0) rules.add({{"self", Placement::shard(0)}}, {Placement::shard(0)});
  rules.add({{"self", Placement::shard(channels)}}, {Placement::shard(channels)}).if_even().plain_shards();
}

}  // namespace

void register_patches(Registry& registry) {
  const std::string sliding = "int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride) -> Tensor";
  registry.define("aten::im2col(Tensor self, " + sliding)
      .shapes_and_kernel(image_to_columns)
      .rules([](RuleSet& rules) { shard_images(rules.moves({"self"}, 0), rules.call().tensor("self")); })
      .no_accumulation()
      .samples([](Sampler& s) {
        Shape shape = s.shape(1, 2);
        shape.insert(shape.end(), {s.integer(3, 4), s.integer(3, 4)});
        return SampledArguments{{s.tensor(shape, s.floating()), Shape{2, s.integer(1, 2)},
                                 Shape{s.integer(1, 2), s.integer(1, 2)}, Shape{s.integer(0, 1), s.integer(0, 1)},
                                 Shape{s.integer(1, 2), s.integer(1, 2)}}};
      });
  registry.define("aten::col2im(Tensor self, SymInt[2] output_size, " + sliding)
      .shapes_and_kernel(columns_to_image)
      .rules([](RuleSet& rules) { shard_images(rules.linear({"self"}), rules.outputs()[0]); })
      .samples([](Sampler& s) {
        const int64_t padding = s.integer(0, 1);
        Shape shape = s.shape(1, 2);
        shape.back() *= 2;
        shape.push_back((2 + 2 * padding) * (2 + 2 * padding));
        return SampledArguments{{s.tensor(shape, s.floating()), Shape{3, 2}, Shape{2, 1}, Shape{1, 1},
                                 Shape{padding, padding}, Shape{1, 1}}};
      });
}

}  // namespace shardsim::ops::nn
