#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "sim/ranks/frames.hpp"

namespace shardsim::ranks {

struct StoreRequest {
  enum class Op : uint8_t {
    set,
    /// Waits for the key.
    get,
    /// `value` and the answer, which is the sum, are decimal numbers.
    add,
    append,
    /// Sets the key if it holds `expected`, as a missing one does if that is empty. Answers with what it then holds.
    compare_set,
    /// These two answer `1` if the key was there, else `0`.
    check,
    erase,
    count,
  };

  Op op = Op::get;
  std::string key = {};
  Bytes value = {};
  Bytes expected = {};
  Place place = {};
};

Bytes encode(const StoreRequest& request);
StoreRequest decode_store_request(std::string_view bytes);

/// The keys and values that the ranks of one launch share.
class Store {
 public:
  /// Nothing if the request has to wait.
  std::optional<Bytes> serve(const StoreRequest& request);

 private:
  std::map<std::string, Bytes> values_;
};

}  // namespace shardsim::ranks
