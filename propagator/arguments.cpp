#include "propagator/arguments.hpp"

#include <algorithm>
#include <utility>

#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

using Type = Parameter::Type;

// Distances, ordered so that `std(x, 1)` takes 1 as a list of dims and not as a flag.
constexpr int kExact = 0;
constexpr int kWidened = 1;
constexpr int kNumberAsTensor = 2;
constexpr int kFlagAsNumber = 4;

std::optional<int> exact_if(bool fits) { return fits ? std::optional(kExact) : std::nullopt; }

std::optional<int> number_distance(Type type, DType number, bool numbers_as_tensors) {
  switch (type) {
    case Type::scalar:
      return kExact;
    case Type::tensor:
      return numbers_as_tensors ? std::optional(kNumberAsTensor) : std::nullopt;
    case Type::real:
      return number == DType::float64 ? kExact : number == DType::int64 ? kWidened : kFlagAsNumber;
    case Type::integer:
    case Type::boolean:
      if (number == DType::float64) return std::nullopt;
      return (number == DType::boolean) == (type == Type::boolean) ? kExact : kFlagAsNumber;
    default:
      return std::nullopt;
  }
}

std::optional<int> item_distance(Type type, const Value& value, bool numbers_as_tensors) {
  switch (value.kind()) {
    case Value::Kind::number:
      return number_distance(type, value.number().dtype(), numbers_as_tensors);
    case Value::Kind::tensor:
      return exact_if(type == Type::tensor);
    case Value::Kind::dtype:
      return exact_if(type == Type::dtype);
    case Value::Kind::string:
      return exact_if(type == Type::string || (type == Type::device && value.string() == "cpu"));
    case Value::Kind::constant:
      return exact_if(type == (value.constant() == Constant::strided ? Type::layout : Type::memory_format));
    default:
      return std::nullopt;
  }
}

Value converted_item(Type type, const Value& value) {
  if (!value.is_number()) return value;
  if (type == Type::real) return value.number().to_double();
  if (type == Type::integer) return value.number().to_int();
  if (type == Type::boolean) return value.number().to_bool();
  return value;
}

std::string describe_type(const Parameter& parameter) {
  constexpr const char* kNames[] = {
      "Tensor",        "Scalar",   "int", "float", "bool", "str", "dtype", "layout", "device (only \"cpu\")",
      "memory format", "Generator"};
  return fmt::format("{}{}{}", parameter.list ? "a list of " : "", kNames[static_cast<int>(parameter.type)],
                     parameter.optional ? " or None" : "");
}

std::string describe_value(const Value& value) {
  if (value.is_tensor()) return "a tensor";
  std::vector<TensorRef> tensors;
  collect_tensors(value, tensors);
  return tensors.empty() ? to_string(value) : "a list with tensors";
}

/// The arguments of one call, as written.
struct Written {
  const Values& positional;
  const Keywords& keywords;

  /// What the parameter at `position` was given; null if nothing.
  const Value* find(const Parameter& parameter, size_t position) const {
    if (position < positional.size()) return &positional[position];
    for (const auto& [name, value] : keywords) {
      if (name == parameter.name) return &value;
    }
    return nullptr;
  }
};

/// Measures how well a call fits an overload. Messages are only made when asked for, since most misfits
/// just mean that another overload is the right one.
class Fitter {
 public:
  Fitter(const Op& op, Written written, std::string* why) : op_(op), written_(written), why_(why) {}

  std::optional<int> distance() const {
    if (!names_fit()) return std::nullopt;
    int total = 0;
    for (size_t position = 0; position < op_.schema.arguments.size(); ++position) {
      const Parameter& parameter = op_.schema.arguments[position];
      const Value* value = written_.find(parameter, position);
      if (value == nullptr) {
        if (parameter.default_value) continue;
        if (why_) *why_ = fmt::format("argument '{}' is missing", parameter.name);
        return std::nullopt;
      }
      const std::optional<int> one = fit_distance(parameter, *value, op_.numbers_as_tensors);
      if (!one) {
        if (why_) {
          *why_ = fmt::format("argument '{}' must be {}, not {}", parameter.name, describe_type(parameter),
                              describe_value(*value));
        }
        return std::nullopt;
      }
      total += *one;
    }
    return total;
  }

 private:
  bool names_fit() const {
    const std::vector<Parameter>& parameters = op_.schema.arguments;
    size_t most = 0;
    while (most < parameters.size() && !parameters[most].keyword_only) ++most;
    if (written_.positional.size() > most) {
      if (why_) *why_ = fmt::format("takes at most {} positional arguments, not {}", most, written_.positional.size());
      return false;
    }
    for (const auto& [name, value] : written_.keywords) {
      const int position = op_.schema.find(name);
      if (position < 0) {
        if (why_) *why_ = fmt::format("there is no argument '{}'{}", name, did_you_mean(name, parameter_names()));
        return false;
      }
      if (written_.find(parameters[static_cast<size_t>(position)], static_cast<size_t>(position)) != &value) {
        if (why_) *why_ = fmt::format("argument '{}' is given twice", name);
        return false;
      }
    }
    return true;
  }

  std::vector<std::string> parameter_names() const {
    std::vector<std::string> names;
    for (const Parameter& parameter : op_.schema.arguments) names.push_back(parameter.name);
    return names;
  }

  const Op& op_;
  Written written_;
  std::string* why_;
};

std::string why_not(const Op& op, Written written) {
  std::string why;
  Fitter(op, written, &why).distance();
  return op.name + ": " + why;
}

Values fill_in(const Op& op, Written written) {
  Values arguments;
  arguments.reserve(op.schema.arguments.size());
  for (const Parameter& parameter : op.schema.arguments) {
    const Value* value = written.find(parameter, arguments.size());
    arguments.push_back(value ? converted(parameter, *value) : *parameter.default_value);
  }
  return arguments;
}

bool holds_tensor(const Value& value) {
  if (!value.is_list()) return value.is_tensor();
  for (const Value& item : value.items()) {
    if (holds_tensor(item)) return true;
  }
  return false;
}

/// Whether a rule was given for `op` that has as many tensors as this call, in which a number stands for one.
bool has_rule_for_number(const Op& op, Written written) {
  const Op& base = op.base_or_self();
  if (!op.numbers_as_tensors || !base.given_rules || !Fitter(op, written, nullptr).distance()) return false;
  Values arguments = fill_in(op, written);
  arguments.resize(base.schema.arguments.size());
  const size_t tensors = assign_slots(arguments).size();
  return std::any_of(base.given_rules->begin(), base.given_rules->end(),
                     [&](const Rule& rule) { return rule.inputs.size() == tensors; });
}

}  // namespace

std::optional<int> fit_distance(const Parameter& parameter, const Value& value, bool numbers_as_tensors) {
  if (value.is_none()) return exact_if(parameter.optional);
  if (!parameter.list) return item_distance(parameter.type, value, numbers_as_tensors && !parameter.written);
  if (!value.is_list()) {
    if (parameter.fixed_length == 0 || item_distance(parameter.type, value, false) != kExact) return std::nullopt;
    return kWidened;
  }
  int farthest = kExact;
  for (const Value& item : value.items()) {
    const auto one = item.is_none() ? exact_if(parameter.optional_items) : item_distance(parameter.type, item, false);
    if (!one) return std::nullopt;
    if (*one > farthest) farthest = *one;
  }
  return farthest;
}

Value converted(const Parameter& parameter, const Value& value) {
  if (!parameter.list || value.is_none()) return converted_item(parameter.type, value);
  if (!value.is_list()) return Value::list(Values(static_cast<size_t>(parameter.fixed_length), value));
  Values items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.push_back(converted_item(parameter.type, item));
  return Value::list(std::move(items));
}

Values bind_arguments(const Op& op, const Values& positional, const Keywords& keywords) {
  const Written written{positional, keywords};
  if (!Fitter(op, written, nullptr).distance()) refuse("{}", why_not(op, written));
  return fill_in(op, written);
}

Binding bind_closest(const std::vector<const Op*>& overloads, const Values& positional, const Keywords& keywords) {
  if (overloads.size() == 1) return {overloads[0], bind_arguments(*overloads[0], positional, keywords)};
  const Written written{positional, keywords};
  const Op* best = nullptr;
  std::pair<int, size_t> best_rank;
  for (const Op* op : overloads) {
    const std::optional<int> distance = Fitter(*op, written, nullptr).distance();
    if (!distance) continue;
    const std::pair rank(*distance, op->schema.arguments.size());
    if (best != nullptr && rank >= best_rank) continue;
    best = op;
    best_rank = rank;
  }
  // PyTorch hands `add(x, 1.0)` to `add.Tensor`, so that is where people give its rule.
  if (best != nullptr && !best->numbers_as_tensors && !best->base_or_self().given_rules) {
    const auto ruled = std::find_if(overloads.begin(), overloads.end(),
                                    [&](const Op* op) { return has_rule_for_number(*op, written); });
    if (ruled != overloads.end()) best = *ruled;
  }
  if (best != nullptr) return {best, fill_in(*best, written)};

  std::string reasons;
  for (const Op* op : overloads) reasons += (reasons.empty() ? "" : "; ") + why_not(*op, written);
  refuse("no overload of {} fits these arguments ({})", overloads[0]->schema.name, reasons);
}

Value map_tensors(const Value& value, FunctionRef<Value(TensorRef)> replace) {
  if (value.is_tensor()) return replace(value.tensor());
  if (!holds_tensor(value)) return value;
  Values items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.push_back(map_tensors(item, replace));
  return Value::list(std::move(items));
}

std::vector<TensorRef> assign_slots(Values& arguments) {
  std::vector<TensorRef> refs;
  const auto next_slot = [&refs](TensorRef ref) {
    refs.push_back(ref);
    return Value(TensorRef{static_cast<int>(refs.size()) - 1});
  };
  for (Value& argument : arguments) {
    if (holds_tensor(argument)) argument = map_tensors(argument, next_slot);
  }
  return refs;
}

}  // namespace shardsim
