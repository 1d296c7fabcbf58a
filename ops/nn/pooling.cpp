// Average and max pooling over the last two dims, and their backward passes.

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/support.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::nn {
namespace {

/// What one window covers of one dim: the pixels from `first`, by `step`, up to `end`.
struct Span {
  int64_t first = 0;
  int64_t end = 0;
  int64_t step = 1;
  /// Its length with the padding that it covers.
  int64_t padded = 0;
};

/// How windows slide along one dim.
struct Slide {
  int64_t size = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  /// If positive, this many windows adapt their sizes so as to cover the dim.
  int64_t adaptive = 0;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }

  /// Rounding up adds a last, short window, unless it would start in the padding.
  int64_t windows(bool round_up) const {
    const int64_t room = structure::add_sizes(size, 2 * padding + (round_up ? stride - 1 : 0)) - reach();
    if (room < 0) return 0;
    return room / stride + (round_up && room / stride * stride >= size + padding ? 0 : 1);
  }

  Span span(int64_t window) const {
    if (adaptive > 0) return {window * size / adaptive, ceil_div((window + 1) * size, adaptive)};
    const int64_t start = window * stride - padding;
    const int64_t first = start < 0 ? start + ceil_div(-start, dilation) * dilation : start;
    return {first, std::min(start + reach(), size), dilation, std::min(start + reach(), size + padding) - start};
  }
};

/// One output element's window.
struct Window {
  int64_t output = 0;
  /// The position of the first pixel of its plane, and that plane's width.
  int64_t plane = 0;
  int64_t width = 0;
  Span rows;
  Span columns;

  /// Pixels are numbered within the plane.
  template <class Visit>
  void for_each_pixel(Visit visit) const {
    for (int64_t row = rows.first; row < rows.end; row += rows.step) {
      for (int64_t column = columns.first; column < columns.end; column += columns.step) visit(row * width + column);
    }
  }
};

class Pooling {
 public:
  explicit Pooling(const Call& call) : input_(call.tensor("self").shape()), output_(input_) {
    if (!call.has("kernel_size")) {
      adapt_to(call.has("output_size") ? per_dim(call, "output_size", 2, 1) : call.tensor("grad_output").shape());
      return;
    }
    const Shape kernel = per_dim(call, "kernel_size", 2, 1);
    const Shape stride = call.integers("stride").empty() ? kernel : per_dim(call, "stride", 2, 1);
    const Shape padding = per_dim(call, "padding", 2, 0);
    const Shape dilation = call.has("dilation") ? per_dim(call, "dilation", 2, 1) : Shape{1, 1};
    for (size_t i = 0; i < 2; ++i) {
      const size_t dim = input_.size() - 2 + i;
      if (padding[i] > kernel[i] / 2) {
        refuse("padding is {}, but must be at most half of kernel_size {}", to_string(padding), to_string(kernel));
      }
      slides_[i] = {input_[dim], kernel[i], stride[i], padding[i], dilation[i]};
      output_[dim] = slides_[i].windows(call.flag("ceil_mode"));
      if (output_[dim] < 1) refuse("kernel_size {} does not fit self's shape {}", to_string(kernel), to_string(input_));
    }
  }

  const Shape& output_shape() const { return output_; }

  void for_each_window(FunctionRef<void(const Window&)> visit) const {
    const int64_t rows = output_[output_.size() - 2];
    const int64_t columns = output_.back();
    const int64_t count = element_count(output_);
    for (int64_t i = 0; i < count; ++i) {
      visit({i, i / (rows * columns) * slides_[0].size * slides_[1].size, slides_[1].size,
             slides_[0].span(i / columns % rows), slides_[1].span(i % columns)});
    }
  }

 private:
  void adapt_to(const Shape& output) {
    if (output.size() < 2) refuse("grad_output has shape {}, but must have as many dims as self", to_string(output));
    for (size_t i = 0; i < 2; ++i) {
      const size_t dim = input_.size() - 2 + i;
      output_[dim] = output[output.size() - 2 + i];
      slides_[i] = {.size = input_[dim], .adaptive = output_[dim]};
    }
  }

  Shape input_;
  Shape output_;
  Slide slides_[2];
};

/// Checks what all these ops share, and gives the forward result.
Tensor pooled_meta(const Call& call) {
  const Tensor self = call.tensor("self");
  if (self.ndim() < 3 || self.ndim() > 4 || size_between(self.shape(), self.ndim() - 3, self.ndim()) == 0) {
    refuse("self has shape {}, but must have 3 or 4 dims, of which only the batch may be empty",
           to_string(self.shape()));
  }
  if (self.dtype() == DType::boolean) refuse("self is {}, but must hold numbers", describe(self));
  return image_like(Pooling(call).output_shape(), self.dtype(), {self});
}

Tensor average_meta(const Call& call) {
  if (call.tensor("self").dtype() != DType::int64) require_floating(call, "self");
  if (call.has("divisor_override") && call.integer("divisor_override") == 0) refuse("divisor_override must not be 0");
  return pooled_meta(call);
}

Tensors gradient_shapes(const Call& call, const Tensor& pooled) {
  const Tensor self = call.tensor("self");
  require_dtype(call, "grad_output", self.dtype());
  require_shape(call, "grad_output", pooled.shape());
  require_dtype(call, "indices", DType::int64);
  require_shape(call, "indices", pooled.shape());
  return {image_like(self.shape(), self.dtype(), {self})};
}

/// How an average divides the sum of a window.
class Divisor {
 public:
  explicit Divisor(const Call& call)
      : fixed_(call.has("divisor_override") ? call.integer("divisor_override") : 0),
        counts_padding_(call.flag("count_include_pad")) {}

  /// Integers are truncated.
  template <class T>
  T divide(T value, const Window& window) const {
    const int64_t divisor = fixed_ != 0 ? fixed_ : length(window.rows) * length(window.columns);
    // The lowest integer has no negation; it wraps, as in every other op.
    if (std::is_integral_v<T> && divisor == -1) return wrapping_add(T{1}, T{-1} - value);
    return value / static_cast<T>(divisor);
  }

 private:
  int64_t length(const Span& span) const { return counts_padding_ ? span.padded : span.end - span.first; }

  int64_t fixed_;
  bool counts_padding_;
};

/// Runs `compute(result, input)` on dense elements of the compute type. The result starts as zeros.
template <class Compute>
Tensor pooled_with(const Tensor& input, const Shape& result_shape, Compute compute) {
  const Tensor dense = input.dense(compute_dtype(input.dtype()));
  const Tensor result = Tensor::zeros(result_shape, dense.dtype());
  with_compute_type(input.dtype(), [&]<class T>(T) { compute(result.data<T>(), dense.data<T>()); });
  return result.to(input.dtype());
}

Tensors average(const Call& call) {
  const Pooling pooling(call);
  const Divisor divisor(call);
  return {pooled_with(call.tensor("self"), pooling.output_shape(), [&]<class T>(T* result, const T* input) {
    pooling.for_each_window([&](const Window& window) {
      T sum = 0;
      window.for_each_pixel([&](int64_t pixel) { sum = wrapping_add(sum, input[window.plane + pixel]); });
      result[window.output] = divisor.divide(sum, window);
    });
  })};
}

Tensors average_backward(const Call& call) {
  const Divisor divisor(call);
  return {pooled_with(call.tensor("grad_output"), call.tensor("self").shape(), [&]<class T>(T* result, const T* grad) {
    Pooling(call).for_each_window([&](const Window& window) {
      const T share = divisor.divide(grad[window.output], window);
      T* plane = result + window.plane;
      window.for_each_pixel([&](int64_t pixel) { plane[pixel] = wrapping_add(plane[pixel], share); });
    });
  })};
}

/// As in ATen, the first of equal maxima wins, and the last NaN.
Tensors maximum(const Call& call) {
  const Tensor self = call.tensor("self");
  const Pooling pooling(call);
  const Tensor indices = Tensor::empty(pooling.output_shape(), DType::int64);
  const double lowest =
      is_floating(self.dtype()) ? -std::numeric_limits<double>::infinity() : lowest_value(self.dtype());
  const Tensor values = pooled_with(self, indices.shape(), [&]<class T>(T* result, const T* input) {
    pooling.for_each_window([&](const Window& window) {
      auto best = static_cast<T>(lowest);
      int64_t index = window.rows.first * window.width + window.columns.first;
      window.for_each_pixel([&](int64_t pixel) {
        const T value = input[window.plane + pixel];
        if (value > best || std::isnan(value)) {
          best = value;
          index = pixel;
        }
      });
      result[window.output] = best;
      indices.data<int64_t>()[window.output] = index;
    });
  });
  return {values, indices};
}

Tensors maximum_backward(const Call& call) {
  const Tensor self = call.tensor("self");
  const int64_t pixels = self.size(-2) * self.size(-1);
  const std::vector<int64_t> indices = call.tensor("indices").to_integers();
  return {pooled_with(call.tensor("grad_output"), self.shape(), [&]<class T>(T* result, const T* grad) {
    Pooling(call).for_each_window([&](const Window& window) {
      const int64_t index = indices[window.output];
      if (index < 0 || index >= pixels) refuse("index {} is out of range for a plane of {} pixels", index, pixels);
      result[window.plane + index] = wrapping_add(result[window.plane + index], grad[window.output]);
    });
  })};
}

void shard_planes(RuleSet& rules) {
  for (int dim = 0; dim < rules.call().tensor("self").ndim() - 2; ++dim) {
    const Placement shard = Placement::shard(dim);
    rules.add({{"grad_output", shard}, {"self", shard}, {"indices", shard}}, {shard});
  }
}

/// An average of integers is truncated, and so not linear.
void average_rules(RuleSet& rules, const char* averaged) {
  shard_planes(rules);
  if (is_floating(rules.outputs()[0].dtype())) rules.linear({averaged});
}

/// Windows that tile or overlap an image, and the shape that they give.
struct SampledPooling {
  explicit SampledPooling(Sampler& s) : input(s.shape(1, 2)), output(input), round_up(s.chance(0.3)) {
    Shape kernel, stride, padding;
    for (int dim = 0; dim < 2; ++dim) {
      kernel.push_back(s.integer(1, 3));
      stride.push_back(s.integer(1, 2));
      padding.push_back(s.integer(0, kernel.back() / 2));
      input.push_back(s.integer(kernel.back(), 4));
      output.push_back(Slide{input.back(), kernel.back(), stride.back(), padding.back()}.windows(round_up));
    }
    windows = {kernel, stride, padding};
  }

  SampledArguments average(Sampler& s, Values tensors) const {
    tensors.insert(tensors.end(), windows.begin(), windows.end());
    tensors.insert(tensors.end(), {round_up, s.chance(), s.chance(0.7) ? Value() : Value(s.pick<int>({-2, 3}))});
    return {tensors};
  }
  SampledArguments maximum(Values tensors) const {
    tensors.insert(tensors.end(), windows.begin(), windows.end());
    tensors.insert(tensors.end(), {Shape{1, 1}, round_up});
    return {tensors};
  }

  Shape input;
  Shape output;
  bool round_up;
  Values windows;
};

DType sample_dtype(Sampler& s) { return s.chance(0.8) ? s.floating() : DType::int64; }

void register_average(Registry& registry) {
  registry
      .define(
          "aten::avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, bool ceil_mode=False, "
          "bool count_include_pad=True, int? divisor_override=None) -> Tensor")
      .shapes([](const Call& call) { return Tensors{average_meta(call)}; })
      .kernel(average)
      .rules([](RuleSet& rules) { average_rules(rules, "self"); })
      .local_step(unchecked(average))
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        return drawn.average(s, {s.tensor(drawn.input, sample_dtype(s))});
      });
  registry
      .define(
          "aten::avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, "
          "int[2] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor")
      .shapes([](const Call& call) { return gradient_shapes(call, average_meta(call)); })
      .kernel(average_backward)
      .rules([](RuleSet& rules) {
        average_rules(rules, "grad_output");
        leave_pending(rules, "self");
      })
      .local_step(unchecked(average_backward))
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        const DType dtype = sample_dtype(s);
        return drawn.average(s, {s.tensor(drawn.output, dtype), s.tensor(drawn.input, dtype)});
      });
}

/// A mean lets the pixels stay sharded.
std::vector<Traced> adaptive_average(const TracedCall& call) {
  const Shape shape = average_meta(call).shape();
  const Traced self = call.input("self");
  if (shape.rbegin()[0] == 1 && shape.rbegin()[1] == 1) return {self.call("mean.dim", {Shape{-2, -1}, true})};
  return {self.call("_adaptive_avg_pool2d", {call.forward("output_size")})};
}

void register_adaptive_average(Registry& registry) {
  const auto sample = [](Sampler& s) {
    const SampledPooling drawn(s);
    return SampledArguments{{s.tensor(drawn.input, s.floating()), Shape{s.integer(1, 3), s.integer(1, 3)}}};
  };
  registry.define("aten::adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor")
      .decomposition(adaptive_average)
      .samples(sample);
  registry.define("aten::_adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor")
      .shapes([](const Call& call) { return Tensors{average_meta(call)}; })
      .kernel(average)
      .rules([](RuleSet& rules) { average_rules(rules, "self"); })
      .local_step(unchecked(average))
      .samples(sample);
  registry.define("aten::_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor")
      .shapes([](const Call& call) { return gradient_shapes(call, average_meta(call)); })
      .kernel(average_backward)
      .rules([](RuleSet& rules) {
        average_rules(rules, "grad_output");
        leave_pending(rules, "self");
      })
      .local_step(unchecked(average_backward))
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        const DType dtype = s.floating();
        return SampledArguments{{s.tensor(drawn.output, dtype), s.tensor(drawn.input, dtype)}};
      });
}

/// `leading`, then the call's description of its windows.
Values with_windows(const TracedCall& call, Values leading) {
  for (const char* name : {"kernel_size", "stride", "padding", "dilation", "ceil_mode"}) {
    leading.push_back(call.forward(name));
  }
  return leading;
}

std::vector<Traced> maxima_and_indices(const TracedCall& call) {
  return call.call_many("max_pool2d_with_indices", with_windows(call, {call.forward("self")}));
}

std::vector<Traced> maximum_backward_without_indices(const TracedCall& call) {
  Values arguments = with_windows(call, {call.forward("grad_output"), call.forward("self")});
  arguments.push_back(maxima_and_indices(call)[1]);
  return {call.call("max_pool2d_with_indices_backward", arguments)};
}

void register_maximum_without_indices(Registry& registry) {
  const std::string rest =
      "Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, int[2] dilation=1, "
      "bool ceil_mode=False) -> Tensor";
  registry.define("aten::max_pool2d(" + rest)
      .decomposition([](const TracedCall& call) { return std::vector{maxima_and_indices(call)[0]}; })
      .no_accumulation()
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        return drawn.maximum({s.tensor(drawn.input, sample_dtype(s))});
      });
  registry.define("aten::max_pool2d_backward(Tensor grad_output, " + rest)
      .decomposition(maximum_backward_without_indices)
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        const DType dtype = s.floating();
        return drawn.maximum({s.tensor(drawn.output, dtype), s.tensor(drawn.input, dtype)});
      });
}

void register_maximum(Registry& registry) {
  registry
      .define(
          "aten::max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
          "int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)")
      .shapes([](const Call& call) {
        const Tensor values = pooled_meta(call);
        return Tensors{values, Tensor::meta(values.shape(), values.strides(), DType::int64)};
      })
      .kernel(maximum)
      .rules(shard_planes)
      .local_step(unchecked(maximum))
      .no_accumulation()
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        return drawn.maximum({s.tensor(drawn.input, sample_dtype(s))});
      });
  registry
      .define(
          "aten::max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, "
          "int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor")
      .shapes([](const Call& call) { return gradient_shapes(call, pooled_meta(call)); })
      .kernel(maximum_backward)
      .rules([](RuleSet& rules) {
        shard_planes(rules);
        rules.linear({"grad_output"});
        leave_pending(rules, "self");
      })
      .local_step(unchecked(maximum_backward))
      .samples([](Sampler& s) {
        const SampledPooling drawn(s);
        const DType dtype = s.floating();
        SampledArguments arguments = drawn.maximum({s.tensor(drawn.output, dtype), s.tensor(drawn.input, dtype)});
        arguments.positional.push_back(s.indices(drawn.output, drawn.input.rbegin()[0] * drawn.input.rbegin()[1]));
        return arguments;
      });
}

}  // namespace

void register_pooling(Registry& registry) {
  register_average(registry);
  register_adaptive_average(registry);
  register_maximum(registry);
  register_maximum_without_indices(registry);
}

}  // namespace shardsim::ops::nn
