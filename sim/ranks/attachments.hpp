#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "sim/runtime/wire.hpp"

namespace shardsim::ranks {

/// The elements of a large tensor, which travel beside a message to the checks.
using Attachment = std::shared_ptr<const Bytes>;

/// Keeps equal attachments once. Much of what ranks send is replicated, and its copies would be most of a host's
/// memory.
class AttachmentPool {
 public:
  /// An earlier one that is still held and has the same bytes, or else these.
  Attachment share(Bytes bytes);

 private:
  /// One for each hash, for as long as it is held.
  std::unordered_map<uint64_t, std::weak_ptr<const Bytes>> known_;
  size_t size_after_sweep_ = 0;
};

}  // namespace shardsim::ranks
