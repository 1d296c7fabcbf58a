#include "sim/ranks/attachments.hpp"

#include <algorithm>
#include <utility>

#include "tensor/random.hpp"
#include "tensor/tensor.hpp"

namespace shardsim::ranks {
namespace {

/// Of evenly spaced runs of bytes. What differs only between them is told apart by the comparison.
uint64_t sampled_hash(Bytes& bytes) {
  constexpr int64_t kRuns = 128;
  constexpr int64_t kRunLength = 32;
  const int64_t spacing = std::ssize(bytes) / kRuns;
  const Shape shape = {kRuns, std::min(kRunLength, spacing)};
  return mix(bytes.size(), digest(Tensor::borrow(bytes.data(), nullptr, shape, {spacing, 1}, DType::uint8)));
}

}  // namespace

Attachment AttachmentPool::share(Bytes bytes) {
  if (known_.size() > 2 * size_after_sweep_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep_ = known_.size();
  }
  std::weak_ptr<const Bytes>& known = known_[sampled_hash(bytes)];
  Attachment earlier = known.lock();
  if (earlier && *earlier == bytes) return earlier;
  Attachment made = std::make_shared<const Bytes>(std::move(bytes));
  if (!earlier) known = made;
  return made;
}

}  // namespace shardsim::ranks
