#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/verify/by_hand/driver.hpp"
#include "sim/verify/judge.hpp"

namespace shardsim::by_hand {

/// What the ranks hold under one name when the program has ended. Each list has an entry for each rank.
struct Holdings {
  std::string name;
  /// The line that last bound it; 0 for an input, and -1 if it is not bound.
  std::vector<int> lines = {};
  /// The local tensor, the piece of a distributed one, or the number as a 0-d tensor; else undefined.
  Tensors pieces = {};
  /// Whether some rank holds a number, and the dtype of the tensor that it came from.
  std::optional<DType> number = {};
  /// Whether the first rank binds it to `None`, as to a result that an `output_mask` turns off.
  bool is_none = false;
  /// If all ranks that hold a tensor hold the same distributed one, or pieces of one: its spec and value.
  std::optional<TensorSpec> spec = {};
  Tensor whole = {};

  /// The latest line at which one of these ranks bound it; with none given, any rank.
  int last_line(const std::vector<int>& ranks = {}) const;
};

/// Sets `spec` and `whole` from all ranks' pieces. Throws RunFailed if those do not make such a tensor.
void read_as(const TensorSpec& spec, Holdings& holdings);

/// The hosted ranks' part of the holdings under these names, for `read_holdings`.
Bytes pack_holdings(Driver& driver, const HandProgram& program, const std::vector<std::string>& names);

/// On process 0, from all other processes' messages and its own ranks. Throws RunFailed where ranks hold pieces of
/// different distributed tensors that do not make one.
std::vector<Holdings> read_holdings(Driver& driver, const HandProgram& program, const std::vector<std::string>& names,
                                    const std::vector<Bytes>& messages, Judge& judge);

}  // namespace shardsim::by_hand
