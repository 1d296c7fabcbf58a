#include "propagator/axis_rules.hpp"
#include "propagator/equation.hpp"
#include "propagator/search.hpp"

namespace shardsim {
namespace {

/// The op's own outputs, or else one of `shape` in the inputs' promoted dtype.
Tensors outputs_of(const Call& call, const Shape& shape) {
  if (call.op().shapes) return call.op().shapes(call);
  DType dtype = DType::boolean;
  for (const Tensor& input : call.tensors()) dtype = promote_types(dtype, input.dtype());
  return {Tensor::meta(shape, dtype)};
}

/// Accepts the inputs if some rules take them as they lie, and else suggests the cheapest that do.
Propagation answer_from(const RuleSet& rules) {
  const Query& query = rules.query();
  const Selection selection(query, rules.outputs(), {.strict = true});
  Choice best =
      std::move(search_strategies(selection, applicable_rules(query, rules.outputs(), rules.rules()), 1).front());
  return best.score.moves_inputs ? Propagation::suggest(std::move(best.strategy.inputs))
                                 : Propagation::accept(std::move(best.strategy.outputs));
}

std::vector<Arg> tensor_arguments(const Call& call) {
  std::vector<Arg> args;
  const std::vector<Parameter>& parameters = call.op().schema.arguments;
  for (size_t position = 0; position < parameters.size(); ++position) {
    if (parameters[position].type == Parameter::Type::tensor) args.emplace_back(static_cast<int>(position));
  }
  return args;
}

}  // namespace

Propagation propagate_einsum(const Query& query, std::string_view text, bool linear) {
  const Tensors& inputs = query.call.tensors();
  const Equation equation(text);
  equation.check(equation.inputs, inputs);
  Shape shape;
  for (const char letter : equation.outputs.front()) shape.push_back(equation.size_of(letter, inputs));
  const Tensors outputs = outputs_of(query.call, shape);

  RuleSet rules(query, outputs);
  rules.pattern(text);
  // A product is linear in each operand alone, also where the operands come in one list.
  for (size_t slot = 0; linear && slot < inputs.size(); ++slot) {
    for (const Reduction reduction : {Reduction::sum, Reduction::avg}) {
      if (!cast_commutes(inputs[slot].dtype(), outputs.front().dtype(), reduction)) continue;
      Rule rule{Placements(inputs.size()), Placements(outputs.size(), Placement::partial(reduction))};
      rule.inputs[slot] = Placement::partial(reduction);
      rules.add(std::move(rule));
    }
  }
  return answer_from(rules);
}

Propagation propagate_elementwise(const Query& query, bool linear) {
  Shape shape;
  for (const Tensor& input : query.call.tensors()) shape = broadcast_shapes(shape, input.shape());
  const Tensors outputs = outputs_of(query.call, shape);

  RuleSet rules(query, outputs);
  rules.elementwise();
  if (linear) rules.linear(tensor_arguments(query.call));
  return answer_from(rules);
}

}  // namespace shardsim
