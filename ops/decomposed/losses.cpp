// Losses. A mean divides by the global count, so it is right over uneven shards too.

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"
#include "ops/nn/loss_reduction.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

using nn::kMean;
using nn::kNoReduction;
using nn::kSum;
using nn::loss_reduction;

/// Applies the call's `reduction` to the loss of each element.
Traced reduced(const Call& call, const Traced& losses, DType dtype) {
  if (loss_reduction(call) == kNoReduction) return narrowed(losses, dtype);
  const Traced sum = losses.call("sum.default");
  return narrowed(loss_reduction(call) == kMean ? sum / losses.numel() : sum, dtype);
}

/// Times the call's optional `weight`, which must not widen the losses.
Traced weighted(const TracedCall& call, const char* weight, const Traced& losses) {
  if (!call.has(weight)) return losses;
  structure::check_broadcasts_to(weight, call.tensor(weight).shape(), losses.shape());
  return losses * call.input(weight).to(losses.dtype());
}

Traced difference(const TracedCall& call, DType dtype) {
  const Traced self = operand(call, "self", dtype);
  return self - operand(call, "target", dtype);
}

Traced mse_loss(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self", "target"});
  const Traced error = difference(call, dtype);
  return reduced(call, error * error, dtype);
}

Traced mse_loss_backward(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self"});
  const double count = loss_reduction(call) == kMean ? static_cast<double>(call.tensor("self").numel()) : 1;
  const Traced slope = difference(call, dtype) * (2 / count);
  return (slope * operand(call, "grad_output", dtype)).to(dtype);
}

Traced l1_loss(const TracedCall& call) {
  const std::vector<Arg> operands = {"self", "target"};
  const DType dtype =
      loss_reduction(call) == kMean ? floating_result_type(call, operands) : result_type(call, operands);
  if (is_floating(dtype)) return reduced(call, difference(call, dtype).call("abs"), dtype);
  const Traced distance = (call.input("self") - call.input("target")).call("abs");
  return loss_reduction(call) == kSum ? distance.call("sum.default") : distance;
}

/// Half the squared error up to `bend`, and a straight line from there on.
Traced huber(const Traced& error, double bend) {
  const Traced distance = error.call("abs");
  return where(distance.call("lt", {bend}), distance * distance * 0.5, (distance - 0.5 * bend) * bend);
}

Traced huber_loss(const TracedCall& call) {
  const double delta = call.real("delta");
  if (delta <= 0) refuse("delta is {}, but must be above 0", delta);
  const DType dtype = floating_result_type(call, {"self"});
  return reduced(call, huber(difference(call, dtype), delta), dtype);
}

Traced smooth_l1_loss(const TracedCall& call) {
  const double beta = call.real("beta");
  if (beta < 0) refuse("beta is {}, but must not be negative", beta);
  const DType dtype = floating_result_type(call, {"self", "target"});
  const Traced error = difference(call, dtype);
  return reduced(call, beta == 0 ? error.call("abs") : huber(error, beta) / beta, dtype);
}

Traced soft_margin_loss(const TracedCall& call) {
  const DType dtype = floating_result_type(call, {"self"});
  structure::check_broadcasts_to("target", call.tensor("target").shape(), call.tensor("self").shape());
  const Traced self = operand(call, "self", dtype);
  return reduced(call, (-self * operand(call, "target", dtype)).call("exp").call("log1p"), dtype);
}

Traced binary_cross_entropy(const TracedCall& call) {
  // ATen bounds each logarithm, so that a certain and wrong prediction costs a finite loss.
  constexpr double kLowestLog = -100;
  const DType dtype = floating_result_type(call, {"self"});
  require_dtype(call, "target", dtype);
  require_shape(call, "target", call.tensor("self").shape());
  const Traced p = operand(call, "self", dtype).call("shardsim.probability", {"self"});
  const Traced target = operand(call, "target", dtype).call("shardsim.probability", {"target"});
  const Traced log_no = (-p).call("log1p").call("clamp_min", {kLowestLog});
  const Traced log_yes = p.call("log").call("clamp_min", {kLowestLog});
  const Traced for_no = (target - 1) * log_no;
  return reduced(call, weighted(call, "weight", for_no - target * log_yes), dtype);
}

Traced binary_cross_entropy_with_logits(const TracedCall& call) {
  require_floating(call, "self");
  const DType dtype = floating_result_type(call, {"target"});
  structure::check_broadcasts_to("self", call.tensor("self").shape(), call.tensor("target").shape());
  const Traced x = operand(call, "self", dtype);
  const Traced target = operand(call, "target", dtype);
  const Traced excess = (-x.call("abs")).call("exp").call("log1p");
  Traced log_sigmoid = x.call("clamp_max", {0}) - excess;
  if (call.has("pos_weight")) {
    log_sigmoid = log_sigmoid * (target * (operand(call, "pos_weight", dtype) - 1) + 1);
  }
  return reduced(call, weighted(call, "weight", complement(target) * x - log_sigmoid), dtype);
}

/// The operands of a cross-entropy, in the compute dtype.
struct Classification {
  Classification(const TracedCall& call, DType dtype)
      : class_dim(call.tensor("self").ndim() > 1 ? 1 : 0),
        classes(call.tensor("self").size(class_dim)),
        smoothing(call.real("label_smoothing")),
        log_p(operand(call, "self", dtype).call("_log_softmax", {class_dim, false})),
        weight(operand(call, "weight", dtype)) {
    if (smoothing > 1) refuse("label_smoothing is {}, but must be at most 1", smoothing);
    require_shape(call, "weight", {classes});
  }

  /// Each sample's weighted sum of `terms` over the classes, negated.
  Traced loss_of(const Traced& terms) const {
    if (!weight.defined()) return -terms.call("sum.dim_IntList", {Shape{class_dim}});
    Traced spread = weight;
    for (int dim = 2; dim < terms.ndim(); ++dim) spread = spread.call("unsqueeze", {-1});
    return -(terms * spread).call("sum.dim_IntList", {Shape{class_dim}});
  }
  double smoothing_per_class() const { return smoothing / static_cast<double>(classes); }

  int class_dim;
  int64_t classes;
  double smoothing;
  Traced log_p;
  Traced weight;
};

Traced cross_entropy_of_probabilities(const TracedCall& call) {
  require_floating(call, "target");
  if (call.integer("ignore_index") >= 0) {
    refuse("ignore_index is {}, but a target of probabilities has no index to ignore", call.integer("ignore_index"));
  }
  const DType dtype = result_type(call, {"self", "target", "weight"});
  const Classification task(call, dtype);
  Traced target = operand(call, "target", dtype);
  if (task.smoothing > 0) target = target * (1 - task.smoothing) + task.smoothing_per_class();
  const Traced loss = reduced(call, task.loss_of(task.log_p * target), dtype);
  return task.classes == 0 && loss_reduction(call) == kMean ? loss / 0.0 : loss;
}

Traced cross_entropy_of_labels(const TracedCall& call) {
  const DType dtype = call.tensor("self").dtype();
  require_dtype(call, "weight", dtype);
  const Classification task(call, dtype);
  const Traced target = call.input("target");
  const std::vector<Traced> picked =
      call.call_many("shardsim.nll_loss_nd",
                     {task.log_p, target, task.weight, call.forward("reduction"), call.forward("ignore_index")});
  if (task.smoothing <= 0) return narrowed(picked[0], dtype);

  const Traced ignored = target.to(DType::int64).call("eq", {call.forward("ignore_index")});
  Traced uniform = task.loss_of(task.log_p).call("masked_fill", {ignored, 0});
  if (loss_reduction(call) != kNoReduction) uniform = uniform.call("sum.default");
  if (loss_reduction(call) == kMean) uniform = uniform / picked[1];
  const Traced sharp = picked[0] * (1 - task.smoothing);
  return narrowed(sharp + uniform * task.smoothing_per_class(), dtype);
}

Traced cross_entropy_loss(const TracedCall& call) {
  require_floating(call, "self");
  if (call.tensor("self").ndim() == 0) refuse("self has shape [], but needs a dim of classes");
  const bool probabilities = call.tensor("self").shape() == call.tensor("target").shape();
  return probabilities ? cross_entropy_of_probabilities(call) : cross_entropy_of_labels(call);
}

Value sample_reduction(Sampler& s) { return s.integer(kNoReduction, kSum); }

Values sample_regression(Sampler& s) {
  const Values tensors = sample_alike(s, 2, Domain::between(-4, 4));
  return followed_by(tensors, {sample_reduction(s)});
}

Values sample_mse_backward(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  const DType dtype = s.floating();
  const int64_t reduction = s.integer(kNoReduction, kSum);
  return {s.tensor(reduction == kNoReduction ? shape : Shape{}, dtype), s.tensor(shape, dtype), s.tensor(shape, dtype),
          reduction};
}

/// `self`, `target`, some optional weights and `reduction`.
Values sample_binary(Sampler& s, const Domain& inputs, int weights) {
  const Shape shape = s.shape(0, 3);
  const DType dtype = s.floating();
  Values arguments = {s.tensor(shape, dtype, inputs), s.tensor(shape, dtype, Domain::between(0, 1))};
  for (int i = 0; i < weights; ++i) arguments.push_back(sample_optional(s, s.broadcastable(shape), dtype));
  arguments.push_back(sample_reduction(s));
  return arguments;
}

Values sample_cross_entropy(Sampler& s) {
  const Shape shape = s.shape(1, 3);
  const DType dtype = s.floating();
  const int class_dim = shape.size() > 1 ? 1 : 0;
  Shape samples = shape;
  samples.erase(samples.begin() + class_dim);
  const bool labels = s.chance(0.7);
  return {s.tensor(shape, dtype),
          labels ? s.indices(samples, shape[class_dim]) : s.tensor(shape, dtype, Domain::between(0, 1)),
          sample_optional(s, {shape[class_dim]}, dtype, Domain::between(0.25, 4)),
          sample_reduction(s),
          labels && s.chance() ? 0 : -100,
          s.pick<double>({0, 0, 0.25})};
}

/// A decomposition cannot branch on values, so an inner op checks them where they lie.
void register_probability_check(Registry& registry) {
  registry.define("shardsim::probability(Tensor self, str name) -> Tensor")
      .shapes([](const Call& call) { return Tensors{call.tensor("self")}; })
      .kernel([](const Call& call) {
        for (const double p : call.tensor("self").to_doubles()) {
          const bool valid = p >= 0 && p <= 1;
          if (!valid) refuse("{} holds {}, but must be from 0 to 1", call.string("name"), p);
        }
        return Tensors{call.tensor("self")};
      })
      .rules([](RuleSet& rules) { rules.elementwise(); })
      .no_accumulation()
      .samples([](Sampler& s) {
        return SampledArguments{{sample_alike(s, 1, Domain::between(0, 1))[0], "self"}};
      });
}

}  // namespace

void register_losses(Registry& registry) {
  define(registry, "mse_loss(Tensor self, Tensor target, int reduction=1)", mse_loss, sample_regression);
  define(registry, "mse_loss_backward(Tensor grad_output, Tensor self, Tensor target, int reduction)",
         mse_loss_backward, sample_mse_backward);
  define(registry, "l1_loss(Tensor self, Tensor target, int reduction=1)", l1_loss, sample_regression);
  define(registry, "huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.)", huber_loss,
         sample_regression);
  define(registry, "smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.)", smooth_l1_loss,
         sample_regression);
  define(registry, "soft_margin_loss(Tensor self, Tensor target, int reduction=1)", soft_margin_loss,
         sample_regression);
  register_probability_check(registry);
  define(registry, "binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1)",
         binary_cross_entropy, [](Sampler& s) { return sample_binary(s, Domain::between(0, 1), 1); });
  define(registry,
         "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, "
         "int reduction=1)",
         binary_cross_entropy_with_logits, [](Sampler& s) { return sample_binary(s, {}, 2); });
  define(registry,
         "cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
         "SymInt ignore_index=-100, float label_smoothing=0.)",
         cross_entropy_loss, sample_cross_entropy);
}

}  // namespace shardsim::ops::decomposed
