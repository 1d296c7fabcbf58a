#include "sim/verify/by_hand/item.hpp"

#include "tensor/error.hpp"

namespace shardsim::by_hand {

Item to_item(const Value& value, const std::function<HandlePtr(TensorRef)>& handle_of) {
  if (value.is_tensor()) return {.handle = handle_of(value.tensor())};
  if (!value.is_list()) return {value};
  List list;
  for (const Value& item : value.items()) list.items.push_back(to_item(item, handle_of));
  return {.list = std::make_shared<const List>(std::move(list))};
}

Value to_value(const Item& item, std::vector<HandlePtr>& tensors) {
  if (item.handle) {
    tensors.push_back(item.tensor());
    return TensorRef{static_cast<int>(tensors.size()) - 1};
  }
  if (!item.list) return item.plain;
  Values values;
  values.reserve(item.list->items.size());
  for (const Item& inner : item.list->items) values.push_back(to_value(inner, tensors));
  return Value::list(std::move(values));
}

std::string describe(const Item& item) {
  return item.handle ? "a tensor" : item.list ? "a list" : to_string(item.plain);
}

int64_t integer_of(const Item& item, std::string_view what) {
  const bool is_number = item.plain.is_number();
  if (is_number && !item.plain.number().is_floating()) return item.plain.number().to_int();
  refuse("{} must be an integer, not {}{}", what, describe(item), is_number ? "; '//' divides to an integer" : "");
}

Shape shape_of(const Item& item) {
  if (!item.list) refuse("the shape must be a list of sizes, not {}", describe(item));
  Shape shape;
  for (const Item& size : item.list->items) shape.push_back(integer_of(size, "a size"));
  element_count(shape);
  return shape;
}

}  // namespace shardsim::by_hand
