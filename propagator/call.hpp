#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/value.hpp"
#include "tensor/error.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

struct Op;

/// An argument, by its name in the schema or by its position.
struct Arg {
  Arg(const char* argument) : name(argument) {}
  Arg(std::string_view argument) : name(argument) {}
  Arg(int index) : position(index) {}

  std::string_view name;
  int position = -1;
};

/// An op with a value for every argument of its schema. Cheap to copy.
///
/// Tensor arguments stand in numbered slots, in schema order with lists flattened and `None` skipped:
/// the order in which rules name them. They are meta tensors while propagating, a rank's pieces in
/// a local call, and whole tensors for the judge.
class Call {
 public:
  Call() = default;
  /// `arguments` name tensors by slot.
  Call(const Op& op, Values arguments, Tensors tensors);

  const Op& op() const { return *op_; }
  const Values& arguments() const { return *arguments_; }
  const Tensors& tensors() const { return tensors_; }

  int position(Arg arg) const;
  const Value& value(Arg arg) const;
  /// Whether the schema has this argument, and it is not `None`.
  bool has(Arg arg) const;
  /// False where a number stands for a `Tensor` argument; such a number has no slot.
  bool is_tensor(Arg arg) const { return value(arg).is_tensor(); }
  /// The slot of a tensor argument, or -1.
  int slot(Arg arg) const;
  /// The slots of a tensor argument or a list of them; none for `None` or a number.
  std::vector<int> slots(Arg arg) const;

  /// Undefined for `None`. A number comes as a 0-d tensor of its own dtype.
  Tensor tensor(Arg arg) const;
  /// `None` items are undefined.
  Tensors tensor_list(Arg arg) const;
  const Scalar& scalar(Arg arg) const { return value(arg).number(); }
  int64_t integer(Arg arg) const { return scalar(arg).to_int(); }
  double real(Arg arg) const { return scalar(arg).to_double(); }
  bool flag(Arg arg) const { return has(arg) && scalar(arg).to_bool(); }
  const std::string& string(Arg arg) const { return value(arg).string(); }
  /// Empty for `None`.
  Shape integers(Arg arg) const;
  DType dtype_or(Arg arg, DType fallback) const { return has(arg) ? value(arg).dtype() : fallback; }

  /// The key from which a random op draws. The same on all ranks and for the judge.
  uint64_t random_key() const { return random_key_; }

  Call with_tensors(Tensors tensors) const;
  void set_tensor(size_t slot, const Tensor& tensor) { tensors_[slot] = tensor; }
  /// Replaces an argument that holds no tensor.
  Call with(Arg arg, Value value) const;
  Call with_random_key(uint64_t key) const;
  /// The same call on meta tensors.
  Call as_meta() const;

 private:
  const Op* op_ = nullptr;
  std::shared_ptr<const Values> arguments_;
  Tensors tensors_;
  uint64_t random_key_ = 0;
};

/// As a program spells it, defaults left out. The tensor in slot i is `names[i]`, or its dtype and shape.
std::string to_string(const Call& call, const std::vector<std::string>& names = {});

/// ATen's promotion over tensors and numbers: tensors with dims outrank 0-d ones, and those numbers.
/// Arguments that are `None` are skipped, and lists count item by item.
DType result_type(const Call& call, const std::vector<Arg>& operands);

}  // namespace shardsim
