#include "propagator/tracer.hpp"

#include "propagator/arguments.hpp"

namespace shardsim {
namespace {

Traced traced(Tracer& tracer, const Value& value) {
  return value.is_none() ? Traced() : Traced(tracer, value.tensor());
}

}  // namespace

Traced Traced::call(std::string_view name, Values rest, const Keywords& keywords) const {
  if (!defined()) refuse("{} was called on None", name);
  rest.insert(rest.begin(), ref_);
  return traced(*tracer_, tracer_->call(name, rest, keywords));
}

Traced Traced::to(DType dtype) const {
  return defined() && dtype != this->dtype() ? call("_to_copy", {}, {{"dtype", dtype}}) : *this;
}

Scalar Traced::item() const { return tracer_->call("_local_scalar_dense", {ref_}).number(); }

Traced operator+(const Traced& a, const Value& b) { return a.call("add", {b}); }
Traced operator-(const Traced& a, const Value& b) { return a.call("sub", {b}); }
Traced operator*(const Traced& a, const Value& b) { return a.call("mul", {b}); }
Traced operator/(const Traced& a, const Value& b) { return a.call("div", {b}); }
Traced operator-(const Traced& a) { return a.call("neg"); }

Value TracedCall::forward(Arg arg) const {
  return map_tensors(value(arg), [this](TensorRef slot) { return Value(inputs_[static_cast<size_t>(slot.id)]); });
}

Traced TracedCall::input(Arg arg) const { return traced(tracer_, forward(arg)); }

std::vector<Traced> TracedCall::input_list(Arg arg) const {
  std::vector<Traced> tensors;
  const Value list = forward(arg);
  if (list.is_none()) return tensors;
  for (const Value& item : list.items()) tensors.push_back(traced(tracer_, item));
  return tensors;
}

Traced TracedCall::call(std::string_view name, const Values& positional, const Keywords& keywords) const {
  return traced(tracer_, tracer_.call(name, positional, keywords));
}

std::vector<Traced> TracedCall::call_many(std::string_view name, const Values& positional,
                                          const Keywords& keywords) const {
  const Value result = tracer_.call(name, positional, keywords);
  std::vector<Traced> tensors;
  if (result.is_tensor()) tensors.push_back(traced(tracer_, result));
  if (!result.is_list()) return tensors;
  for (const Value& item : result.items()) tensors.push_back(traced(tracer_, item));
  return tensors;
}

Value list_of(const std::vector<Traced>& tensors) {
  Values items;
  for (const Traced& tensor : tensors) items.push_back(tensor);
  return Value::list(std::move(items));
}

}  // namespace shardsim
