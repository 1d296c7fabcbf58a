#include "propagator/rule_set.hpp"

#include <algorithm>

#include "propagator/equation.hpp"

namespace shardsim {
namespace {

constexpr Placement kSum = Placement::partial(Reduction::sum);
constexpr Placement kAvg = Placement::partial(Reduction::avg);
constexpr Placement kMax = Placement::partial(Reduction::max);
constexpr Placement kMin = Placement::partial(Reduction::min);

bool is_full_float(DType dtype) { return is_floating(real_dtype(dtype)) && compute_dtype(dtype) == dtype; }

bool cast_keeps_order(DType from, DType to) {
  if (is_floating(to)) return true;
  // A piece that loses to the extreme may lie anywhere, so every value must fit.
  return !is_floating(from) && lowest_value(to) <= lowest_value(from) && highest_value(from) <= highest_value(to);
}

/// Whether pieces that all hold `constant` reduce to it.
bool keeps_constant(Reduction reduction, double constant) {
  switch (reduction) {
    case Reduction::sum:
    case Reduction::norm:
    case Reduction::bxor:
      return constant == 0;
    case Reduction::product:
      return constant == 0 || constant == 1;
    default:
      return true;
  }
}

std::vector<int> slots_of(const Call& call, const std::vector<Arg>& args) {
  std::vector<int> slots;
  for (const Arg& arg : args) {
    if (!call.has(arg)) continue;
    std::vector<int> more = call.slots(arg);
    if (slots.empty()) {
      slots = std::move(more);
    } else {
      slots.insert(slots.end(), more.begin(), more.end());
    }
  }
  return slots;
}

/// The numbers that stand for tensors among `args`.
std::vector<double> numbers_of(const Call& call, const std::vector<Arg>& args) {
  std::vector<double> numbers;
  for (const Arg& arg : args) {
    if (call.has(arg) && call.value(arg).is_number()) numbers.push_back(call.real(arg));
  }
  return numbers;
}

/// Adds the rules under which pending values pass through one call.
class PendingRules {
 public:
  PendingRules(const Query& query, const Tensors& outputs, Rules& rules)
      : query_(query), outputs_(outputs), rules_(rules) {}

  /// `from` on all of `slots` gives `to` on all outputs, if their dtypes allow it.
  void pass(const std::vector<int>& slots, Placement from, Placement to) {
    if (slots.empty()) return;
    const Tensors& inputs = query_.call.tensors();
    Rule rule;
    for (const Tensor& output : outputs_) {
      if (!output.defined()) continue;
      for (const int slot : slots) {
        if (!cast_commutes(inputs[static_cast<size_t>(slot)].dtype(), output.dtype(), from.reduction)) return;
      }
      rule.outputs.push_back(to);
    }
    rule.inputs.resize(inputs.size());
    for (const int slot : slots) rule.inputs[static_cast<size_t>(slot)] = from;
    if (std::find(rules_.begin(), rules_.end(), rule) == rules_.end()) rules_.push_back(std::move(rule));
  }

  void monotone(Arg arg, bool rising) {
    for (const Tensor& output : outputs_) {
      if (output.defined() && !is_floating(output.dtype()) && output.dtype() != DType::int64) return;
    }
    const std::vector<int> slots = slots_of(query_.call, {arg});
    pass(slots, kMax, rising ? kMax : kMin);
    pass(slots, kMin, rising ? kMin : kMax);
  }

  /// Every result element is one of `args`, or one of `constants`.
  void move(const std::vector<Arg>& args, std::vector<double> constants) {
    for (const double number : numbers_of(query_.call, args)) constants.push_back(number);
    const std::vector<int> slots = slots_of(query_.call, args);
    Placements kinds = {kSum, kAvg, kMax, kMin, Placement::partial(Reduction::product)};
    for (const int slot : slots) {
      for (const Placement& shown : query_.placements[static_cast<size_t>(slot)]) {
        const bool known = std::find(kinds.begin(), kinds.end(), shown) != kinds.end();
        const bool rare = shown.is_partial(Reduction::norm) || (shown.is_partial() && is_bitwise(shown.reduction));
        if (rare && !known) kinds.push_back(shown);
      }
    }
    for (const Placement& kind : kinds) {
      const auto kept = [&](double constant) { return keeps_constant(kind.reduction, constant); };
      if (std::all_of(constants.begin(), constants.end(), kept)) pass(slots, kind, kind);
    }
  }

 private:
  const Query& query_;
  const Tensors& outputs_;
  Rules& rules_;
};

/// The rule that cuts `letter`; nothing if a term repeats it, as a diagonal does.
std::optional<Rule> cut_letter(const Equation& equation, char letter, const Tensors& inputs, const Tensors& outputs) {
  const int64_t size = equation.size_of(letter, inputs);
  Rule rule{.inputs = Placements(inputs.size()), .outputs = {}, .any_shard_kind = true};
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const size_t dim = equation.inputs[slot].find(letter);
    if (dim == std::string_view::npos) continue;
    if (dim != equation.inputs[slot].rfind(letter)) return std::nullopt;
    const bool broadcasts = inputs[slot].shape()[dim] == 1 && size != 1;
    if (!broadcasts) rule.inputs[slot] = Placement::shard(static_cast<int>(dim));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!outputs[index].defined()) continue;
    const size_t dim = equation.outputs[index].find(letter);
    if (dim != equation.outputs[index].rfind(letter)) return std::nullopt;
    // An output may broadcast what all inputs hold once; cutting those would leave ranks without it.
    const bool has_letter = dim != std::string_view::npos;
    if (has_letter && size == 1 && outputs[index].shape()[dim] != 1) rule.inputs.assign(inputs.size(), {});
    rule.outputs.push_back(has_letter ? Placement::shard(static_cast<int>(dim)) : kSum);
  }
  return rule;
}

/// How `tensor` lies when dim `dim` of `whole`, against which it broadcasts, is cut.
Placement follow_broadcast(const Tensor& tensor, const Tensor& whole, int dim) {
  const int own = dim - whole.ndim() + tensor.ndim();
  return own >= 0 && tensor.size(own) == whole.size(dim) ? Placement::shard(own) : Placement::replicate();
}

Rule& last_of(Rules& rules) {
  if (rules.empty()) reject("a condition must follow the rule that it applies to");
  return rules.back();
}

}  // namespace

bool cast_commutes(DType from, DType to, Reduction reduction) {
  if (!can_be_pending(from, reduction) || !can_be_pending(to, reduction)) return false;
  if (from == to) return true;
  if (reduction == Reduction::max || reduction == Reduction::min) return cast_keeps_order(from, to);
  // Narrow integers wrap and halves round where the pieces, once widened, would not. A product soon wraps int64 too.
  return is_full_float(to) && (is_full_float(from) || (from == DType::int64 && reduction == Reduction::sum));
}

RuleSet& RuleSet::add(const std::vector<Placed>& inputs, const Placements& outputs) {
  if (outputs.size() != 1 && outputs.size() != outputs_.size()) {
    refuse("a rule places {} outputs, but the call has {}", outputs.size(), outputs_.size());
  }
  Rule rule{.inputs = Placements(call().tensors().size()), .outputs = {}, .any_shard_kind = true};
  for (const Placed& placed : inputs) {
    if (!call().has(placed.arg)) continue;
    for (const int slot : call().slots(placed.arg)) rule.inputs[static_cast<size_t>(slot)] = placed.placement;
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (outputs_[index].defined()) rule.outputs.push_back(outputs[outputs.size() == 1 ? 0 : index]);
  }
  return add(std::move(rule));
}

RuleSet& RuleSet::add(Rule rule) {
  rules_.push_back(std::move(rule));
  return *this;
}

RuleSet& RuleSet::if_even() {
  last_of(rules_).even = true;
  return *this;
}

RuleSet& RuleSet::if_nonempty() {
  last_of(rules_).nonempty = true;
  return *this;
}

RuleSet& RuleSet::plain_shards() {
  last_of(rules_).any_shard_kind = false;
  return *this;
}

RuleSet& RuleSet::pattern(std::string_view text) {
  Equation equation(text);
  const Tensors& inputs = call().tensors();
  if (inputs.empty()) equation.inputs.clear();
  Tensors outputs = outputs_;
  if (equation.outputs.size() != outputs.size()) {
    std::erase_if(outputs, [](const Tensor& output) { return !output.defined(); });
  }
  equation.check(equation.inputs, inputs);
  equation.check(equation.outputs, outputs);

  // The outputs' letters come first, so that a tie goes to a shard and not to a pending sum.
  std::string letters = ".";
  for (const auto* side : {&equation.outputs, &equation.inputs}) {
    for (const std::string_view term : *side) {
      for (const char letter : term) {
        if (letters.find(letter) != std::string::npos) continue;
        letters += letter;
        if (std::optional<Rule> rule = cut_letter(equation, letter, inputs, outputs)) add(std::move(*rule));
      }
    }
  }
  return *this;
}

RuleSet& RuleSet::elementwise() {
  const auto whole = std::find_if(outputs_.begin(), outputs_.end(), [](const Tensor& t) { return t.defined(); });
  if (whole == outputs_.end()) return *this;
  for (int dim = 0; dim < whole->ndim(); ++dim) {
    Rule rule{.inputs = {}, .outputs = {}, .any_shard_kind = true};
    rule.inputs.reserve(call().tensors().size());
    for (const Tensor& input : call().tensors()) rule.inputs.push_back(follow_broadcast(input, *whole, dim));
    for (const Tensor& output : outputs_) {
      if (output.defined()) rule.outputs.push_back(follow_broadcast(output, *whole, dim));
    }
    add(std::move(rule));
  }
  return *this;
}

RuleSet& RuleSet::linear(const std::vector<Arg>& args) {
  const std::vector<double> numbers = numbers_of(call(), args);
  if (std::all_of(numbers.begin(), numbers.end(), [](double number) { return number == 0; })) {
    passes(Reduction::sum, args);
  }
  return affine(args);
}

RuleSet& RuleSet::affine(const std::vector<Arg>& args) {
  passes(Reduction::avg, args);
  if (args.size() > 1) {
    for (const Arg& arg : args) passes(Reduction::avg, {arg});
  }
  return *this;
}

RuleSet& RuleSet::increasing(Arg arg) {
  PendingRules(query_, outputs_, rules_).monotone(arg, true);
  return *this;
}

RuleSet& RuleSet::decreasing(Arg arg) {
  PendingRules(query_, outputs_, rules_).monotone(arg, false);
  return *this;
}

RuleSet& RuleSet::passes(Reduction reduction, const std::vector<Arg>& args) {
  const Placement pending = Placement::partial(reduction);
  PendingRules(query_, outputs_, rules_).pass(slots_of(call(), args), pending, pending);
  return *this;
}

RuleSet& RuleSet::moves(const std::vector<Arg>& args) {
  PendingRules(query_, outputs_, rules_).move(args, {});
  return *this;
}

RuleSet& RuleSet::moves(const std::vector<Arg>& args, const Scalar& fill) {
  PendingRules(query_, outputs_, rules_).move(args, {fill.to_double()});
  return *this;
}

}  // namespace shardsim
