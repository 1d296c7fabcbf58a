#include "sim/ranks/store.hpp"

#include <cstdlib>

namespace shardsim::ranks {

Bytes encode(const StoreRequest& request) {
  WireWriter out;
  out.integer(static_cast<int64_t>(request.op));
  out.text(request.key);
  out.text(request.value);
  out.text(request.expected);
  write_place(out, request.place);
  return out.take();
}

StoreRequest decode_store_request(std::string_view bytes) {
  WireReader in(bytes);
  return {static_cast<StoreRequest::Op>(in.integer()), in.text(), in.text(), in.text(), read_place(in)};
}

std::optional<Bytes> Store::serve(const StoreRequest& request) {
  using Op = StoreRequest::Op;
  const auto found = values_.find(request.key);
  const bool present = found != values_.end();
  const auto number = [](const Bytes& text) { return static_cast<uint64_t>(std::strtoll(text.c_str(), nullptr, 10)); };
  switch (request.op) {
    case Op::set:
      values_[request.key] = request.value;
      break;
    case Op::get:
      return present ? std::optional(found->second) : std::nullopt;
    case Op::add: {
      Bytes& value = values_[request.key];
      return value = std::to_string(static_cast<int64_t>(number(value) + number(request.value)));
    }
    case Op::append:
      values_[request.key] += request.value;
      break;
    case Op::compare_set:
      if (present ? found->second == request.expected : request.expected.empty())
        return values_[request.key] = request.value;
      return present ? found->second : request.expected;
    case Op::check:
      return present ? "1" : "0";
    case Op::erase:
      return std::to_string(values_.erase(request.key));
    case Op::count:
      return std::to_string(values_.size());
  }
  return Bytes();
}

}  // namespace shardsim::ranks
