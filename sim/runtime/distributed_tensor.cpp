#include "sim/runtime/distributed_tensor.hpp"

namespace shardsim {

DistributedTensor::~DistributedTensor() {
  if (ledger) {
    ledger->live_bytes -= charged_bytes;
    if (ledger->released) ledger->released->push_back(id);
  }
  // A loop, since recursion would overflow the stack on a long chain of views.
  Ptr ancestor = view ? std::move(view->parent) : nullptr;
  view.reset();
  while (ancestor.use_count() == 1 && ancestor->view) {
    ancestor->view->source.reset();
    ancestor = std::move(ancestor->view->parent);
  }
}

const DistributedTensor& DistributedTensor::base() const {
  const DistributedTensor* tensor = this;
  while (tensor->view) tensor = tensor->view->base != nullptr ? tensor->view->base : tensor->view->parent.get();
  return *tensor;
}

}  // namespace shardsim
