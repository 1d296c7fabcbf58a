#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tensor/dtype.hpp"
#include "tensor/scalar.hpp"
#include "tensor/shape.hpp"

namespace shardsim {

/// Names a tensor that is held elsewhere: by a tracer, or in a slot of a call.
struct TensorRef {
  int id = -1;

  bool operator==(const TensorRef&) const = default;
};

/// The `torch.` constants other than dtypes.
enum class Constant : uint8_t { strided, contiguous_format, preserve_format, channels_last, channels_last_3d };

/// An argument or a result of a call.
class Value {
 public:
  enum class Kind : uint8_t { none, number, string, dtype, constant, tensor, list };

  Value();
  Value(bool number);
  Value(int number);
  Value(int64_t number);
  Value(double number);
  Value(const Scalar& number);
  Value(const char* text);
  Value(std::string text);
  Value(DType dtype);
  Value(Constant constant);
  Value(TensorRef tensor);
  Value(const Shape& integers);
  static Value list(std::vector<Value> items);

  // Out of line, which keeps the many files that pass values quick to compile.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::none; }
  bool is_number() const { return kind_ == Kind::number; }
  bool is_tensor() const { return kind_ == Kind::tensor; }
  bool is_list() const { return kind_ == Kind::list; }

  // Each refuses a value of another kind.
  const Scalar& number() const;
  const std::string& string() const;
  DType dtype() const;
  Constant constant() const;
  TensorRef tensor() const;
  const std::vector<Value>& items() const;
  Shape integers() const;

  bool operator==(const Value& other) const;
  uint64_t hash() const;

 private:
  Kind kind_ = Kind::none;
  /// The dtype, the constant or the tensor's id.
  int code_ = 0;
  Scalar number_;
  std::string text_;
  std::vector<Value> items_;
};

using Values = std::vector<Value>;
using Keywords = std::vector<std::pair<std::string, Value>>;

/// As a program spells it. Tensor i is printed as `names[i]`, or as `%i` if there is no such name.
std::string to_string(const Value& value, const std::vector<std::string>& names = {});

/// The tensors in `value`, lists flattened, added to `found`.
void collect_tensors(const Value& value, std::vector<TensorRef>& found);

}  // namespace shardsim
