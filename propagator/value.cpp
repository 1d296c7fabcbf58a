#include "propagator/value.hpp"

#include <bit>

#include "tensor/error.hpp"
#include "tensor/random.hpp"

namespace shardsim {
namespace {

void require(const Value& value, Value::Kind kind, const char* wanted) {
  if (value.kind() != kind) refuse("expected {}, got {}", wanted, value.is_tensor() ? "a tensor" : to_string(value));
}

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') result += '\\';
    result += letter == '\n' ? 'n' : letter;
  }
  return result + '"';
}

}  // namespace

Value::Value() = default;
Value::Value(bool number) : Value(Scalar(number)) {}
Value::Value(int number) : Value(Scalar(number)) {}
Value::Value(int64_t number) : Value(Scalar(number)) {}
Value::Value(double number) : Value(Scalar(number)) {}
Value::Value(const Scalar& number) : kind_(Kind::number), number_(number) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(std::string text) : kind_(Kind::string), text_(std::move(text)) {}
Value::Value(DType dtype) : kind_(Kind::dtype), code_(static_cast<int>(dtype)) {}
Value::Value(Constant constant) : kind_(Kind::constant), code_(static_cast<int>(constant)) {}
Value::Value(TensorRef tensor) : kind_(Kind::tensor), code_(tensor.id) {}
Value::Value(const Shape& integers) : kind_(Kind::list), items_(integers.begin(), integers.end()) {}

Value Value::list(std::vector<Value> items) {
  Value value;
  value.kind_ = Kind::list;
  value.items_ = std::move(items);
  return value;
}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

const Scalar& Value::number() const {
  require(*this, Kind::number, "a number");
  return number_;
}

const std::string& Value::string() const {
  require(*this, Kind::string, "a string");
  return text_;
}

DType Value::dtype() const {
  require(*this, Kind::dtype, "a dtype");
  return static_cast<DType>(code_);
}

Constant Value::constant() const {
  require(*this, Kind::constant, "a layout or a memory format");
  return static_cast<Constant>(code_);
}

TensorRef Value::tensor() const {
  require(*this, Kind::tensor, "a tensor");
  return {code_};
}

const std::vector<Value>& Value::items() const {
  require(*this, Kind::list, "a list");
  return items_;
}

Shape Value::integers() const {
  Shape result;
  result.reserve(items().size());
  for (const Value& item : items_) result.push_back(item.number().to_int());
  return result;
}

bool Value::operator==(const Value& other) const {
  if (kind_ != other.kind_) return false;
  switch (kind_) {
    case Kind::number:
      return number_ == other.number_;
    case Kind::string:
      return text_ == other.text_;
    case Kind::list:
      return items_ == other.items_;
    default:
      return code_ == other.code_;
  }
}

uint64_t Value::hash() const {
  auto result = static_cast<uint64_t>(kind_);
  switch (kind_) {
    case Kind::number:
      return mix(mix(result, static_cast<uint64_t>(number_.dtype())), number_.is_floating()
                                                                          ? std::bit_cast<uint64_t>(number_.to_double())
                                                                          : static_cast<uint64_t>(number_.to_int()));
    case Kind::string:
      return mix(result, hash_text(text_));
    case Kind::list:
      for (const Value& item : items_) result = mix(result, item.hash());
      return result;
    default:
      return mix(result, static_cast<uint64_t>(code_));
  }
}

std::string to_string(const Value& value, const std::vector<std::string>& names) {
  constexpr const char* kConstants[] = {"strided", "contiguous_format", "preserve_format", "channels_last",
                                        "channels_last_3d"};
  switch (value.kind()) {
    case Value::Kind::none:
      return "None";
    case Value::Kind::number:
      return to_string(value.number());
    case Value::Kind::string:
      return quoted(value.string());
    case Value::Kind::dtype:
      return "torch." + std::string(to_string(value.dtype()));
    case Value::Kind::constant:
      return std::string("torch.") + kConstants[static_cast<int>(value.constant())];
    case Value::Kind::tensor: {
      const auto id = static_cast<size_t>(value.tensor().id);
      return id < names.size() ? names[id] : "%" + std::to_string(value.tensor().id);
    }
    case Value::Kind::list:
      break;
  }
  std::string text;
  for (const Value& item : value.items()) text += (text.empty() ? "" : ", ") + to_string(item, names);
  return "[" + text + "]";
}

void collect_tensors(const Value& value, std::vector<TensorRef>& found) {
  if (value.is_tensor()) found.push_back(value.tensor());
  if (!value.is_list()) return;
  for (const Value& item : value.items()) collect_tensors(item, found);
}

}  // namespace shardsim
