#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/transport.hpp"
#include "sim/runtime/failure.hpp"
#include "sim/runtime/unchecked.hpp"

namespace shardsim {

/// Writes a message for another process of the same job.
class WireWriter {
 public:
  void integer(int64_t value);
  void text(std::string_view value);
  void ranks(const std::vector<int>& values);
  /// Its dtype, shape and elements; it may be undefined.
  void tensor(const Tensor& value);
  /// All but `wrong`.
  void failure(const Failure& value);
  void unchecked(const std::vector<Unchecked>& values);
  void layouts(const std::vector<std::pair<std::string, Placements>>& values);

  Bytes take() { return std::move(bytes_); }

 private:
  Bytes bytes_;
};

/// Reads what a `WireWriter` wrote, in the same order.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  int64_t integer();
  std::string text();
  std::vector<int> ranks();
  Tensor tensor();
  Failure failure();
  std::vector<Unchecked> unchecked();
  std::vector<std::pair<std::string, Placements>> layouts();

 private:
  std::string_view take(int64_t count);

  std::string_view rest_;
};

}  // namespace shardsim
