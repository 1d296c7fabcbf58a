// The list ops of an optimizer step that are no foreach form of another op.

#include <algorithm>
#include <cmath>

#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"

namespace shardsim::ops::nn {
namespace {

std::vector<Traced> norm_of_each(const TracedCall& call) {
  std::vector<Traced> norms;
  for (const Traced& tensor : call.input_list("self")) {
    norms.push_back(tensor.call("linalg_vector_norm", {call.forward("ord")}, {{"dtype", call.forward("dtype")}}));
  }
  if (norms.empty()) refuse("the list must not be empty");
  return norms;
}

SampledArguments sample_norms(Sampler& s) {
  Values tensors;
  for (int64_t count = s.integer(1, 3); count > 0; --count) tensors.push_back(s.tensor(s.shape(0, 3), s.floating()));
  return {{Value::list(tensors), s.pick<double>({1, 2, 2, INFINITY})}};
}

/// The lists with one tensor shaped like each parameter. They fill the first slots, and are the outputs.
std::vector<const char*> state_lists(const Call& call) {
  std::vector<const char*> lists = {"self", "grads", "exp_avgs", "exp_avg_sqs"};
  if (call.flag("amsgrad") || !call.slots("max_exp_avg_sqs").empty()) lists.push_back("max_exp_avg_sqs");
  return lists;
}

void require_one_element(const Tensor& tensor, const char* name) {
  if (tensor.defined() && tensor.numel() != 1) refuse("{} is {}, but must have one element", name, describe(tensor));
}

Tensors adamw_shapes(const Call& call) {
  const Tensors parameters = call.tensor_list("self");
  const auto list_of_each = [&](const char* name) {
    Tensors list = call.tensor_list(name);
    if (list.size() != parameters.size()) {
      refuse("{} has {} tensors, but there are {} parameters", name, list.size(), parameters.size());
    }
    return list;
  };
  Tensors outputs;
  for (const char* name : state_lists(call)) {
    const Tensors list = list_of_each(name);
    for (size_t i = 0; i < list.size(); ++i) {
      if (!is_floating(list[i].dtype())) refuse("{}[{}] is {}, but must be floating point", name, i, describe(list[i]));
      if (list[i].shape() != parameters[i].shape() || list[i].dtype() != parameters[i].dtype()) {
        refuse("{}[{}] is {}, but its parameter is {}", name, i, describe(list[i]), describe(parameters[i]));
      }
      outputs.push_back(list[i]);
    }
  }
  for (const Tensor& step : list_of_each("state_steps")) require_one_element(step, "a step counter");
  require_one_element(call.tensor("grad_scale"), "grad_scale");
  require_one_element(call.tensor("found_inf"), "found_inf");
  return outputs;
}

/// Updates one parameter's values in each of `state_lists`. The step counter already counts this step.
void adamw_step(const Call& call, double step, std::vector<std::vector<double>>& state) {
  const double rate = call.real("lr");
  const double beta1 = call.real("beta1");
  const double beta2 = call.real("beta2");
  const double eps = call.real("eps");
  const double kept = 1 - rate * call.real("weight_decay");
  const double step_size = rate / (1 - std::pow(beta1, step));
  const double deviation_bias = std::sqrt(1 - std::pow(beta2, step));
  const double scale = call.has("grad_scale") ? call.tensor("grad_scale").at(0).to_double() : 1;
  const double direction = call.flag("maximize") ? -1 : 1;
  const bool amsgrad = call.flag("amsgrad");

  std::vector<double>& parameter = state[0];
  std::vector<double>& grad = state[1];
  std::vector<double>& average = state[2];
  std::vector<double>& squares = state[3];
  std::vector<double>& spread = amsgrad ? state[4] : squares;
  for (size_t i = 0; i < parameter.size(); ++i) {
    grad[i] /= scale;
    average[i] += (1 - beta1) * (direction * grad[i] - average[i]);
    squares[i] = beta2 * squares[i] + (1 - beta2) * grad[i] * grad[i];
    if (std::isnan(squares[i]) || squares[i] > spread[i]) spread[i] = squares[i];
    parameter[i] = parameter[i] * kept - step_size * average[i] / (std::sqrt(spread[i]) / deviation_bias + eps);
  }
}

Tensors adamw(const Call& call) {
  const Tensors steps = call.tensor_list("state_steps");
  const size_t lists = state_lists(call).size();
  Tensors outputs = call.tensors();
  outputs.resize(lists * steps.size());
  if (call.has("found_inf") && call.tensor("found_inf").at(0).to_double() == 1) return outputs;

  for (size_t parameter = 0; parameter < steps.size(); ++parameter) {
    std::vector<std::vector<double>> state;
    for (size_t list = 0; list < lists; ++list) state.push_back(outputs[list * steps.size() + parameter].to_doubles());
    adamw_step(call, steps[parameter].at(0).to_double(), state);
    for (size_t list = 0; list < lists; ++list) {
      Tensor& output = outputs[list * steps.size() + parameter];
      output = Tensor::of(output.shape(), state[list], output.dtype());
    }
  }
  return outputs;
}

/// Each parameter's gradient and moments follow its shards. All else is replicated.
Propagation follow_parameters(const Query& query) {
  const size_t parameters = query.call.slots("self").size();
  const size_t outputs = state_lists(query.call).size() * parameters;
  std::vector<Placements> wanted(query.placements.size(), replicated(query.mesh));
  for (size_t slot = 0; slot < outputs; ++slot) wanted[slot] = only_shards(query.placements[slot % parameters]);
  if (wanted != query.placements) return Propagation::suggest(std::move(wanted));
  wanted.resize(outputs);
  return Propagation::accept(std::move(wanted));
}

bool adamw_changes(const Call& call, std::string_view argument) {
  if (argument == "grads") return call.has("grad_scale");
  return argument != "max_exp_avg_sqs" || call.flag("amsgrad");
}

SampledArguments sample_adamw(Sampler& s) {
  const bool amsgrad = s.chance(0.3);
  const DType dtype = s.floating();
  std::vector<Shape> shapes(s.integer(1, 2));
  for (Shape& shape : shapes) shape = s.shape(1, 2);
  const auto list = [&](const Domain& domain) {
    Values tensors;
    for (const Shape& shape : shapes) tensors.push_back(s.tensor(shape, dtype, domain));
    return Value::list(tensors);
  };
  const Domain positive = Domain::between(0.125, 4);
  Values lists = {list({}), list({}), list({}), list(positive), amsgrad ? list(positive) : Value::list({})};
  Values steps(shapes.size());
  for (Value& step : steps) step = s.tensor({}, DType::float32, Domain::between(1, 20));
  lists.push_back(Value::list(steps));
  return {lists,
          {{"lr", 0.125},
           {"beta1", 0.9},
           {"beta2", 0.99},
           {"weight_decay", s.pick<double>({0, 0.1})},
           {"eps", 1e-8},
           {"amsgrad", amsgrad},
           {"maximize", s.chance(0.3)},
           {"grad_scale", sample_optional(s, {}, DType::float32, positive)}}};
}

}  // namespace

void register_optimizer(Registry& registry) {
  // A rule would have to place all the tensors at once. The expansion lets each choose for itself.
  registry.define("aten::_foreach_norm.Scalar(Tensor[] self, Scalar ord=2, ScalarType? dtype=None) -> Tensor[]")
      .decomposition(norm_of_each)
      .rules([](RuleSet&) {})
      .expansion(norm_of_each)
      .samples(sample_norms);
  registry
      .define(
          "aten::_fused_adamw_(Tensor(a!)[] self, Tensor(b!)[] grads, Tensor(c!)[] exp_avgs, Tensor(d!)[] exp_avg_sqs, "
          "Tensor(e!)[] max_exp_avg_sqs, Tensor[] state_steps, *, float lr, float beta1, float beta2, "
          "float weight_decay, float eps, bool amsgrad, bool maximize, Tensor? grad_scale=None, "
          "Tensor? found_inf=None) -> ()")
      .shapes(adamw_shapes)
      .kernel(adamw)
      .propagation(follow_parameters)
      .writes_only_if(adamw_changes)
      .other_mesh_arguments({"state_steps", "grad_scale", "found_inf"})
      .no_accumulation()
      .samples(sample_adamw);
}

}  // namespace shardsim::ops::nn
