// The negative log-likelihood loss. Where classes are sharded, each rank picks the targets that it holds.

#include <algorithm>

#include "ops/nn/families.hpp"
#include "ops/nn/loss_reduction.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {
namespace {

int class_dim(const Tensor& scores) { return scores.ndim() > 1 ? 1 : 0; }

/// `sizes` without the class dim's entry.
template <class Sizes>
Sizes per_sample(Sizes sizes) {
  sizes.erase(sizes.begin() + (sizes.size() > 1 ? 1 : 0));
  return sizes;
}

/// As in ATen, a lone sample's loss is a sum even if no reduction is asked for.
bool keeps_samples(const Call& call) { return loss_reduction(call) == kNoReduction && call.tensor("self").ndim() > 1; }

void check_arguments(const Call& call, int max_dims) {
  const Tensor self = call.tensor("self");
  const Tensor target = call.tensor("target");
  loss_reduction(call);
  require_floating(call, "self");
  if (self.ndim() < 1 || self.ndim() > max_dims) {
    refuse("self has {} dims, but must have from 1 to {}", self.ndim(), max_dims);
  }
  if (target.dtype() != DType::uint8) require_dtype(call, "target", DType::int64);
  if (self.ndim() > 1 || target.shape() != Shape{1}) require_shape(call, "target", per_sample(self.shape()));
  require_dtype(call, "weight", self.dtype());
  require_shape(call, "weight", {self.size(class_dim(self))});
}

Tensors forward_shapes(const Call& call, int max_dims) {
  check_arguments(call, max_dims);
  const Tensor self = call.tensor("self");
  return {Tensor::meta(keeps_samples(call) ? per_sample(self.shape()) : Shape{}, self.dtype()),
          Tensor::meta({}, self.dtype())};
}

Tensors backward_shapes(const Call& call) {
  check_arguments(call, 2);
  const Tensor self = call.tensor("self");
  const Tensor grad = call.tensor("grad_output");
  require_dtype(call, "grad_output", self.dtype());
  if (keeps_samples(call) || grad.shape() != Shape{1}) {
    require_shape(call, "grad_output", keeps_samples(call) ? Shape{self.size(0)} : Shape{});
  }
  if (call.tensor("total_weight").numel() != 1) require_shape(call, "total_weight", {});
  return {Tensor::meta(self.shape(), self.dtype())};
}

/// The classes that a piece of the scores holds, out of `count`.
struct Classes {
  int64_t count = 0;
  IndexSet held;

  /// The position of a class in the piece, or -1.
  int64_t find(int64_t label) const {
    int64_t before = 0;
    for (const IndexRange& range : held) {
      if (label >= range.start && label - range.start < range.length) return before + label - range.start;
      before += range.length;
    }
    return -1;
  }
};

Classes all_classes(const Call& call) {
  const Tensor self = call.tensor("self");
  const int64_t count = self.size(class_dim(self));
  return {count, {{0, count}}};
}

Classes held_classes(const LocalCall& local, const Layout& layout) {
  return {all_classes(local.global).count, layout[class_dim(local.global.tensor("self"))]};
}

/// Calls `visit(sample, label, weight)` for each sample of `target` that is not ignored.
template <class Visit>
void for_each_label(const Call& call, const Tensor& target, int64_t class_count, Visit visit) {
  const int64_t ignored = call.integer("ignore_index");
  const Tensor weight = call.tensor("weight");
  const std::vector<int64_t> labels = target.to_integers();
  for (int64_t sample = 0; sample < target.numel(); ++sample) {
    const int64_t label = labels[sample];
    if (label == ignored) continue;
    if (label < 0 || label >= class_count) refuse("target {} is out of range for {} classes", label, class_count);
    visit(sample, label, weight.defined() ? weight.at(label).to_double() : 1.0);
  }
}

/// `own_target` has the labels of the samples in `self`. The total weight is that of the call's whole `target`.
Tensors forward(const Call& call, const Tensor& own_target, const Classes& classes) {
  const Tensor self = call.tensor("self");
  const int64_t width = self.size(class_dim(self));
  const int64_t inner = size_between(self.shape(), class_dim(self) + 1, self.ndim());
  std::vector<double> losses(own_target.numel());
  for_each_label(call, own_target, classes.count, [&](int64_t sample, int64_t label, double weight) {
    const int64_t column = classes.find(label);
    if (column < 0) return;
    losses[sample] = -weight * self.at((sample / inner * width + column) * inner + sample % inner).to_double();
  });
  if (keeps_samples(call)) {
    return {Tensor::of(own_target.shape(), losses, self.dtype()), Tensor::zeros({}, self.dtype())};
  }

  double sum = 0;
  for (const double loss : losses) sum += loss;
  double total = 0;
  for_each_label(call, call.tensor("target"), classes.count, [&](int64_t, int64_t, double weight) { total += weight; });
  return {Tensor::full({}, loss_reduction(call) == kMean ? sum / total : sum, self.dtype()),
          Tensor::full({}, total, self.dtype())};
}

Tensors forward_step(const LocalCall& local) {
  const Layout layout = local.layout("self");
  const Tensor target = local.call.tensor("target");
  const bool target_is_whole = loss_reduction(local.call) == kMean && layout.size() > 1;
  return forward(local.call, target_is_whole ? take_piece(target, per_sample(layout)) : target,
                 held_classes(local, layout));
}

Tensors backward(const Call& call, const Classes& classes) {
  const Tensor self = call.tensor("self");
  const Tensor grad = call.tensor("grad_output");
  const Tensor result = Tensor::zeros(self.shape(), self.dtype());
  const double divisor = loss_reduction(call) == kMean ? call.tensor("total_weight").at(0).to_double() : 1.0;
  const bool grad_per_sample = keeps_samples(call);
  for_each_label(call, call.tensor("target"), classes.count, [&](int64_t sample, int64_t label, double weight) {
    const int64_t column = classes.find(label);
    if (column < 0) return;
    const double incoming = grad.at(grad_per_sample ? sample : 0).to_double();
    result.set(sample * self.size(-1) + column, -weight * (incoming / divisor));
  });
  return {result};
}

void forward_rules(RuleSet& rules) {
  const Tensor self = rules.call().tensor("self");
  for (int dim = 0; dim < self.ndim(); ++dim) {
    const Placement shard = Placement::shard(dim);
    const Placement samples = Placement::shard(std::max(dim - 1, 0));
    if (dim == class_dim(self) || loss_reduction(rules.call()) == kMean) {
      // A rank that sees every target knows the total weight, however uneven its own share.
      rules.add({{"self", shard}}, {kPendingSum, kReplicate});
    } else {
      rules.add({{"self", shard}, {"target", samples}},
                keeps_samples(rules.call()) ? Placements{samples, kReplicate} : Placements{kPendingSum, kPendingSum});
    }
  }
  for (const Placement& pending : kPendingLinear) rules.add({{"self", pending}}, {pending, kReplicate});
}

/// A mean over sharded targets: the total weight is completed first, and the sum stays pending.
std::vector<Traced> expand_mean(const TracedCall& call) {
  if (loss_reduction(call) != kMean) return {};
  const Traced self = call.input("self");
  const std::vector<Traced> sums = call.call_many(
      call.op().name,
      {widened(self), call.input("target"), widened(call.input("weight")), kSum, call.forward("ignore_index")});
  const Traced total = completed(sums[1]);
  return {narrowed(sums[0] / total, self.dtype()), total.to(self.dtype())};
}

void backward_rules(RuleSet& rules) {
  const Call& call = rules.call();
  const Tensor self = call.tensor("self");
  if (self.ndim() > 1) {
    const Placement samples = Placement::shard(0);
    rules.add({{"grad_output", keeps_samples(call) ? samples : kReplicate}, {"self", samples}, {"target", samples}},
              {samples});
  }
  const Placement classes = Placement::shard(class_dim(self));
  rules.add({{"self", classes}}, {classes});
  rules.linear({"grad_output"});
  leave_pending(rules, "self");
  if (loss_reduction(call) != kMean) leave_pending(rules, "total_weight");
}

/// `self`, `target`, `weight`, `reduction` and `ignore_index`.
Values sample_loss(Sampler& s, const Shape& shape, DType dtype, int64_t reduction) {
  const int64_t classes = shape[shape.size() > 1 ? 1 : 0];
  return {s.tensor(shape, dtype), s.indices(per_sample(shape), classes),
          sample_optional(s, {classes}, dtype, Domain::between(0.25, 4)), reduction,
          s.chance() ? s.integer(0, classes - 1) : -100};
}

SampledArguments sample_backward(Sampler& s) {
  const Shape shape = s.shape(1, 2);
  const DType dtype = s.floating();
  const int64_t reduction = s.integer(kNoReduction, kSum);
  Values arguments = {s.tensor(reduction == kNoReduction ? per_sample(shape) : Shape{}, dtype)};
  for (Value& argument : sample_loss(s, shape, dtype, reduction)) arguments.push_back(std::move(argument));
  arguments.push_back(s.tensor({}, dtype, Domain::between(1, 8)));
  return {arguments};
}

void define_forward(OpBuilder op, int max_dims) {
  op.shapes([max_dims](const Call& call) { return forward_shapes(call, max_dims); })
      .kernel([](const Call& call) { return forward(call, call.tensor("target"), all_classes(call)); })
      .rules(forward_rules)
      .local_step(forward_step)
      .expansion(expand_mean)
      .samples([max_dims](Sampler& s) {
        const Shape shape = s.shape(1, std::min(max_dims, 4));
        const DType dtype = s.floating();
        return SampledArguments{sample_loss(s, shape, dtype, s.integer(kNoReduction, kSum))};
      });
}

}  // namespace

void register_nll_loss(Registry& registry) {
  define_forward(registry.define("aten::nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction, "
                                 "SymInt ignore_index) -> (Tensor output, Tensor total_weight)"),
                 2);
  // The same for scores [samples, classes, ...], whose dims could not always be merged without moving data.
  define_forward(registry.define("shardsim::nll_loss_nd(Tensor self, Tensor target, Tensor? weight, int reduction, "
                                 "SymInt ignore_index) -> (Tensor output, Tensor total_weight)"),
                 kMaxDims);
  registry
      .define(
          "aten::nll_loss_backward(Tensor grad_output, Tensor self, Tensor target, Tensor? weight, int reduction, "
          "SymInt ignore_index, Tensor total_weight) -> Tensor")
      .shapes(backward_shapes)
      .kernel([](const Call& call) { return backward(call, all_classes(call)); })
      .rules(backward_rules)
      .local_step(
          [](const LocalCall& local) { return backward(local.call, held_classes(local, local.layout("self"))); })
      .no_accumulation()
      .samples(sample_backward);
}

}  // namespace shardsim::ops::nn
