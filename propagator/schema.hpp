#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/value.hpp"

namespace shardsim {

/// An argument or a result in a schema.
struct Parameter {
  enum class Type : uint8_t {
    tensor,
    scalar,
    integer,
    real,
    boolean,
    string,
    dtype,
    layout,
    device,
    memory_format,
    generator
  };

  std::string name;
  Type type = Type::tensor;
  bool optional = false;
  bool list = false;
  /// `Tensor?[]`
  bool optional_items = false;
  /// The 2 of `int[2]`, for which one number stands for the whole list.
  int fixed_length = 0;
  bool keyword_only = false;
  /// The `a` of `Tensor(a)` and `Tensor(a!)`.
  std::string alias;
  bool written = false;
  std::optional<Value> default_value;
};

/// An op's signature, in ATen's notation.
struct Schema {
  /// `aten`, `add` and `Tensor`. The unnamed overload is `default`.
  std::string space;
  std::string name;
  std::string overload;
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;
  std::string text;

  /// `aten.add.Tensor`
  std::string qualified_name() const;
  /// The position of an argument, or -1.
  int find(std::string_view argument) const;
};

/// Rejects bad text, naming the column and the cause.
Schema parse_schema(std::string_view text);

}  // namespace shardsim
