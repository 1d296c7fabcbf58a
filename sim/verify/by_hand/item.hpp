#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/value.hpp"

namespace shardsim::by_hand {

/// What a local tensor's elements were made from. Its views share it, so a write shows in all.
struct Provenance {
  bool from_factories = true;
  bool random = false;
};

/// A tensor that lives as long as a rank can name it.
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (release) release();
  }

  bool is_distributed() const { return provenance == nullptr; }

  TensorRef ref;
  std::shared_ptr<Provenance> provenance;
  /// What a tensor from factories became when an op on distributed tensors wrote to it.
  std::shared_ptr<Handle> successor;
  /// Of a distributed tensor: equal for those that were computed alike, and the line that made it.
  uint64_t lineage = 0;
  int line = 0;
  std::function<void()> release;
};
using HandlePtr = std::shared_ptr<Handle>;

struct List;
struct Partition;

/// A value of one rank: a tensor, a list, or else `plain`. Cheap to copy.
struct Item {
  Value plain = {};
  HandlePtr handle = {};
  std::shared_ptr<const List> list = {};
  /// Of a number: the dtype of the tensor that it came from.
  DType precision = DType::float64;

  /// Null unless it is a tensor.
  const HandlePtr& tensor() const { return handle && handle->successor ? handle->successor : handle; }
};

struct List {
  std::vector<Item> items;
  /// Kept once it has served as a group, since all ranks share a literal's list.
  mutable std::shared_ptr<const Partition> groups = {};
};

/// `handle_of` gives the handle for each tensor in the value.
Item to_item(const Value& value, const std::function<HandlePtr(TensorRef)>& handle_of = {});
/// Adds the item's tensors to `tensors`, and names them by their position there.
Value to_value(const Item& item, std::vector<HandlePtr>& tensors);

/// For messages: `3`, `a tensor`, `a list`.
std::string describe(const Item& item);
/// Refuses an item that is none, calling it `what`.
int64_t integer_of(const Item& item, std::string_view what);
Shape shape_of(const Item& item);

}  // namespace shardsim::by_hand
