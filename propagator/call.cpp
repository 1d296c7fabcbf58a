#include "propagator/call.hpp"

#include "propagator/op.hpp"

namespace shardsim {
namespace {

/// Promotion within each of ATen's three priorities.
class Promotion {
 public:
  void add(const Call& call, const Value& value) {
    if (value.is_list()) {
      for (const Value& item : value.items()) add(call, item);
    } else if (value.is_tensor()) {
      const Tensor& tensor = call.tensors()[static_cast<size_t>(value.tensor().id)];
      include(tensor.ndim() > 0 ? with_dims_ : zero_dim_, tensor.dtype());
    } else if (value.is_number()) {
      include(numbers_, value.number().is_floating() ? DType::float32 : value.number().dtype());
    }
  }

  DType result() const { return combine(with_dims_, combine(zero_dim_, numbers_)).value_or(DType::float32); }

 private:
  using Known = std::optional<DType>;

  static void include(Known& known, DType dtype) { known = known ? promote_types(*known, dtype) : dtype; }

  /// The lower priority counts only if it is of a higher category: bool, integer, float, complex.
  static Known combine(Known higher, Known lower) {
    if (!higher || !lower) return higher ? higher : lower;
    if (traits_of(*lower).category <= traits_of(*higher).category) return higher;
    // A float that turns complex keeps its own precision.
    return is_floating(*higher) ? promote_types(*higher, DType::complex64) : lower;
  }

  Known with_dims_;
  Known zero_dim_;
  Known numbers_;
};

[[gnu::noinline]] Tensor as_tensor(const Scalar& number) { return Tensor::full({}, number, number.dtype()); }

Tensor tensor_of(const Call& call, const Value& value) {
  if (value.is_none()) return {};
  if (value.is_number()) return as_tensor(value.number());
  return call.tensors()[static_cast<size_t>(value.tensor().id)];
}

[[noreturn, gnu::cold, gnu::noinline]] void reject_argument(const Op& op, std::string_view name, int position) {
  if (position < 0) reject("{} has no argument '{}'", op.name, name);
  reject("{} has no argument {}", op.name, position);
}

}  // namespace

Call::Call(const Op& op, Values arguments, Tensors tensors)
    : op_(&op), arguments_(std::make_shared<const Values>(std::move(arguments))), tensors_(std::move(tensors)) {}

int Call::position(Arg arg) const {
  const int found = arg.position >= 0 ? arg.position : op_->schema.find(arg.name);
  if (static_cast<size_t>(found) >= arguments_->size()) reject_argument(*op_, arg.name, found);
  return found;
}

const Value& Call::value(Arg arg) const { return (*arguments_)[static_cast<size_t>(position(arg))]; }

bool Call::has(Arg arg) const {
  const auto found = static_cast<size_t>(arg.position >= 0 ? arg.position : op_->schema.find(arg.name));
  return found < arguments_->size() && !(*arguments_)[found].is_none();
}

int Call::slot(Arg arg) const {
  const Value& argument = value(arg);
  return argument.is_tensor() ? argument.tensor().id : -1;
}

std::vector<int> Call::slots(Arg arg) const {
  std::vector<TensorRef> refs;
  collect_tensors(value(arg), refs);
  std::vector<int> result;
  result.reserve(refs.size());
  for (const TensorRef ref : refs) result.push_back(ref.id);
  return result;
}

Tensor Call::tensor(Arg arg) const { return tensor_of(*this, value(arg)); }

Tensors Call::tensor_list(Arg arg) const {
  Tensors result;
  const Value& list = value(arg);
  if (list.is_none()) return result;
  result.reserve(list.items().size());
  for (const Value& item : list.items()) result.push_back(tensor_of(*this, item));
  return result;
}

Shape Call::integers(Arg arg) const {
  const Value& argument = value(arg);
  if (argument.is_number()) return {argument.number().to_int()};
  return argument.is_none() ? Shape() : argument.integers();
}

Call Call::with_tensors(Tensors tensors) const {
  Call result;
  result.op_ = op_;
  result.arguments_ = arguments_;
  result.tensors_ = std::move(tensors);
  result.random_key_ = random_key_;
  return result;
}

Call Call::with(Arg arg, Value value) const {
  Values arguments = *arguments_;
  arguments[static_cast<size_t>(position(arg))] = std::move(value);
  Call result(*op_, std::move(arguments), tensors_);
  result.random_key_ = random_key_;
  return result;
}

Call Call::with_random_key(uint64_t key) const {
  Call result = *this;
  result.random_key_ = key;
  return result;
}

Call Call::as_meta() const {
  Tensors metas;
  metas.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) metas.push_back(tensor.as_meta());
  return with_tensors(std::move(metas));
}

std::string to_string(const Call& call, const std::vector<std::string>& names) {
  std::vector<std::string> shown = names;
  for (size_t slot = names.size(); slot < call.tensors().size(); ++slot)
    shown.push_back(describe(call.tensors()[slot]));

  std::string text;
  bool skipped = false;
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    const Parameter& parameter = call.op().schema.arguments[position];
    const Value& value = call.arguments()[position];
    if (parameter.default_value && *parameter.default_value == value) {
      skipped = true;
      continue;
    }
    if (!text.empty()) text += ", ";
    if (skipped || parameter.keyword_only) text += parameter.name + "=";
    text += to_string(value, shown);
  }
  return call.op().name + "(" + text + ")";
}

DType result_type(const Call& call, const std::vector<Arg>& operands) {
  Promotion promotion;
  for (const Arg& operand : operands) promotion.add(call, call.value(operand));
  return promotion.result();
}

}  // namespace shardsim
