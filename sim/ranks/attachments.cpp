#include "sim/ranks/attachments.hpp"

#include <utility>

#include "tensor/tensor.hpp"

namespace shardsim::ranks {

Attachment AttachmentPool::share(Bytes bytes) {
  if (known_.size() > 2 * size_after_sweep_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = known_.size();
  }
  std::weak_ptr<const Bytes>& known =
      known_[digest(Tensor::borrow(bytes.data(), nullptr, {std::ssize(bytes)}, {1}, DType::uint8))];
  if (Attachment earlier = known.lock(); earlier && *earlier == bytes) return earlier;
  Attachment made = std::make_shared<const Bytes>(std::move(bytes));
  known = made;
  return made;
}

}  // namespace shardsim::ranks
