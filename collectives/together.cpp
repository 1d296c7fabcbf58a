#include "collectives/together.hpp"

#include <cstring>

#include "tensor/error.hpp"

namespace shardsim {

void run_together(Transport& job, FunctionRef<void()> work) {
  Bytes message;
  try {
    work();
  } catch (const Error& error) {
    message = job.process() == 0 ? error.what() : fmt::format("on process {}: {}", job.process(), error.what());
  }
  Bytes first;
  for (Bytes& other : job.gather(std::move(message))) {
    if (first.empty()) first = std::move(other);
  }
  first = job.broadcast(std::move(first));
  if (!first.empty()) throw InvalidInput(first);
}

std::vector<Bytes> share_with_all(Transport& job, Bytes message) {
  Bytes joined;
  for (const Bytes& part : job.gather(std::move(message))) {
    const size_t length = part.size();
    joined.append(reinterpret_cast<const char*>(&length), sizeof length).append(part);
  }
  joined = job.broadcast(std::move(joined));

  std::vector<Bytes> messages;
  for (size_t at = 0, length = 0; at < joined.size(); at += sizeof length + length) {
    std::memcpy(&length, &joined[at], sizeof length);
    messages.push_back(joined.substr(at + sizeof length, length));
  }
  return messages;
}

}  // namespace shardsim
